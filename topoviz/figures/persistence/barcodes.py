"""Barcodes, merge trees, persistence diagrams and Betti curves of one question."""

from collections.abc import Sequence

import numpy as np

from topoviz.arrays import Array
from topoviz.figures.aliases import PlotlySpec, Row
from topoviz.figures.chart import Chart
from topoviz.figures.elements import (
    build_labelled_axis,
)
from topoviz.figures.persistence import isolation
from topoviz.figures.persistence.clouds import format_token_names
from topoviz.figures.theme import BLUE, GREY, ORANGE, build_figure, escape_markup
from topoviz.study.analysis import TopologyAnalysis
from topoviz.topology import H1_DESCRIPTORS, Space, compute_h1_descriptors

FILTRATION_AXIS_TITLE = "Filtration value ε"
MIN_BARS_FOR_OUTLIER = 5  # with fewer, one bar often exceeds the sum of the others
MAX_LABELLED_LEAVES = 80  # Plotly lays out explicit tick labels in quadratic time
NO_BARS_MESSAGE = "One token is one point: there are no edges, and so no bars."
H1_DESCRIPTOR_LABELS = dict(
    zip(H1_DESCRIPTORS, ("feature count", "total lifetime", "longest lifetime"), strict=True)
)


def format_bar_names(names: Sequence[str], edges: Array) -> list[str]:
    return [escape_markup(f"{names[a]} – {names[b]}") for a, b in edges]


def build_bar_rows(names: Sequence[str], edges: Array, lifetimes: Array) -> list[Row]:
    return [
        {"from": names[a], "to": names[b], "birth": 0, "death": float(death)}
        for (a, b), death in zip(edges, lifetimes, strict=True)
    ]


def build_bar_trace(labels: Sequence[str], lifetimes: Array, colour: str) -> PlotlySpec:
    return {
        "type": "bar",
        "orientation": "h",
        "x": lifetimes.tolist(),
        "y": [str(index) for index in range(len(labels))],
        "marker": {"color": colour, "line": {"width": 0}},
        "hovertext": list(labels),
        "hovertemplate": "%{hovertext}: %{x:.4g}<extra></extra>",
    }


def get_filtration_limit(lifetimes: Array) -> float:
    """Return an axis limit slightly above the largest of `lifetimes`."""
    return 1.08 * float(lifetimes.max(initial=0)) or 1.0


def get_layer_barcode(analysis: TopologyAnalysis, layer: int) -> tuple[list[str], Array, Array]:
    """Return the token names, [bar, 2] edges and [bar] lifetimes of the 1-based `layer`."""
    return (
        format_token_names(analysis.tokens),
        analysis.edges[layer - 1],
        analysis.lifetimes[layer - 1],
    )


def describe_norm_outliers(analysis: TopologyAnalysis) -> str:
    """Name the tokens whose outlying hidden states dominate a layer's total lifetime, if any.

    The trained metric has none: it ignores norms, and one long bar is what it was trained for.
    """
    lifetimes, names = analysis.lifetimes, format_token_names(analysis.tokens)
    if analysis.space == Space.METRIC or lifetimes.shape[1] < MIN_BARS_FOR_OUTLIER:
        return ""
    layers = np.flatnonzero(lifetimes[:, -1] > lifetimes[:, :-1].sum(1))
    if not len(layers):
        return ""
    clouds = analysis.clouds[layers]
    outlier_indices = np.linalg.norm(clouds - np.median(clouds, 1, keepdims=True), axis=-1).argmax(
        1
    )
    tokens = ", ".join(f"“{names[token]}”" for token in np.unique(outlier_indices))
    runs = np.split(layers + 1, np.flatnonzero(np.diff(layers) > 1) + 1)
    layer_ranges = ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return (
        f"At layer{'s' * (len(layers) > 1)} {layer_ranges}, one bar outweighs all the others, "
        f"because {tokens} lies far from the rest. "
        "The descriptors there mostly measure that gap."
    )


def plot_barcode(analysis: TopologyAnalysis, layer: int) -> Chart:
    names, edges, lifetimes = get_layer_barcode(analysis, layer)
    labels = format_bar_names(names, edges)
    mark = isolation.build_bar_mark(edges, isolation.get_isolated_token(analysis))
    return Chart(
        f"H0 barcode, layer {layer}",
        "A bar ends where two components merge; the axis fits this layer."
        + isolation.BAR_NOTE * bool(mark)
        if labels
        else NO_BARS_MESSAGE,
        build_figure(
            FILTRATION_AXIS_TITLE,
            "Tokens joined",
            [build_bar_trace(labels, lifetimes, BLUE) | mark],
            xaxis_range=[0, get_filtration_limit(lifetimes)],
            yaxis=build_labelled_axis(labels),
            meta={"rows": len(labels)},
            bargap=0.35,
            showlegend=False,
        ),
        build_bar_rows(names, edges, lifetimes),
    ).with_space(analysis.space)


