"""The linked point cloud, barcode and sentence, which web/linked.js updates without a server.

The figures are styled here for one layer. The browser replaces their data for any layer,
filtration value and selection. browser.py describes how to embed the payload.
"""

from collections.abc import Mapping

from topoviz.figures import browser
from topoviz.figures.chart import SPACE_NOTES, Chart, Provenance
from topoviz.figures.persistence import isolation
from topoviz.figures.persistence.barcodes import plot_barcode
from topoviz.figures.persistence.clouds import (
    format_cloud_caption,
    format_token_names,
    get_marker_size,
    plot_point_cloud,
)
from topoviz.figures.theme import (
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    PURPLE,
    VERMILION,
    build_figure,
    escape_markup,
)
from topoviz.storage.hashing import compute_digest
from topoviz.study.analysis import TopologyAnalysis
from topoviz.topology import Layout, compute_pca_layout

SCENE_COLOURS = {
    "alone": GREY,
    "groups": PALETTE,
    "sides": [GREEN, PURPLE],  # the two connected components that a selected bar merges
    "edge": ORANGE,
    "followed": VERMILION,
    "outline": INK,  # of the selected token and its bars
}


def build_linked_scene(
    analysis: TopologyAnalysis, layout: Layout, projection_name: str = "PCA"
) -> dict[str, object]:
    names, layers = format_token_names(analysis.tokens), range(1, len(layout.points) + 1)
    charts = {
        "cloud": plot_point_cloud(analysis, layout, 1, projection_name),
        "barcode": plot_barcode(analysis, 1),
        "journey": build_token_distance_chart().with_space(analysis.space),
    }
    isolated, space_note = build_isolated_word(analysis), SPACE_NOTES[analysis.space]
    return {
        "id": compute_digest(
            analysis.tokens, analysis.lifetimes, layout.points, projection_name, repr(isolated)
        ),
        "space": analysis.space,
        "isolated": isolated,
        "markerSize": get_marker_size(layout.points[0]),
        "question": analysis.question,
        "tokens": analysis.tokens,
        "names": names,
        "labels": [escape_markup(name) for name in names],
        "method": projection_name,
        "points": layout.points.round(4).tolist(),
        "edges": analysis.edges.tolist(),
        "lifetimes": analysis.lifetimes.tolist(),
        "captions": [
            f"{format_cloud_caption(analysis, layout, layer)} {space_note}" for layer in layers
        ],
        "charts": {name: browser.serialize_chart(chart) for name, chart in charts.items()},
        "colours": SCENE_COLOURS,
    }


def build_isolated_word(analysis: TopologyAnalysis) -> dict[str, object] | None:
    """Describe the isolated word to the browser, or return None if `analysis` marks none."""
    if (token_index := isolation.get_isolated_token(analysis)) is None:
        return None
    return {
        "token": token_index,
        "wordTokens": isolation.list_word_tokens(analysis.tokens, token_index),
        "mark": isolation.MARK_TEXT,
        "scale": isolation.MARK_SCALE,
        "description": isolation.describe_isolated_word(analysis, " Click a bar or a token."),
    }


def build_token_distance_chart() -> Chart:
    """Build the empty chart that the browser fills with a token's nearest-neighbour distances."""
    trace = {
        "mode": "lines+markers+text",
        "line": {"color": VERMILION},
        "meta": "labels",
        "hovertemplate": "Layer %{x}: %{y:.2f} from %{customdata}<extra></extra>",
    }
    return Chart(
        "",
        "The distance to its nearest token, which is named wherever it changes. "
        "Above 1, it is further from the rest than the layer's mean lifetime.",
        build_figure("Layer", "Distance ÷ mean lifetime", [trace], height=300),
        [],
    )


def build_scene_payload(
    scene: dict[str, object], provenance: Provenance, large: bool, focus: Mapping[str, str]
) -> str:
    """Serialise `scene` to open at `provenance.layer`. `focus` may set reach, bar and token."""
    initial_state = {"layer": str(provenance.layer), **focus}
    return browser.build_payload({"scene": scene | {"start": initial_state}}, provenance, large)


def build_linked_payload(
    analysis: TopologyAnalysis, provenance: Provenance, large: bool = False
) -> str:
    scene = build_linked_scene(analysis, compute_pca_layout(analysis.clouds))
    return build_scene_payload(scene, provenance.with_space(analysis.space), large, {})
