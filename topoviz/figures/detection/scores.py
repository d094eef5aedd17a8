"""Plots of detector scores, each beside the token-count baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import plotly.graph_objects as go

from topoviz.arrays import Array
from topoviz.detection import Detector, Results, Score
from topoviz.detection.experiments import FIVE_NEURONS, MAJORITY_CLASS
from topoviz.detection.protocol import NEURON_SPLIT_SUFFIX
from topoviz.figures import theme
from topoviz.figures.aliases import PlotlySpec, Row
from topoviz.figures.chart import Chart
from topoviz.figures.elements import (
    build_category_axis,
    build_error_bars,
    build_reference_line,
)
from topoviz.figures.formats import format_interval, format_percent
from topoviz.figures.heatmap import build_heatmap
from topoviz.figures.theme import build_figure, escape_markup
from topoviz.stats import Rate
from topoviz.study import Study
from topoviz.study.evaluation.papers import list_paper_scores
from topoviz.study.fitting.controls import MAX_LAYER_CURVE_QUESTIONS

KIND_STYLES = {
    "detector": ("detector", theme.BLUE),
    "ablation": ("part of a detector", theme.SKY),
    "prompt": ("asking the model", theme.GREEN),
    "control": ("control", theme.GREY),
}
PAPER_STYLES = {
    "topology": ("diamond-open", theme.VERMILION),
    "neuron": ("square-open", theme.PURPLE),
}
CURVE_COLOURS: dict[str, str] = {
    Detector.TOPOLOGY: theme.BLUE,
    Detector.PROBE: theme.GREEN,
    Detector.NEURONS: theme.ORANGE,
}
ABLATIONS = (Detector.TOPOLOGY, "mean lifetime", "entropy", "top-five share", "H1", "H0 and H1")
SPARSE_PROBES = (Detector.PROBE, Detector.NEURONS, FIVE_NEURONS)


def index_scores(results: Results) -> dict[str, Score]:
    return {score.detector: score for score in results.scores}


def get_headline_scores(results: Results, source: str | None = None) -> list[Score]:
    """Select the topology paper's Table 1 and the controls, for `source` if given."""
    scores = [
        score
        for score in results.scores
        if score.kind != "ablation" or score.detector in SPARSE_PROBES
    ]
    scores.sort(key=lambda score: list(KIND_STYLES).index(score.kind))
    return (
        [score.by_source[source] for score in scores if source in score.by_source]
        if source
        else scores
    )


def has_neuron_split(score: Score) -> bool:
    """Return whether `score` is on the neuron paper's test size, not on the study's test split."""
    return score.detector.endswith(NEURON_SPLIT_SUFFIX)


def count_test_questions(scores: Sequence[Score]) -> int:
    return max((score.n for score in scores if not has_neuron_split(score)), default=0)


def format_detector(score: Score) -> str:
    return score.detector + f" (n={score.n:,})" * has_neuron_split(score)


def build_score_row(score: Score, paper_scores: Mapping[str, float] | None = None) -> Row:
    measured = {
        "accuracy": score.accuracy,
        "low": score.interval[0],
        "high": score.interval[1],
        "macro_f1": score.macro_f1,
        "auroc": score.auroc,
        "auroc_equal_length": score.auroc_equal_length,
        "token_count_accuracy": score.length_accuracy,
        "suffix_flips": score.suffix_flips,
    }
    return {
        "task": score.task,
        "detector": score.detector,
        "n": score.n,
        "valid": score.valid,
        **(measured if score.valid else dict.fromkeys(measured)),
        **{f"{paper}_paper_7_8B": (paper_scores or {}).get(paper) for paper in PAPER_STYLES},
    }


def plot_accuracy(
    scores: Sequence[Score], sources: Sequence[str], title: str = "Test accuracy"
) -> Chart:
    """Plot accuracies, and the published scores if `sources` is a paper's benchmark."""
    test_count = count_test_questions(scores)

    def format_label(score: Score) -> str:
        if not score.valid:
            return f"{score.detector}: none of {score.n} valid"
        valid_note = f" ({score.valid} of {score.n} valid)" * (score.kind == "prompt")
        return f"{format_detector(score)}{valid_note}  <b>{score.accuracy:.1%}</b>"

    def build_marker_trace(name: str, values: Mapping[int, float], **marker: object) -> go.Scatter:
        return go.Scatter(
            x=list(values.values()),
            y=list(values),
            name=name,
            mode="markers",
            marker={"size": 11} | marker,
            hovertemplate="%{x:.1%}",
        )

    baselines = {
        i: score.length_accuracy
        for i, score in enumerate(scores)
        if score.length_accuracy is not None
    }
    tick = {"symbol": "line-ns", "size": 18, "line": {"color": theme.INK, "width": 2}}
    traces = [build_marker_trace("token count alone", baselines, **tick)]
    for kind, (name, colour) in KIND_STYLES.items():
        if scores_by_row := {
            i: score for i, score in enumerate(scores) if score.kind == kind and score.valid
        }:
            error_bars = build_error_bars(
                [(score.accuracy, score.interval) for score in scores_by_row.values()], colour
            )
            values = {i: score.accuracy for i, score in scores_by_row.items()}
            traces.append(build_marker_trace(name, values, color=colour).update(error_x=error_bars))
    paper_scores = list_paper_scores(sources, scores)
    for paper, (symbol, colour) in PAPER_STYLES.items():
        if values := {i: row[paper] for i, row in enumerate(paper_scores) if paper in row}:
            name = f"{paper} paper (7–8B models)"
            traces.append(
                build_marker_trace(name, values, color=colour, symbol=symbol, line={"width": 2})
            )
    majority_lines = [
        build_reference_line(x=score.accuracy)
        for score in scores
        if score.detector == MAJORITY_CLASS
    ]
    return Chart(
        title,
        f"{test_count:,} test questions, with 95% intervals. A detector shows more "
        "than length only if its whole interval lies right of the token count's tick."
        + " The dotted line is the majority class."
        * bool(majority_lines),
        build_figure(
            "accuracy",
            "detector",
            traces,
            xaxis_tickformat=".0%",
            yaxis=build_category_axis(list(map(format_label, scores))),
            shapes=majority_lines,
            height=max(130 + 28 * len(scores), 300),
        ),
        list(map(build_score_row, scores, paper_scores, strict=True)),
    )