def compute_merge_order(edges: Array, token_count: int) -> tuple[list[int], list[tuple[int, int]]]:
    """Return a leaf order without crossings, and the two nodes that each of `edges` merges.

    As in SciPy's linkage, the tokens are the first nodes and edge i creates node token_count + i.
    """
    members, roots, merges = {i: [i] for i in range(token_count)}, np.arange(token_count), []
    for parent, (a, b) in enumerate(edges, token_count):
        first, second = int(roots[a]), int(roots[b])
        members[parent] = members.pop(first) + members.pop(second)
        roots[members[parent]] = parent
        merges.append((first, second))
    return members.popitem()[1], merges


def merge_tree_chart(analysis: TopologyAnalysis, layer: int) -> Chart:
    """Plot the single-linkage dendrogram of the point cloud at the 1-based `layer`."""
    names, edges, lifetimes = get_layer_barcode(analysis, layer)
    order, merges = compute_merge_order(edges, len(names))
    positions, births = np.argsort(order).tolist(), [0.0] * len(names) + lifetimes.tolist()
    xs: list[float | None] = []
    ys: list[float | None] = []
    for (first, second), death in zip(merges, lifetimes.tolist(), strict=True):
        xs += [births[first], death, death, births[second], None]
        ys += [positions[first], positions[first], positions[second], positions[second], None]
        positions.append((positions[first] + positions[second]) / 2)
    isolated_token = isolation.get_isolated_token(analysis)
    mark = isolation.build_point_mark(
        8, len(edges), isolation.find_first_merge(edges, isolated_token)
    )
    merge_markers = {
        "x": lifetimes.tolist(),
        "y": positions[len(names) :],
        "mode": "markers",
        "marker": {"color": BLUE, "size": 8} | mark,
        "hovertext": format_bar_names(names, edges),
        "hovertemplate": "%{hovertext}: %{x:.4g}<extra></extra>",
    }
    branches = {"x": xs, "y": ys, "mode": "lines", "line": {"color": BLUE}, "hoverinfo": "skip"}
    labels = [escape_markup(names[i]) for i in order]
    if isolated_token is not None:
        leaf_index = order.index(isolated_token)
        labels[leaf_index] = f"<b>{labels[leaf_index]}</b>"
    leaf_axis: PlotlySpec = {"tickvals": list(range(len(labels))), "ticktext": labels}
    has_many_leaves = len(labels) > MAX_LABELLED_LEAVES
    if has_many_leaves:  # with aliases, Plotly omits overlapping labels until the user zooms
        aliases = {f"{index:.1f}": label for index, label in enumerate(labels)}
        leaf_axis = {"labelalias": aliases, "tickformat": ".1f", "nticks": 40}
    return Chart(
        f"Merge tree, layer {layer}",
        "Branches meet at the filtration value where their connected components merge."
        + isolation.BAR_NOTE * bool(mark)
        + " Zoom in to name every token." * has_many_leaves
        if merges
        else NO_BARS_MESSAGE,
        build_figure(
            FILTRATION_AXIS_TITLE,
            "Token",
            [branches, merge_markers],
            xaxis_range=[0, get_filtration_limit(lifetimes)],
            yaxis=leaf_axis
            | {"range": [len(names) - 0.4, -0.6], "showgrid": False, "zeroline": False},
            showlegend=False,
            height=18 * (40 if has_many_leaves else len(names)) + 80 if len(names) > 14 else None,
        ),
        build_bar_rows(names, edges, lifetimes),
    ).with_space(analysis.space)


