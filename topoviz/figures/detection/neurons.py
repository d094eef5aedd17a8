"""The neuron paper's figures, and the neurons' correlation with token count."""

from collections.abc import Iterable, Mapping

import numpy as np
import plotly.graph_objects as go

from topoviz.arrays import Array
from topoviz.detection import Neurons
from topoviz.detection.neurons import MAX_SPARSE_NEURONS, NOISE_SCALE
from topoviz.detection.protocol import FitProtocol
from topoviz.detection.tasks import BINARY_CLASSES
from topoviz.errors import TopovizError
from topoviz.figures import theme
from topoviz.figures.aliases import Row
from topoviz.figures.chart import Chart
from topoviz.figures.elements import (
    build_reference_line,
)
from topoviz.figures.formats import format_list
from topoviz.figures.theme import build_figure
from topoviz.study import Analysis
from topoviz.study.contents import Contents

DENSITY_GRID_SIZE = 120
PANEL_HEIGHT = 190


def get_test_labels(contents: Contents) -> Array:
    task = contents.results["binary"].task
    return task.labels[task.split.test]


def compute_bandwidth(values: Array) -> float:
    """Compute the KDE bandwidth by Scott's rule."""
    return float(values.std(ddof=len(values) > 1) * len(values) ** -0.2)


def estimate_densities(values: Array, labels: Array) -> tuple[Array, dict[str, Array]]:
    """Return a grid and each class's Gaussian KDE on it, from [question] values and labels.

    SciPy's gaussian_kde raises an error for a constant neuron.
    """
    classes = {
        name: values[labels == label]
        for label, name in enumerate(BINARY_CLASSES)
        if (labels == label).any()
    }
    margin = 3 * max(map(compute_bandwidth, classes.values())) or 1.0
    low, high = np.quantile(values, [0.002, 0.998])  # one outlier would compress the axis
    grid = np.linspace(low - margin, high + margin, DENSITY_GRID_SIZE)
    curves = {}
    for name, class_values in classes.items():
        bandwidth = max(compute_bandwidth(class_values), grid[1] - grid[0])
        kernels = np.exp(-0.5 * ((grid[:, None] - class_values) / bandwidth) ** 2)
        curves[name] = kernels.mean(1) / (bandwidth * np.sqrt(2 * np.pi))
    return grid, curves


def list_stored_neurons(neurons: Neurons) -> list[int]:
    """Return the indices of the neurons whose test activations the study stores, by rank."""
    return neurons.ranking[: neurons.activations.shape[1]].tolist()


def find_neuron_ranks(neurons: Neurons, neuron_indices: Iterable[int]) -> list[int]:
    """Return the 0-based rank of each distinct neuron. Raise if its activations are not stored."""
    stored, requested = list_stored_neurons(neurons), list(dict.fromkeys(neuron_indices))
    if missing := [neuron for neuron in requested if neuron not in stored]:
        raise TopovizError(
            f"This study stores no activations of neuron {format_list(missing)}. "
            f"Choose among {format_list(stored)}."
        )
    return [stored.index(neuron) for neuron in requested]