def plot_ablations(results: Results, sources: Sequence[str]) -> Chart:
    """Plot Table 4 of the topology paper, with the H1 ablations."""
    scores = index_scores(results)
    chart = plot_accuracy([scores[name] for name in ABLATIONS], sources, "Descriptor ablations")
    return replace(chart, caption=f"In the paper's space. {chart.caption}")


def plot_sparse_probes(results: Results, sources: Sequence[str]) -> Chart:
    """Plot Figure 2 of the neuron paper."""
    scores = [index_scores(results)[name] for name in SPARSE_PROBES]
    return plot_accuracy(scores, sources, "Sparse and full linear probes")


def plot_equal_length_auroc(scores: Sequence[Score], source: str | None = None) -> Chart:
    scores = [score for score in scores if score.auroc is not None]
    series = {
        "all test questions": ([score.auroc for score in scores], theme.SKY),
        "only between questions of equal length": (
            [score.auroc_equal_length for score in scores],
            theme.VERMILION,
        ),
    }
    traces = [
        go.Bar(
            x=values,
            orientation="h",
            name=name,
            marker_color=colour,
            texttemplate="%{x:.2f}",
            textposition="outside",
            cliponaxis=False,
            hovertemplate="%{x:.3f}",
        )
        for name, (values, colour) in series.items()
    ]
    figure = build_figure(
        "AUROC (0.5 is chance)",
        "detector",
        traces,
        xaxis_range=[0, 1.08],
        yaxis=build_category_axis(list(map(format_detector, scores))),
        shapes=[build_reference_line(x=0.5)],
        height=130 + 44 * len(scores),
    )
    return Chart(
        "AUROC at equal length" + f", on {source}" * bool(source),
        "Between questions of equal length the token count is no help, so an AUROC above 0.5 "
        "comes from other features. "
        f"{count_test_questions(scores):,} test questions.",
        figure,
        list(map(build_score_row, scores)),
    )


def plot_confusion_matrix(score: Score, classes: Sequence[str]) -> Chart:
    counts = np.array(score.confusion)
    cells, rows = {}, []
    for (true_class, predicted_class), count in np.ndenumerate(counts):
        rate = Rate(int(count), int(counts[true_class].sum()))
        rows.append(
            {
                "true": classes[true_class],
                "predicted": classes[predicted_class],
                "questions": rate.count,
            }
        )
        if rate.n:
            label = f"{count}<br>{rate.value:.0%}" if len(classes) <= 4 else str(count)
            hover = escape_markup(
                f"{classes[true_class]} predicted as {classes[predicted_class]}: {rate}"
            )
            cells[true_class, predicted_class] = rate.value, label, hover
    return Chart(
        f"Confusion matrix: {score.detector}",
        f"Accuracy {format_interval(score.accuracy, score.interval)} on {score.valid:,} test "
        f"questions; token count alone {format_percent(score.length_accuracy)}.",
        build_heatmap(
            cells, "predicted class", classes, "true class", classes, "share of true class"
        ),
        rows,
    )


def get_selected_cell(score: Score, clicked_points: Sequence[PlotlySpec]) -> tuple[int, int]:
    """Return the (true, predicted) class of the clicked cell, or of the most frequent error."""
    if clicked_points:
        return int(clicked_points[0]["y"]), int(clicked_points[0]["x"])
    errors = np.array(score.confusion)
    np.fill_diagonal(errors, -1)
    return divmod(int(errors.argmax()), len(errors))


def find_cell_rows(results: Results, detector: str, true_class: int, predicted_class: int) -> Array:
    """Return the question indices of one cell of the test confusion matrix."""
    test = results.task.split.test
    return test[
        (results.task.labels[test] == true_class)
        & (results.predictions[detector] == predicted_class)
    ]


