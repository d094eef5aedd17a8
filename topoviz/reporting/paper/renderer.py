"""Render charts as vector PDF or SVG at their printed size."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, cast

import msgspec
from plotly.offline import get_plotlyjs

from topoviz.errors import TopovizError
from topoviz.figures import browser
from topoviz.figures.aliases import PlotlySpec
from topoviz.figures.chart import Chart, Provenance
from topoviz.figures.sanitize import replace_xml_forbidden
from topoviz.figures.theme import GREY, build_template
from topoviz.reporting.paper.chromium import BrowserThread
from topoviz.reporting.paper.restyle import restyle_figure
from topoviz.reporting.paper.style import LAYOUT_FONT_PIXELS, PaperStyle

if TYPE_CHECKING:
    from playwright.sync_api import Page

FIGURE_FORMATS = ("pdf", "svg")
DEFAULT_STYLE = PaperStyle()
SCRIPT_PATH = Path(__file__).with_name("compose.js")
SHARED_SCRIPT_NAMES = ("labels.js", "save.js", "view.js")
PLOTLY_URL = "https://topoviz.invalid/plotly.js"
PAGE_HTML = """<!doctype html><meta charset="utf-8"><style id="page-size"></style>
<style>body { margin: 0 } body > svg { position: absolute }</style><body></body>"""

type ChartLike = Chart | Mapping[str, object]  # or the serialised chart that a `Pin` stores


@dataclass(frozen=True)
class Block:
    """A bold heading, plain text and subplots, from top to bottom. Each may be empty."""

    heading: str = ""
    text: str = ""
    subplots: list[PlotlySpec] = field(default_factory=list)


@dataclass(frozen=True)
class Composition:
    title: str  # stored as metadata, and not drawn
    rows: Sequence[Sequence[Block]]  # the blocks of a row are side by side, if they fit
    padding: int = 0  # in layout pixels


def serialize_chart(chart: ChartLike) -> Mapping[str, object]:
    return browser.serialize_chart(chart) if isinstance(chart, Chart) else chart


def build_chart_block(chart: ChartLike, heading: str = "") -> Block:
    figure = cast(PlotlySpec, serialize_chart(chart)["figure"])
    return Block(heading, subplots=restyle_figure(figure))


def compose_chart(chart: ChartLike) -> Composition:
    content = serialize_chart(chart)
    return Composition(str(content["title"]), [[build_chart_block(content)]])


def build_paper_template() -> PlotlySpec:
    """Adapt the light theme: one font size, axis lines, and no spare margin."""
    layout = build_template()["layout"]
    font = {"size": LAYOUT_FONT_PIXELS}
    axis = layout["xaxis"] | {
        "title": {"standoff": 6, "font": font},
        "showline": True,
        "linecolor": GREY,
        "autotickangles": [0, 45, 90],
    }
    overrides = {
        "font": layout["font"] | font,
        "margin": {"l": 4, "r": 18, "t": 10, "b": 4},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "xaxis": axis,
        "yaxis": axis,
    }
    bar = {"constraintext": "none"}  # Plotly would shrink a label to its bar's thickness
    colour_bar = {"colorbar": {"title": {"font": font}, "xpad": 4, "ypad": 0, "outlinewidth": 0}}
    traces = {"bar": [bar], "heatmap": [colour_bar], "scatter": [{"marker": colour_bar}]}
    return {"layout": layout | overrides, "data": traces}


def load_scripts(page: Page) -> None:
    settings = browser.encode_script_json({"template": build_paper_template()})
    page.set_content(PAGE_HTML)
    # Playwright answers this URL itself, which is quicker than passing the script as a string.
    content_type = "text/javascript; charset=utf-8"
    page.route(
        PLOTLY_URL, lambda route: route.fulfill(body=get_plotlyjs(), content_type=content_type)
    )
    page.add_script_tag(url=PLOTLY_URL)
    for name in SHARED_SCRIPT_NAMES:
        page.add_script_tag(content=(browser.WEB_DIRECTORY / name).read_text("utf-8"))
    page.evaluate(f"() => {{ const settings = {settings};\n{SCRIPT_PATH.read_text('utf-8')} }}")


def validate_format(file_format: str) -> None:
    if file_format not in FIGURE_FORMATS:
        raise TopovizError(f"The format must be {' or '.join(FIGURE_FORMATS)}, not {file_format}.")


def replace_control_characters(value: object) -> object:
    """Replace the characters that XML forbids in every nested string."""
    match value:
        case str():
            return replace_xml_forbidden(value)
        case dict():
            return {key: replace_control_characters(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(replace_control_characters, value))
    return value


@dataclass(frozen=True)
class Renderer:
    """Renders any number of compositions in one browser process. See `open_renderer`."""

    browser_thread: BrowserThread

    def apply_view(self, chart: ChartLike) -> Mapping[str, object]:
        """Serialise `chart` with the hidden curves, zoom, camera and selection of a pin's view."""
        content = serialize_chart(chart)
        figure = cast(PlotlySpec, content["figure"])
        if not figure["layout"].get("meta", {}).get("view"):
            return content
        text, script = browser.encode_json(figure).decode(), "t => applyStoredView(JSON.parse(t))"
        result = self.browser_thread.run(lambda page: page.evaluate(script, text))
        return {**content, "figure": msgspec.json.decode(result)}

    def render_svg(
        self, composition: Composition, provenance: Provenance | None, style: PaperStyle
    ) -> bytes:
        """Show `composition` in the page, and return it as SVG."""
        arguments = msgspec.to_builtins(composition) | {
            "description": str(provenance or ""),
            "widthPoints": style.width_points,
            "pointsPerPixel": style.points_per_pixel,
        }
        text = msgspec.json.encode(replace_control_characters(arguments)).decode()
        script = "text => composeSvg(JSON.parse(text))"
        return str(self.browser_thread.run(lambda page: page.evaluate(script, text))).encode()

    def print_pdf(self) -> bytes:
        """Return the composition of the last `render_svg` as PDF."""
        return self.browser_thread.run(
            lambda page: page.pdf(prefer_css_page_size=True, page_ranges="1")
        )

    def capture_png(self) -> bytes:
        """Return the composition of the last `render_svg` as PNG, at 96 pixels to the inch."""
        return self.browser_thread.run(lambda page: page.locator("body > svg").screenshot())


@contextmanager
def open_renderer() -> Iterator[Renderer]:
    with BrowserThread() as browser_thread:
        browser_thread.run(load_scripts)
        yield Renderer(browser_thread)


def render_figure(
    chart: ChartLike, provenance: Provenance, style: PaperStyle = DEFAULT_STYLE, format: str = "pdf"
) -> bytes:
    """Render `chart` as a vector "pdf" or "svg", in its view if it is a pin's chart.

    Its title and `provenance` are only metadata.
    """
    validate_format(format)
    if isinstance(chart, Chart):
        provenance = provenance.with_space(chart.space)
    with open_renderer() as renderer:
        svg = renderer.render_svg(compose_chart(renderer.apply_view(chart)), provenance, style)
        return svg if format == "svg" else renderer.print_pdf()
