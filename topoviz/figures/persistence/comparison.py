"""Compare two point clouds of one study: two questions, or one before and after steering."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

import numpy as np

from topoviz.arrays import Array
from topoviz.figures.aliases import PlotlySpec, Row
from topoviz.figures.chart import Chart
from topoviz.figures.elements import (
    build_labelled_axis,
)
from topoviz.figures.highlighting import highlight_words
from topoviz.figures.persistence import isolation
from topoviz.figures.persistence.barcodes import (
    FILTRATION_AXIS_TITLE,
    build_bar_rows,
    build_bar_trace,
    format_bar_names,
    get_filtration_limit,
)
from topoviz.figures.persistence.clouds import (
    build_cloud_figure,
    build_coordinates,
    build_edge_trace,
    build_token_trace,
    format_token_names,
)
from topoviz.figures.theme import (
    GREY,
    INK,
    ORANGE,
    PURPLE,
    apply_opacity,
    build_figure,
    escape_markup,
)
from topoviz.topology import (
    Barcode,
    Layout,
    barcode,
    compute_pca_layout,
    compute_wasserstein_distances,
)

SIDE_COLOURS = ORANGE, PURPLE  # not those of clear and ill-posed: either side may be either
PUNCTUATION = "?.,!;:()\"'“”‘’«»¿¡…"


@dataclass(frozen=True, eq=False)
class ComparisonSide:
    name: str
    tokens: list[str]
    clouds: Array  # [layer, token, axis]
    isolated_token: int | None = None

    @cached_property
    def bars(self) -> Barcode:
        return barcode(self.clouds)


@dataclass(frozen=True, eq=False)
class Comparison:
    sides: tuple[ComparisonSide, ComparisonSide]
    space: str  # of both sides' clouds

    @property
    def has_isolated_token(self) -> bool:
        return any(side.isolated_token is not None for side in self.sides)

    @cached_property
    def layout(self) -> Layout:
        """The joint projection of both sides, in which their positions are comparable."""
        return compute_pca_layout(np.concatenate([side.clouds for side in self.sides], 1))

    @cached_property
    def distances(self) -> Array:
        """The [layer] Wasserstein distances between the two barcodes."""
        return compute_wasserstein_distances(
            self.sides[0].bars.lifetimes, self.sides[1].bars.lifetimes
        )


def find_differences(first: Sequence[str], second: Sequence[str]) -> tuple[Array, Array]:
    """Return, for each sequence of words or tokens, a mask of the items that the other lacks.

    Order, adjacent punctuation and the capital that starts a sentence are ignored. Of repeated
    items, those outside the common subsequence are the unmatched ones.
    """
    first_keys, second_keys = (list(map(strip_punctuation, items)) for items in (first, second))
    masks = np.ones(len(first), bool), np.ones(len(second), bool)
    matcher = SequenceMatcher(None, first_keys, second_keys, autojunk=False)
    for a, b, size in matcher.get_matching_blocks():
        masks[0][a : a + size] = masks[1][b : b + size] = False
    for a in np.flatnonzero(masks[0]).tolist():
        for b in np.flatnonzero(masks[1]).tolist():
            if first_keys[a].casefold() == second_keys[b].casefold() and (
                first_keys[a] == second_keys[b]
                or is_sentence_start(first, a)
                or is_sentence_start(second, b)
            ):
                masks[0][a] = masks[1][b] = False
                break
    return masks


def strip_punctuation(item: str) -> str:
    """Strip surrounding whitespace and punctuation, unless `item` has nothing else."""
    return item.strip().strip(PUNCTUATION) or item.strip()


def is_sentence_start(items: Sequence[str], index: int) -> bool:
    return index == 0 or items[index - 1].rstrip().endswith((".", "?", "!"))


def highlight_differences(first: str, second: str) -> list[str]:
    """Render both questions as HTML, marking the words that the other question lacks."""
    words = first.split(), second.split()
    masks = find_differences(*words)
    return [
        highlight_words(
            side_words, [apply_opacity(colour, 0.45 * differs) for differs in mask.tolist()]
        )
        for side_words, mask, colour in zip(words, masks, SIDE_COLOURS, strict=True)
    ]


def plot_cloud_pair(pair: Comparison, layer: int) -> Chart:
    first, second = pair.sides
    points = np.split(pair.layout.points[layer - 1], [len(first.tokens)])
    hidden_states, min_token_count = (
        [side.clouds[layer - 1] for side in pair.sides],
        min(map(len, points)),
    )
    # Attention is causal, so a common prefix has the same hidden states on both sides.
    distances = np.linalg.norm(
        hidden_states[0][:min_token_count] - hidden_states[1][:min_token_count], axis=1
    )
    prefix_length = int(
        np.cumprod(
            distances <= 1e-3 * np.linalg.norm(hidden_states[0][:min_token_count], axis=1)
        ).sum()
    )
    token_traces: list[PlotlySpec] = []
    edge_traces, mark_traces, rows = [], [], []
    masks = find_differences(first.tokens, second.tokens)
    for side, side_points, mask, colour in zip(
        pair.sides, points, masks, SIDE_COLOURS, strict=True
    ):
        names = format_token_names(side.tokens)
        labels = [
            f"<b>{escape_markup(name)}</b>" if differs else escape_markup(name)
            for name, differs in zip(names, mask, strict=True)
        ]
        edge_traces.append(
            build_edge_trace(side_points, side.bars.edges[layer - 1], apply_opacity(colour, 0.7))
        )
        if side is first and prefix_length:
            token_traces.append(
                build_token_trace(side_points[:prefix_length], labels[:prefix_length], GREY)
                | {"name": "same in both"}
            )
        token_traces.append(
            build_token_trace(side_points[prefix_length:], labels[prefix_length:], colour)
            | {"name": escape_markup(side.name)}
        )
        if side.isolated_token is not None:
            marker = {"symbol": f"{isolation.MARK_SYMBOL}-open", "size": 22, "color": INK}
            style = {"mode": "markers", "marker": marker, "hoverinfo": "skip", "showlegend": False}
            mark_traces.append(build_coordinates(side_points[[side.isolated_token]]) | style)
        rows += [
            {"side": side.name, "token": name, "x": x, "y": y}
            for name, (x, y) in zip(names, side_points.tolist(), strict=True)
        ]
    edge_traces[1]["line"]["dash"] = "dash"
    token_traces[-1]["marker"]["symbol"] = "square"
    traces = edge_traces + token_traces + mark_traces
    figure = build_cloud_figure(traces, pair.layout.points[layer - 1], "PCA")
    return Chart(
        f"Both point clouds, layer {layer}",
        "Each with its minimum spanning tree; tokens that the other lacks are bold. "
        f"This projection distorts distances by {pair.layout.stress[layer - 1]:.0%}."
        + isolation.POINT_NOTE
        * pair.has_isolated_token,
        figure.update_layout(showlegend=True, meta={"rows": len(rows) - 2}),
        rows,
    ).with_space(pair.space)


def plot_barcode_pair(pair: Comparison, layer: int) -> Chart:
    labels: list[str] = []
    traces: list[PlotlySpec] = []
    rows: list[Row] = []
    for side, colour in reversed(list(zip(pair.sides, SIDE_COLOURS, strict=True))):  # first on top
        names, edges = format_token_names(side.tokens), side.bars.edges[layer - 1]
        side_labels, lifetimes = format_bar_names(names, edges), side.bars.lifetimes[layer - 1]
        categories = [str(len(labels) + index) for index in range(len(side_labels))]
        traces.append(
            build_bar_trace(side_labels, lifetimes, colour)
            | isolation.build_bar_mark(edges, side.isolated_token)
            | {"y": categories, "name": escape_markup(side.name)}
        )
        labels += side_labels
        rows += [{"side": side.name} | row for row in build_bar_rows(names, edges, lifetimes)]
    return Chart(
        f"Both barcodes, layer {layer}",
        "A bar ends where two components merge. "
        f"The Wasserstein distance between the two is {pair.distances[layer - 1]:.3g}."
        + isolation.BAR_NOTE
        * pair.has_isolated_token,
        build_figure(
            FILTRATION_AXIS_TITLE,
            "Tokens joined",
            traces[::-1],
            xaxis_range=[0, get_filtration_limit(np.array([row["death"] for row in rows]))],
            yaxis=build_labelled_axis(labels),
            barmode="overlay",
            bargap=0.35,
            meta={"rows": len(rows)},
        ),
        rows,
    ).with_space(pair.space)


def plot_wasserstein_distances(pair: Comparison, layer: int, relative: bool) -> Chart:
    first, second = (side.bars.lifetimes for side in pair.sides)
    # The cost of matching every bar to the diagonal, which no distance exceeds.
    upper_bounds = (first.sum(1) + second.sum(1)) / 2
    values = (
        pair.distances / np.where(upper_bounds > 0, upper_bounds, 1) if relative else pair.distances
    )
    layers = list(range(1, len(values) + 1))
    caption = (
        "As a share of the two barcodes' mean total lifetime, since the scale of distances "
        "varies from layer to layer."
        if relative
        else "The least total shift that turns one barcode into the other (order 1, L∞)."
    )
    if length_difference := abs(first.shape[1] - second.shape[1]):
        caption += (
            f" The token counts differ by {length_difference}, and each extra bar adds distance."
        )
    line = {"x": layers, "y": values.tolist(), "mode": "lines+markers", "line": {"color": INK}}
    scale = {"rangemode": "nonnegative" if not values.any() else "tozero"}
    figure = build_figure(
        "Layer",
        "Relative distance" if relative else "Distance",
        [line],
        yaxis=scale | {"tickformat": ".1~%" if relative else None},
        height=300,
    )
    figure.add_shape(type="line", x0=layer, x1=layer, yref="paper", y0=0, y1=1, line_dash="dot")
    return Chart(
        "Relative Wasserstein distance" if relative else "Wasserstein distance",
        caption,
        figure,
        [
            {"layer": number, "distance": value}
            for number, value in zip(layers, values.tolist(), strict=True)
        ],
    ).with_space(pair.space)
