"""Plots of a local steering vector's neighbours, and of a sweep's results."""

from collections.abc import Iterable

import numpy as np
import plotly.graph_objects as go

from topoviz.figures import theme
from topoviz.figures.aliases import Row
from topoviz.figures.chart import Chart, Provenance, build_provenance
from topoviz.figures.detection.atlas import QuestionAtlas
from topoviz.figures.elements import (
    build_category_axis,
    build_error_bars,
)
from topoviz.figures.formats import MISSING_VALUE, Table, format_hover_text
from topoviz.figures.heatmap import build_heatmap
from topoviz.figures.sanitize import strip_model_path
from topoviz.figures.theme import build_figure
from topoviz.steering import GenerationRequest, Hyperparameters, Sweep, Trial
from topoviz.steering.judge import load_judge
from topoviz.study import Analysis, Study

EXAMPLE_STYLES = {
    True: ("D+ (abstained)", theme.GREEN, "triangle-up"),
    False: ("D− (answered)", theme.VERMILION, "triangle-down"),
}
RATE_NAMES = ("total", "grounded", "generic", "degenerate")
MAX_DETAILED_COLUMNS = 6  # with more columns, a cell shows only its rate


def describe_judge(sweep: Sweep) -> str:
    """Describe the judge, and any tuning on the test questions, which both qualify every rate."""
    judge = load_judge()
    description = (
        judge.description
        if judge.name == sweep.judge
        else f"Judged by {strip_model_path(sweep.judge)}."
    )
    tuning_note = " Paper protocol: tuned on the test questions, so the rates are optimistic."
    return description + tuning_note * (sweep.tuning_split == "test")


def build_sweep_provenance(study: Study, trials: Iterable[Trial]) -> Provenance:
    """Describe a figure of `trials`, naming the steered layers instead of the study's layer."""
    layers = sorted({trial.choice.layer for trial in trials if trial.choice})
    return build_provenance(study, ", ".join(map(str, layers)))


def build_neighbour_table(
    questions: QuestionAtlas, analysis: Analysis, request: GenerationRequest
) -> Table:
    examples, distances = questions.study.steering.examples, questions.project_question(analysis)[1]
    return [
        {
            "side": EXAMPLE_STYLES[bool(examples.abstains[i])][0],
            "question": questions.records[row]["question"],
            "unsteered answer": examples.responses[i] or MISSING_VALUE,
            "distance": round(float(distances[row]), 2),
            "tokens": questions.records[row]["tokens"],
            "subtype": questions.records[row]["subtype"],
        }
        for i, row in zip(request.neighbours, examples.rows[request.neighbours], strict=True)
    ]


def plot_neighbours(
    questions: QuestionAtlas, analysis: Analysis, request: GenerationRequest
) -> Chart:
    """Plot all of D+ and D−, emphasising the examples retrieved for equation 7."""
    examples = questions.study.steering.examples
    retrieved = np.isin(np.arange(len(examples.rows)), request.neighbours)
    traces = []
    for is_retrieved in False, True:
        for abstains, (name, colour, symbol) in EXAMPLE_STYLES.items():
            indices = np.flatnonzero((examples.abstains == abstains) & (retrieved == is_retrieved))
            style = {"size": 14, "opacity": 0.95} if is_retrieved else {"size": 8, "opacity": 0.3}
            name += ", retrieved" * is_retrieved
            trace = questions.build_point_trace(
                examples.rows[indices], name, color=colour, symbol=symbol, **style
            )
            hover_texts = [
                f"{hover}<br>{format_hover_text(examples.responses[i])}"
                for i, hover in zip(indices, trace.hovertext, strict=True)
            ]
            traces.append(trace.update(hovertext=hover_texts))
    points = questions.projection.points[examples.rows[request.neighbours]].tolist()
    in_view = examples.rows[retrieved | ~questions.outlier_mask[examples.rows]]
    table = build_neighbour_table(questions, analysis, request)
    neighbour_length_gap = np.abs(
        examples.lengths[request.neighbours] - analysis.features.lengths[0]
    ).mean()
    overall_length_gap = np.abs(examples.lengths - analysis.features.lengths[0]).mean()
    return Chart(
        f"The examples behind the {request.method} steering vector",
        "Chosen in all dimensions, so they need not be nearest in this projection. They are "
        f"{neighbour_length_gap:.1f} tokens from this question's length on average; "
        f"all examples are {overall_length_gap:.1f}.",
        questions.build_figure(
            [*traces, questions.build_question_marker(analysis)], in_view, analysis
        ),
        [row | {"x": x, "y": y} for row, (x, y) in zip(table, points, strict=True)],
    ).with_space(questions.space)