def plot_activations(
    contents: Contents, analysis: Analysis | None = None, neuron_indices: Iterable[int] = ()
) -> Chart:
    """Plot the class densities of `neuron_indices`, which are among `list_stored_neurons`.

    The default is each selected neuron, and the next in the ranking.
    """
    neurons, labels = contents.neurons, get_test_labels(contents)
    ranks = find_neuron_ranks(neurons, neuron_indices) or list(range(neurons.k + 1))
    panel_count = len(ranks)
    row_count = -(-panel_count // 4)
    column_count = -(-panel_count // row_count)
    traces, rows, layout = [], list[Row](), {}
    for panel_index, rank in enumerate(ranks):
        neuron, suffix = int(neurons.ranking[rank]), str(panel_index + 1) if panel_index else ""
        panel = {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}", "mode": "lines"}
        panel_style = panel | {"showlegend": panel_index == 0, "hovertemplate": "%{x:.3g}"}
        grid, curves = estimate_densities(neurons.get_activations(rank), labels)
        for name, curve in curves.items():
            colour = theme.VERDICT_COLOURS[name]
            traces.append(
                dict(
                    panel_style,
                    x=grid,
                    y=curve,
                    name=f"{name} (n={(labels == BINARY_CLASSES.index(name)).sum():,})",
                    legendgroup=name,
                    line={"color": colour, "dash": "dash" if name == "clear" else "solid"},
                    fill="tozeroy",
                    fillcolor=theme.apply_opacity(colour, 0.18),
                )
            )
            rows += [
                {"neuron": neuron, "curve": name, "activation": x, "density": y}
                for x, y in zip(grid.tolist(), curve.tolist(), strict=True)
            ]
        if analysis:
            value, name = float(analysis.features.pooled[0, neuron]), "this question"
            marker_height = 1.08 * max(curve.max() for curve in curves.values())
            marker_line = {"x": [value, value], "y": [0, marker_height], "line_color": theme.INK}
            traces.append(dict(panel_style, name=name, legendgroup=name, **marker_line))
            rows.append(
                {"neuron": neuron, "curve": analysis.question, "activation": value, "density": None}
            )
        role = "neighbour" if rank == neurons.k else f"rank {rank + 1}"
        layout[f"xaxis{suffix}"] = {"title": {"text": f"neuron {neuron} ({role})"}, "nticks": 5}
        layout[f"yaxis{suffix}"] = {
            "title": {"text": "" if panel_index % column_count else "density"},
            "showticklabels": False,
            "showgrid": False,
            "rangemode": "tozero",
        }
    grid_layout = {"rows": row_count, "columns": column_count, "pattern": "independent"}
    figure = build_figure("", "", traces, grid=grid_layout | {"xgap": 0.1, "ygap": 0.42}, **layout)
    question_note = f" The line marks “{truncate_text(analysis.question)}”" if analysis else ""
    return Chart(
        "Activations of the ambiguity-encoding neurons"
        if neurons.sparse and max(ranks) <= neurons.k
        else "Activations of the top-ranked neurons",
        f"Each neuron's mean activation at layer {contents.settings.layer}, over test questions."
        + " The neighbour is next in the ranking." * (neurons.k in ranks)
        + question_note,
        figure.update_layout(height=max(50 + PANEL_HEIGHT * row_count, 340)),
        rows,
    )


def truncate_text(text: str, max_length: int = 80) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def plot_noise_curve(contents: Contents) -> Chart:
    """Plot Figure 3 of the neuron paper."""
    neurons = contents.neurons
    neuron_counts, accuracy = neurons.noise_ks.tolist(), neurons.noise_accuracy.tolist()
    selected_index = neuron_counts.index(neurons.k)
    curve = go.Scatter(
        y=accuracy,
        customdata=neuron_counts,
        mode="lines+markers",
        name="full probe",
        line_color=theme.BLUE,
        hovertemplate="k = %{customdata}: %{y:.1%}",
    )
    selected_marker = go.Scatter(
        x=[selected_index],
        y=[accuracy[selected_index]],
        mode="markers",
        name=f"chosen k = {neurons.k}",
        marker={"symbol": "circle-open", "size": 16, "color": theme.ORANGE, "line": {"width": 3}},
        hoverinfo="skip",
    )
    test_count = len(neurons.activations)
    selection_rule = (
        f"Paper protocol: k has the largest drop on these questions, up to {MAX_SPARSE_NEURONS}."
        if contents.settings.protocol == FitProtocol.PAPER
        else "k is the fewest neurons whose noise halves the lead over chance on validation "
        f"questions, or else {MAX_SPARSE_NEURONS}."
    )
    return Chart(
        "Noise in the top k neurons",
        f"Noise of {NOISE_SCALE:g} standard deviations; {test_count:,} test questions. "
        + selection_rule,
        build_figure(
            "neurons with noise, k (uneven steps)",
            "balanced accuracy (50% is chance)",
            [curve, selected_marker],
            xaxis={
                "tickvals": list(range(len(neuron_counts))),
                "ticktext": neuron_counts,
                "tickangle": 0,
            },
            yaxis_tickformat=".0%",
            shapes=[build_reference_line(y=0.5)],
        ),
        [
            {"k": k, "balanced_accuracy": a, "n": test_count}
            for k, a in zip(neuron_counts, accuracy, strict=True)
        ],
    )


def plot_ranking(neurons: Neurons, values: Array, measure: str, title: str, caption: str) -> Chart:
    """Plot the [rank] `values` of the top-ranked neurons as bars."""
    ranks, neuron_indices = np.arange(1, len(values) + 1), neurons.ranking[: len(values)]
    groups = {
        "chosen": (ranks <= neurons.k, theme.ORANGE),
        "others": (ranks > neurons.k, theme.GREY),
    }
    traces = [
        go.Bar(
            x=ranks[mask],
            y=values[mask],
            customdata=neuron_indices[mask],
            name=name,
            marker_color=colour,
            hovertemplate="neuron %{customdata}: %{y:.3g}",
        )
        for name, (mask, colour) in groups.items()
    ]
    rows = [
        {"rank": rank, "neuron": neuron, measure: value}
        for rank, neuron, value in zip(
            ranks.tolist(), neuron_indices.tolist(), values.tolist(), strict=True
        )
    ]
    figure = build_figure("rank by linear probe weight", measure, traces, barmode="overlay")
    return Chart(title, caption, figure, rows)


def plot_probe_weights(neurons: Neurons) -> Chart:
    caption = "The linear probe's weights on standardised activations. A steep fall means sparsity."
    return plot_ranking(neurons, np.abs(neurons.weights), "|weight|", "Ranking by weight", caption)


def plot_mean_gaps(neurons: Neurons) -> Chart:
    caption = (
        f"Ill-posed against clear, on {len(neurons.activations):,} test questions. In the model's "
        "own units, so a neuron with a wide range can stand out without separating them."
    )
    return plot_ranking(neurons, neurons.mean_gap, "|Δμ|", "Gap between the class means", caption)


def plot_length_correlation(neurons: Neurons) -> Chart:
    caption = (
        f"With the token count or its inverse, whichever is stronger, on "
        f"{len(neurons.activations):,} test questions. Near 1, a neuron only counts tokens."
    )
    title = "Each neuron's correlation with length"
    caption += f" Chosen, as under Activations: neuron {format_list(neurons.selected.tolist())}."
    chart = plot_ranking(neurons, neurons.length_correlation, "|r| with length", title, caption)
    chart.figure.update_yaxes(range=[0, 1])
    return chart


def plot_span_comparison(spans: Mapping[str, Neurons]) -> Chart:
    """Plot the length correlation of the top neurons for each pooling span."""
    traces, rows = [], []
    for (span, neurons), colour in zip(spans.items(), (theme.GREEN, theme.PURPLE), strict=False):
        values = neurons.length_correlation[:MAX_SPARSE_NEURONS].tolist()
        ranks, neuron_indices = (
            list(range(1, len(values) + 1)),
            neurons.ranking[: len(values)].tolist(),
        )
        style = {"marker_color": colour, "hovertemplate": "neuron %{customdata}: %{y:.2f}"}
        traces.append(
            go.Bar(x=ranks, y=values, customdata=neuron_indices, name=f"{span} span", **style)
        )
        rows += [
            {"mean_over": span, "rank": rank, "neuron": neuron, "|r| with length": value}
            for rank, neuron, value in zip(ranks, neuron_indices, values, strict=True)
        ]
    test_count = min(len(neurons.activations) for neurons in spans.values())
    axes = {"xaxis_dtick": 1, "yaxis_range": [0, 1]}
    return Chart(
        "The question against the whole prompt",
        f"The search is repeated for each span on a sample ({test_count:,} test questions), so "
        "its top neurons can differ from the study's own. The prompt's first token "
        "has a very large norm, so a mean that includes it can follow 1/length.",
        build_figure("rank by linear probe weight", "|r| with length", traces, **axes),
        rows,
    )
