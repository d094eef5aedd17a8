"""Point clouds of hidden states, with their minimum spanning trees."""

from collections import Counter
from collections.abc import Sequence
from math import ceil, pi, sin, sqrt

import numpy as np
import plotly.graph_objects as go

from topoviz.arrays import Array
from topoviz.figures.aliases import PlotlySpec
from topoviz.figures.chart import Chart
from topoviz.figures.persistence import isolation
from topoviz.figures.theme import BLUE, GREY, SEQUENTIAL_SCALE, build_figure, escape_markup
from topoviz.study.analysis import TopologyAnalysis
from topoviz.topology import Layout

SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
WHITESPACE_SYMBOLS = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥"})
MAX_SVG_POINTS = 8000  # beyond this, SVG is too slow to draw
CAMERA_DIRECTION = np.array([1.5, 1.5, 0.6])
TICK_LABEL_DEPTH = 0.15  # outside the bounding box, in scene units


def format_token_names(tokens: Sequence[str]) -> list[str]:
    """Return a visible, unique name for each token. Repeats are numbered: the₁, the₂."""
    visible = [token.strip() or token.translate(WHITESPACE_SYMBOLS) or "∅" for token in tokens]
    counts, seen, names = Counter(visible), Counter[str](), []
    for name in visible:
        seen[name] += 1
        names.append(name + str(seen[name]).translate(SUBSCRIPTS) * (counts[name] > 1))
    return names


def build_coordinates(points: Array) -> PlotlySpec:
    """Convert [point, axis] `points` to the type and coordinates of a trace."""
    trace_type = "scatter3d" if points.shape[1] == 3 else "scatter"
    # Plotly validates lists slowly, but web/labels.js cannot read base64-encoded arrays.
    columns = points.T.astype(np.float32) if len(points) > MAX_SVG_POINTS else points.T.tolist()
    return {"type": trace_type} | dict(zip("xyz", columns, strict=False))


def build_segments(points: Array, edges: Array) -> Array:
    """Return [3 × edge, axis]: each edge's endpoints and a NaN gap, for drawing as one trace."""
    gaps = np.full((len(edges), 1, points.shape[1]), np.nan)
    return np.concatenate([points[edges], gaps], 1).reshape(-1, points.shape[1])


def build_edge_trace(points: Array, edges: Array, colour: str, width: float = 2) -> PlotlySpec:
    style = {"mode": "lines", "line": {"color": colour, "width": width}}
    return (
        build_coordinates(build_segments(points, edges))
        | style
        | {"hoverinfo": "skip", "showlegend": False}
    )


def get_marker_size(points: Array) -> float:
    return (12 if points.shape[1] == 2 else 6) * (1 if len(points) < 60 else 0.6)


def build_token_trace(
    points: Array, labels: Sequence[str], colour: str, isolated_token: int | None = None
) -> PlotlySpec:
    """Build labelled markers for [token, axis] `points`. `labels` must already be escaped."""
    size = get_marker_size(points)
    mark = isolation.build_point_mark(size, len(points), isolated_token)
    return build_coordinates(points) | {
        "mode": "markers+text",
        "marker": {"color": colour, "size": size} | mark,
        "text": list(labels),
        "hovertext": list(labels),
        "hoverinfo": "text",
        "textposition": "top center",
        "meta": "labels",
    }


def build_cloud_figure(
    traces: Sequence[PlotlySpec], extent: Array, projection_name: str
) -> go.Figure:
    """Build a 2D or 3D figure with equal axis scales that covers the [..., axis] `extent`."""
    points = extent.reshape(-1, extent.shape[-1])
    low, high = points.min(0) - 0.4, points.max(0) + 0.4
    titles = [f"{projection_name} {axis}" for axis in "xyz"]
    if len(low) == 3:
        aspect_ratios = (1.25 * (high - low) / (high - low).max()).tolist()
        # At this distance the bounding box and its tick labels fit the 45° field of view.
        distance = (float(np.linalg.norm(aspect_ratios)) / 2 + TICK_LABEL_DEPTH) / sin(pi / 8)
        eye = distance * CAMERA_DIRECTION / np.linalg.norm(CAMERA_DIRECTION)
        scene = {
            f"{axis}axis": {"title": titles[i], "range": [low[i], high[i]], "nticks": 5}
            for i, axis in enumerate("xyz")
        } | {
            "aspectratio": dict(zip("xyz", aspect_ratios, strict=True)),
            "camera": {"eye": dict(zip("xyz", eye.tolist(), strict=True)), "center": {"z": -0.15}},
        }
        margin = dict.fromkeys("lrtb", 0)
        return go.Figure(traces, {"scene": scene, "showlegend": False, "margin": margin})
    return build_figure(
        f"{titles[0]} (cloud radii)",
        f"{titles[1]} (cloud radii)",
        traces,
        xaxis_range=[low[0], high[0]],
        yaxis={"range": [low[1], high[1]], "scaleanchor": "x"},
        showlegend=False,
    )