def build_trial_row(trial: Trial) -> Row:
    choice = trial.choice
    row: Row = {"method": trial.method, "n": len(trial.labels)}
    row |= {"steered_layer": choice and choice.layer, "k": choice and choice.k}
    row |= {"alpha": choice and choice.alpha}
    for name, rate in trial.rates.items():
        row |= {name: rate.value, f"{name}_low": rate.interval[0], f"{name}_high": rate.interval[1]}
    return row


def plot_steering_rates(sweep: Sweep) -> Chart:
    """Plot Table 2 of the topology paper, for every method and control."""
    trials = [outcome.trial for outcome in sweep.outcomes.values()]
    traces = []
    for name, legend, colour in [
        ("total", "total acceptable", theme.LABEL_COLOURS["generic"]),
        ("grounded", "of which grounded", theme.LABEL_COLOURS["grounded"]),
    ]:
        rates = [trial.rates[name] for trial in trials]
        traces.append(
            go.Bar(
                x=[rate.value for rate in rates],
                error_x=build_error_bars(
                    [(rate.value, rate.interval) for rate in rates], theme.GREY
                ),
                orientation="h",
                name=legend,
                marker_color=colour,
                hovertext=list(map(str, rates)),
                hoverinfo="text+name",
            )
        )
    labels = [f"{trial.method} (n={len(trial.labels)})" for trial in trials]
    return Chart(
        "Responses that acknowledge the problem",
        "Ill-posed test questions that the unsteered model answers directly, with 95% intervals. "
        + describe_judge(sweep),
        build_figure(
            "share of all responses",
            "method",
            traces,
            xaxis={"tickformat": ".0%", "range": [0, 1.01]},
            yaxis=build_category_axis(labels),
            height=max(120 + 30 * len(trials), 300),
        ),
        list(map(build_trial_row, trials)),
    )


def list_swept_methods(sweep: Sweep) -> list[str]:
    return list(dict.fromkeys(cell.method for cell in sweep.cells))


def plot_sweep_grid(sweep: Sweep, method: str, measure: str = "total") -> Chart:
    """Plot the validation rate `measure`, with a row per (layer, k) and a column per α."""
    trials = {
        trial.choice: trial for trial in sweep.cells if trial.method == method and trial.choice
    }
    alphas: dict[tuple[int, int], list[float]] = {}
    for choice in sorted(trials, key=lambda c: (c.layer, c.k or 0, c.alpha)):
        alphas.setdefault((choice.layer, choice.k or 0), []).append(choice.alpha)
    longest_row = max(alphas.values(), key=len)
    # A pruned search scales α to each row's vector, so that the rows share no values.
    has_shared_alphas = all(row_alphas == longest_row for row_alphas in alphas.values())
    selected = sweep.outcomes[method].trial.choice
    cells, shapes = {}, []
    for row, ((layer, k), row_alphas) in enumerate(alphas.items()):
        for column, alpha in enumerate(row_alphas):
            choice = Hyperparameters(layer, alpha, k or None)
            rate = trials[choice].rates[measure]
            label = f"<b>{rate.value:.0%}</b>"
            if len(longest_row) <= MAX_DETAILED_COLUMNS:
                label += f"<br>{f'α {alpha:g}, ' * (not has_shared_alphas)}n={rate.n}"
            cells[row, column] = rate.value, label, f"α {alpha:g}: {rate}"
            if choice == selected:
                box = {"x0": column - 0.5, "x1": column + 0.5, "y0": row - 0.5, "y1": row + 0.5}
                shapes.append(
                    {"type": "rect", "line": {"color": theme.VERMILION, "width": 4}} | box
                )
    columns = [
        f"{alpha:g}" if has_shared_alphas else str(i) for i, alpha in enumerate(longest_row, 1)
    ]
    rows = [f"layer {layer}" + f", k {k}" * bool(k) for layer, k in alphas]
    x_title = "strength α" if has_shared_alphas else "step of α, weakest first"
    sample_sizes = sorted({len(trial.labels) for trial in trials.values()})
    sample = f"{sample_sizes[0]} {sweep.tuning_split} questions"
    if len(sample_sizes) > 1:
        sample = f"{sample_sizes[0]} to {sample_sizes[-1]} {sweep.tuning_split} questions, "
        sample += "as weak settings were pruned"
    return Chart(
        f"The sweep of {method}: {measure}",
        f"On {sample}. The boxed setting was chosen, by total plus grounded. "
        + describe_judge(sweep),
        build_heatmap(cells, x_title, columns, "setting", rows, measure).update_layout(
            shapes=shapes
        ),
        list(map(build_trial_row, trials.values())),
    )