def plot_persistence_diagram(
    analysis: TopologyAnalysis, layer: int, h1_diagram: Array | None = None
) -> Chart:
    """Plot the H0 diagram of `layer`, with its [feature, (birth, death)] `h1_diagram` if given."""
    names, edges, lifetimes = get_layer_barcode(analysis, layer)
    diagrams = {"H0": np.column_stack([np.zeros_like(lifetimes), lifetimes])}
    diagrams |= {} if h1_diagram is None else {"H1": h1_diagram}
    limit = (
        max(get_filtration_limit(pairs) for pairs in diagrams.values() if len(pairs))
        if len(lifetimes)
        else 1.0
    )
    styles = {
        "H0": ("H0: connected components", BLUE, "circle", format_bar_names(names, edges)),
        "H1": ("H1 features", ORANGE, "diamond", "H1 feature"),
    }
    traces: list[PlotlySpec] = []
    for homology, pairs in diagrams.items():
        name, colour, symbol, labels = styles[homology]
        traces.append(
            {
                "x": pairs[:, 0].tolist(),
                "y": pairs[:, 1].tolist(),
                "name": name,
                "mode": "markers",
                "marker": {"color": colour, "symbol": symbol, "size": 10, "opacity": 0.8},
                "hovertext": labels,
                "hovertemplate": "%{hovertext}: %{x:.4g} to %{y:.4g}<extra></extra>",
            }
        )
    axis_range = [-0.05 * limit, limit]
    figure = build_figure(
        "Birth ε", "Death ε", traces, xaxis_range=axis_range, yaxis_range=axis_range
    )
    figure.add_shape(
        type="line", x0=0, y0=0, x1=limit, y1=limit, line={"color": GREY, "dash": "dot"}
    )
    return Chart(
        f"Persistence diagram, layer {layer}",
        "One point for each finite bar. The further above the diagonal, the longer its lifetime.",
        figure,
        [
            {"homology": homology, "birth": birth, "death": death}
            for homology, pairs in diagrams.items()
            for birth, death in pairs.tolist()
        ],
    ).with_space(analysis.space)


def plot_betti_curve(analysis: TopologyAnalysis, layer: int) -> Chart:
    lifetimes = analysis.lifetimes[layer - 1]
    filtration_values = np.unique([0, *lifetimes, get_filtration_limit(lifetimes)])
    component_counts = len(analysis.tokens) - np.searchsorted(lifetimes, filtration_values, "right")
    line = {"color": BLUE, "shape": "hv", "width": 3}
    return Chart(
        f"Betti curve, layer {layer}",
        "The number of connected components at each filtration value. "
        "A long step is a stable clustering.",
        build_figure(
            FILTRATION_AXIS_TITLE,
            "Connected components (β₀)",
            [
                {
                    "x": filtration_values.tolist(),
                    "y": component_counts.tolist(),
                    "mode": "lines",
                    "line": line,
                }
            ],
            yaxis={"rangemode": "tozero", "dtick": 1 if component_counts[0] < 12 else None},
        ),
        [
            {"epsilon": x, "groups": y}
            for x, y in zip(filtration_values.tolist(), component_counts.tolist(), strict=True)
        ],
    ).with_space(analysis.space)


def plot_h1_barcode(h1_diagram: Array, lifetimes: Array, layer: int, space: str) -> Chart:
    """Plot one layer's [feature, (birth, death)] H1 diagram on the scale of its H0 `lifetimes`."""
    h1_diagram = h1_diagram[np.argsort(h1_diagram[:, 0])]
    labels = [str(index + 1) for index in range(len(h1_diagram))]
    bars = build_bar_trace(labels, h1_diagram[:, 1] - h1_diagram[:, 0], ORANGE) | {
        "base": h1_diagram[:, 0].tolist(),
        "hovertemplate": "%{base:.4g} to %{x:.4g}<extra></extra>",
    }
    limit = get_filtration_limit(np.append(h1_diagram, lifetimes))
    figure = build_figure(
        FILTRATION_AXIS_TITLE,
        "H1 feature",
        [bars],
        xaxis_range=[0, limit],
        yaxis=build_labelled_axis(labels),
    )
    figure.update_layout(bargap=0.35, yaxis_range=[-0.6, max(len(h1_diagram), 6) - 0.4])
    if not labels:
        figure.update_yaxes(showticklabels=False)
        centre = {"xref": "paper", "yref": "paper", "x": 0.5, "y": 0.5}
        figure.add_annotation(text="No H1 features at this layer", showarrow=False, **centre)
    return Chart(
        f"H1 barcode, layer {layer}",
        "An H1 feature is born when a cycle of edges closes, and dies when triangles fill it.",
        figure,
        [{"birth": birth, "death": death} for birth, death in h1_diagram.tolist()],
    ).with_space(space)


def plot_h1_descriptor(h1_diagrams: list[Array], descriptor: str, space: str) -> Chart:
    """Plot one of H1_DESCRIPTORS against the layer, from one H1 diagram per layer."""
    values = compute_h1_descriptors(h1_diagrams)[:, H1_DESCRIPTORS.index(descriptor)].tolist()
    layers = list(range(1, len(values) + 1))
    bars = {"type": "bar", "x": layers, "y": values, "marker": {"color": ORANGE}}
    label = H1_DESCRIPTOR_LABELS[descriptor]
    return Chart(
        f"H1 by layer: {label}",
        "This question's H1 features at every layer. Short questions have few or none.",
        build_figure("Layer", label.capitalize(), [bars], yaxis_rangemode="nonnegative"),
        [{"layer": layer, descriptor: value} for layer, value in zip(layers, values, strict=True)],
    ).with_space(space)
