"""The layer sweep and the filtration as looping GIFs for slides."""

from io import BytesIO

from PIL import Image

from topoviz.errors import TopovizError
from topoviz.figures.chart import Provenance
from topoviz.figures.persistence.clouds import format_token_names
from topoviz.figures.persistence.frames import Frame, list_filtration_frames, list_layer_frames
from topoviz.llm.validation import validate_integer
from topoviz.reporting.paper.renderer import (
    Block,
    Composition,
    Renderer,
    build_chart_block,
    open_renderer,
)
from topoviz.reporting.paper.style import PaperStyle
from topoviz.study.analysis import TopologyAnalysis

ANIMATION_KINDS = ("layers", "filtration")
SLIDE_STYLE = PaperStyle("960pt", 15)  # 1280 pixels wide
FRAME_MILLISECONDS = {"layers": 500, "filtration": 250}
LAST_FRAME_MILLISECONDS = 2000
PLOT_HEIGHT = 400  # this and the following are in layout pixels
PADDING = 14
CHARACTER_WIDTH = 7
MAX_LABEL_MARGIN = 200
MAX_HEADING_LENGTH = 100  # characters


def list_frames(analysis: TopologyAnalysis, kind: str, layer: int | None) -> list[Frame]:
    if kind not in ANIMATION_KINDS:
        raise TopovizError(f"kind must be {' or '.join(ANIMATION_KINDS)}, not {kind}.")
    if kind == "layers":
        return list_layer_frames(analysis)
    layer_count = len(analysis.clouds)
    layer = (layer_count + 1) // 2 if layer is None else layer
    return list_filtration_frames(analysis, validate_integer("layer", layer, 1, layer_count))


def compose_frame(analysis: TopologyAnalysis, frame: Frame) -> Composition:
    """Compose `frame` with fixed heights and margins, so that the axes stay still."""
    cloud, barcode = (build_chart_block(chart) for chart in (frame.cloud, frame.barcode))
    label_length = sum(sorted(map(len, format_token_names(analysis.tokens)))[-2:])
    label_margin = min(CHARACTER_WIDTH * label_length + 56, MAX_LABEL_MARGIN)
    cloud.subplots[0]["layout"] |= {"height": PLOT_HEIGHT, "margin": {"l": 64}}
    barcode.subplots[0]["layout"] |= {"height": PLOT_HEIGHT, "margin": {"l": label_margin}}
    question = " ".join(analysis.question.split())
    heading = question[:MAX_HEADING_LENGTH] + "…" * (len(question) > MAX_HEADING_LENGTH)
    return Composition("", [[Block(heading, frame.caption)], [cloud, barcode]], PADDING)


def encode_animation(
    renderer: Renderer,
    analysis: TopologyAnalysis,
    kind: str,
    frames: list[Frame],
    provenance: Provenance | None,
) -> bytes:
    images = []
    for frame in frames:
        renderer.render_svg(compose_frame(analysis, frame), None, SLIDE_STYLE)
        images.append(Image.open(BytesIO(renderer.capture_png())).convert("RGB"))
    durations = [FRAME_MILLISECONDS[kind]] * (len(images) - 1) + [LAST_FRAME_MILLISECONDS]
    comment = str(provenance.with_space(analysis.space) if provenance else "").encode(
        errors="replace"
    )
    options = {"append_images": images[1:], "duration": durations, "loop": 0, "comment": comment}
    images[0].save(buffer := BytesIO(), "GIF", save_all=True, **options)
    return buffer.getvalue()


def render_animation(
    analysis: TopologyAnalysis,
    kind: str = "layers",
    layer: int | None = None,
    provenance: Provenance | None = None,
    space: str | None = None,
) -> bytes:
    """Render the point cloud and barcode as a GIF, 1280 pixels wide.

    `kind` "layers" shows each layer in turn. "filtration" increases ε at the 1-based `layer`,
    by default the middle one. `provenance` is stored as the GIF's comment. `space` defaults to
    the first of `analysis.spaces`.
    """
    analysis = analysis.to_space(space or analysis.spaces[0])
    frames = list_frames(analysis, kind, layer)
    with open_renderer() as renderer:
        return encode_animation(renderer, analysis, kind, frames, provenance)