def plot_point_cloud(
    analysis: TopologyAnalysis, layout: Layout, layer: int, projection_name: str = "PCA"
) -> Chart:
    names, points = format_token_names(analysis.tokens), layout.points[layer - 1]
    labels, isolated_token = list(map(escape_markup, names)), isolation.get_isolated_token(analysis)
    if isolated_token is not None:
        labels[isolated_token] = f"<b>{labels[isolated_token]}</b>"
    traces = [
        build_edge_trace(points, analysis.edges[layer - 1], GREY),
        build_token_trace(points, labels, BLUE, isolated_token),
    ]
    return Chart(
        f"Point cloud, layer {layer}",
        format_cloud_caption(analysis, layout, layer),
        build_cloud_figure(traces, layout.points, projection_name).update_layout(
            meta={"rows": len(names) - 1}
        ),
        [
            {"position": i + 1, "token": name, **dict(zip("xyz", point, strict=False))}
            for i, (name, point) in enumerate(zip(names, points.tolist(), strict=True))
        ],
    ).with_space(analysis.space)


def format_cloud_caption(analysis: TopologyAnalysis, layout: Layout, layer: int) -> str:
    return (
        f"Minimum spanning tree in {analysis.clouds.shape[-1]} dimensions; "
        f"this view distorts distances by {layout.stress[layer - 1]:.0%}."
    ) + isolation.POINT_NOTE * (isolation.get_isolated_token(analysis) is not None)


def plot_layer_grid(analysis: TopologyAnalysis, layout: Layout) -> Chart:
    """Plot all layers on one pair of axes, which renders much faster than subplots."""
    layer_count, token_count, _ = layout.points.shape
    names, column_count = (
        format_token_names(analysis.tokens),
        min(layer_count, ceil(sqrt(2 * layer_count))),
    )
    row_indices, column_indices = np.divmod(np.arange(layer_count), column_count)
    centres = np.column_stack([column_indices, -row_indices])
    radii = np.abs(layout.points).max((1, 2), keepdims=True)
    points = 0.37 * layout.points / np.where(radii > 0, radii, 1) + centres[:, None]
    points = points.reshape(-1, 2)
    edges = (analysis.edges + token_count * np.arange(layer_count)[:, None, None]).reshape(-1, 2)
    marker: PlotlySpec = {
        "color": np.tile(np.arange(1, token_count + 1), layer_count),
        "colorscale": SEQUENTIAL_SCALE,
        "size": 7 if token_count < 40 else 3,
        "line": {"color": GREY, "width": 0.5},
        "colorbar": {"title": {"text": "Token position", "side": "right"}, "thickness": 12},
    }
    if (isolated_token := isolation.get_isolated_token(analysis)) is not None:
        mark = isolation.build_point_mark(marker["size"], token_count, isolated_token)
        marker |= {name: np.tile(mark[name], layer_count) for name in ("symbol", "size")}
        marker["opacity"] = mark["opacity"]
    hover = {
        "hovertext": np.array([escape_markup(n) for n in names] * layer_count, object),
        "hoverinfo": "text",
    }
    trace_type = {"type": "scattergl" if len(points) > MAX_SVG_POINTS else "scatter"}
    layer_labels = {
        "mode": "text",
        "text": [str(i + 1) for i in range(layer_count)],
        "hoverinfo": "skip",
    }
    traces = [
        build_edge_trace(points, edges, GREY, 1) | trace_type,
        build_coordinates(points) | {"mode": "markers", "marker": marker} | hover | trace_type,
        build_coordinates(centres + np.array([-0.48, 0.48]))
        | layer_labels
        | {"textposition": "bottom right"},
    ]

    def build_grid_axis(start: int, count: int) -> PlotlySpec:
        boundaries = np.arange(start, start + count + 1) - 0.5
        style = {"showticklabels": False, "zeroline": False, "constrain": "domain"}
        return style | {
            "tickvals": boundaries.tolist(),
            "range": [boundaries[0] - 0.01, boundaries[-1] + 0.01],
        }

    return Chart(
        "Point clouds of all layers",
        "Each numbered cell is one layer's point cloud and minimum spanning tree, scaled to fit. "
        f"The projections distort distances by {layout.stress.min():.0%} "
        f"to {layout.stress.max():.0%}." + isolation.POINT_NOTE * (isolated_token is not None),
        build_figure(
            "PCA x, within each cell",
            "PCA y, within each cell",
            traces,
            xaxis=build_grid_axis(0, column_count),
            yaxis=build_grid_axis(-row_indices[-1], row_indices[-1] + 1)
            | {"scaleanchor": "x", "constraintoward": "top"},
            showlegend=False,
            meta={"rows": 4 * (int(row_indices[-1]) + 1)},
        ),
        [
            {"layer": layer, "position": i + 1, "token": names[i], "x": x, "y": y}
            for layer, cloud in enumerate(layout.points.tolist(), 1)
            for i, (x, y) in enumerate(cloud)
        ],
    ).with_space(analysis.space)