def plot_layer_accuracy(results: Results, detectors: Sequence[str]) -> Chart:
    """Plot Figure 5 of the topology paper, and the neuron paper's layer-wise linear probes."""
    scores, test_count = index_scores(results), len(results.task.split.test)
    traces, rows, sample_sizes = [], [], []
    for name in detectors:
        curve, colour = results.layer_curves[name], CURVE_COLOURS.get(name, theme.PURPLE)
        n = test_count if name == Detector.TOPOLOGY else min(test_count, MAX_LAYER_CURVE_QUESTIONS)
        layers = np.arange(1, len(curve) + 1)
        low, high = np.transpose([Rate(round(value * n), n).interval for value in curve])
        traces += build_interval_traces(layers, curve, low, high, f"{name}, one layer", colour)
        sample_sizes.append(f"{n:,}")
        rows += [
            {
                "detector": name,
                "at_layer": layer,
                "accuracy": value,
                "low": lower,
                "high": upper,
                "n": n,
            }
            for layer, value, lower, upper in zip(
                layers.tolist(), curve.tolist(), low, high, strict=True
            )
        ]
    references = {"token count alone": (scores[Detector.LENGTH], theme.INK, "dot")}
    if MAJORITY_CLASS in scores:  # format 1 had no such control
        references[MAJORITY_CLASS] = scores[MAJORITY_CLASS], theme.GREY, "dashdot"
    if Detector.TOPOLOGY in detectors:
        references["topology, all layers"] = (
            scores[Detector.TOPOLOGY],
            CURVE_COLOURS[Detector.TOPOLOGY],
            "dash",
        )
    for name, (score, colour, dash) in references.items():
        layer_range, line = (
            [1, len(results.layer_curves[Detector.TOPOLOGY])],
            {"color": colour, "dash": dash},
        )
        traces.append(
            go.Scatter(x=layer_range, y=[score.accuracy] * 2, name=name, mode="lines", line=line)
        )
        low, high = score.interval
        measurements = {"accuracy": score.accuracy, "low": low, "high": high, "n": score.n}
        rows.append({"detector": name, "at_layer": None, **measurements})
    neuron_note = " The neurons are the same indices at every layer." * (
        Detector.NEURONS in detectors
    )
    return Chart(
        "Accuracy by layer",
        f"A linear probe refitted at each layer, on {' or '.join(dict.fromkeys(sample_sizes))} "
        f"test questions, with 95% intervals.{neuron_note}",
        build_figure("layer", "accuracy", traces, yaxis_tickformat=".0%"),
        rows,
    )


def build_interval_traces(
    x: Array, y: Array, low: Array, high: Array, name: str, colour: str
) -> list[go.Scatter]:
    """Build a shaded confidence band and its curve. All arrays are [layer]."""
    band = go.Scatter(
        x=[*x, *x[::-1]],
        y=[*high, *low[::-1]],
        fill="toself",
        fillcolor=theme.apply_opacity(colour, 0.14),
        mode="none",
        hoverinfo="skip",
        legendgroup=name,
        showlegend=False,
    )
    style = {"mode": "lines", "line_color": colour, "hovertemplate": "%{x}: %{y:.1%}"}
    return [band, go.Scatter(x=x, y=y, name=name, legendgroup=name, **style)]


def collect_transfer_scores(study: Study, detector: str) -> dict[str, Score]:
    """Map the study's test split, then each transfer dataset, to the detector's binary score."""
    sources, contents = study.settings.sources, study.contents
    dataset_name = sources[0] if len(sources) == 1 else f"{study.name} (mixed)"
    scores_by_dataset = {dataset_name: index_scores(contents.results["binary"])[detector]}
    for name, scores in contents.transfers.items():
        scores_by_dataset.setdefault(
            name, next(score for score in scores if score.detector == detector)
        )
    return scores_by_dataset


def plot_transfer(studies: Sequence[Study], detector: str) -> Chart:
    """Plot the accuracy of each study's detector on each dataset that it was evaluated on."""
    cells, rows, columns = {}, [], list[str]()
    for row, study in enumerate(studies):
        for source, score in collect_transfer_scores(study, detector).items():
            name = source.partition(":")[0]  # a sample of a dataset shares its column
            columns += [name] * (name not in columns)
            low, high = score.interval
            label = f"<b>{score.accuracy:.0%}</b> ({100 * low:.0f}–{100 * high:.0f})"
            label += f"<br>length {score.length_accuracy or 0:.0%}<br>n={score.n:,}"
            cells[row, columns.index(name)] = score.accuracy, label, label
            rows.append({"fitted": study.name, "tested_on": source} | build_score_row(score))
    names = [study.name for study in studies]
    return Chart(
        f"Across datasets: {detector}",
        "Accuracy at telling ill-posed from clear, with its 95% interval. “Length” is the same "
        "study's token-count detector on the same questions. Blank cells were not measured.",
        build_heatmap(cells, "tested on", columns, "study", names, "accuracy"),
        rows,
    )
