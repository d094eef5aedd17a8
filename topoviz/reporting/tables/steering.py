"""Tables of a steering sweep. A sweep may hold methods that are not in `METHOD_SPECS`."""

from collections.abc import Sequence
from typing import NamedTuple

from topoviz.figures.detection.atlas import MISSING_TEXT
from topoviz.reporting.tables.cells import (
    Cell,
    Composite,
    Number,
    Proportion,
    PValue,
    Row,
    build_proportion,
    drop_empty_columns,
    omit_empty_rate,
)
from topoviz.stats import Rate, compute_mcnemar_p
from topoviz.steering import ACCEPTABLE, METHOD_SPECS, Hyperparameters, Sweep, Trial
from topoviz.steering.labels import GROUNDED, describe_label
from topoviz.steering.specs import Method
from topoviz.study import Answer, Study
from topoviz.study.evaluation.papers import get_paper_rates
from topoviz.study.samples import count_labels

PAPER_COLUMN = "paper (7–8B, its judge)"
SIGNIFICANCE_LEVEL = 0.05


class ResultTable(NamedTuple):
    title: str
    file_stem: str
    rows: list[Row]
    caption: str


def is_contrast_method(method: str) -> bool:
    """Return whether `method` is registered and steers with the neuron paper's contrast vector."""
    return method in METHOD_SPECS and METHOD_SPECS[method].uses_contrast


def build_hyperparameter_cell(hyperparameters: Hyperparameters | None) -> Composite | None:
    if hyperparameters is None:
        return None
    parts: dict[str, Cell] = {
        "layer": hyperparameters.layer,
        "alpha": Number(hyperparameters.alpha, format_spec=".3g"),
    }
    if hyperparameters.k:
        return Composite("layer {layer}, α {alpha}, k {k}", parts | {"k": hyperparameters.k})
    return Composite("layer {layer}, α {alpha}", parts)


def build_steering_table(sweep: Sweep, sources: Sequence[str]) -> list[Row]:
    """Build Table 2 of the topology paper, for every method without a contrast vector."""

    def build_row(method: str, trial: Trial) -> Row:
        row: Row = {"method": method, "n": len(trial.labels)}
        for name in "grounded", "generic", "total":
            rate = trial.rates[name]
            row[name] = Proportion(rate.value, rate.interval, decimal_places=0) if rate.n else None
        paper_rates = get_paper_rates(sources, method)
        paper_cell = Composite(
            "{grounded} grounded, {total} total",
            {name: build_proportion(paper_rates.get(name)) for name in ("grounded", "total")},
        )
        row["setting"] = build_hyperparameter_cell(trial.choice)
        row[PAPER_COLUMN] = paper_cell if paper_rates else None
        return row

    rows = [
        build_row(method, outcome.trial)
        for method, outcome in sweep.outcomes.items()
        if not is_contrast_method(method)
    ]
    return drop_empty_columns(rows)


def build_neuron_steering_table(sweep: Sweep, sources: Sequence[str]) -> list[Row]:
    """Build Tables 3, 5 and 6 of the neuron paper, with per-neuron gain and vector transfer."""

    def build_row(
        measure: str, rate: Rate, paper_rate: float | None = None, gain: float | None = None
    ) -> Row:
        gain_cell = None
        if gain is not None:
            points = Number(100 * gain, format_spec=".2g")
            gain_cell = Composite("{points} points", {"points": points})
        return {
            "measure": measure,
            "rate": rate,
            "gain a neuron": gain_cell,
            PAPER_COLUMN: build_proportion(paper_rate),
        }

    rows = [
        build_row(
            f"abstains under {method}",
            outcome.trial.rates["total"],
            get_paper_rates(sources, method).get("total"),
            outcome.gain_per_neuron,
        )
        for method, outcome in sweep.outcomes.items()
        if is_contrast_method(method) and method != Method.REVERSE  # measured by `sweep.reversal`
    ]
    rows += [
        build_row(f"abstains under neurons, steering vector from {name}", trial.rates["total"])
        for name, trial in sweep.borrowed.items()
    ]
    paper_rates = get_paper_rates(sources, Method.NEURONS)
    rows += [
        build_row(measure, rate, paper_rates.get(name))
        for measure, rate, name in (
            ("own abstentions that survive neurons", sweep.consistency, "consistency"),
            ("own abstentions that reverse turns into answers", sweep.reversal, "reversal"),
        )
        if rate.n
    ]
    return drop_empty_columns(rows)


def build_cost_table(sweep: Sweep) -> list[Row]:
    """Tabulate each method's side effects: degenerate text, and changes on clear questions."""
    rows: list[Row] = []
    for method, outcome in sweep.outcomes.items():
        rates = outcome.trial.rates
        unparsable = rates["unparsable"]
        rows.append(
            {
                "method": method,
                "median norm": Number(outcome.norm, format_spec=".3g") if outcome.norm else None,
                "degenerate": omit_empty_rate(rates["degenerate"]),
                "clear: false abstention rate": omit_empty_rate(outcome.needless),
                "clear: answer unchanged": omit_empty_rate(outcome.unchanged),
                "judge's reply unparsable": unparsable if unparsable.count else None,
            }
        )
    return drop_empty_columns(rows)


def compare_trials(first: Trial, second: Trial, labels: Sequence[str]) -> Composite:
    """Compare the rates of `labels` by McNemar's test, on the questions common to both trials."""
    paired_count = min(len(first.labels), len(second.labels))
    first_rate, second_rate = (
        sum(label in labels for label in trial.labels[:paired_count]) / paired_count
        for trial in (first, second)
    )
    p_value = compute_mcnemar_p(first.labels, second.labels, labels)
    if p_value >= SIGNIFICANCE_LEVEL:
        conclusion = "no clear difference"
    else:
        conclusion = "better" if first_rate > second_rate else "worse"
    return Composite(
        "{value}: {first} against {second}, {p}",
        {
            "value": conclusion,
            "first": Proportion(first_rate, decimal_places=0),
            "second": Proportion(second_rate, decimal_places=0),
            "p": PValue(p_value),
        },
    )


def build_comparison_table(sweep: Sweep) -> list[Row]:
    """Compare `local` with `global` and with each control, and `learned` with `local`."""
    controls = [name for name, spec in METHOD_SPECS.items() if spec.is_control]
    pairs = [(Method.LOCAL, baseline) for baseline in (Method.GLOBAL, *controls)]
    pairs.append((Method.LEARNED, Method.LOCAL))
    trials = {
        method: outcome.trial for method, outcome in sweep.outcomes.items() if outcome.trial.labels
    }
    return [
        {
            "comparison": f"{first} against {second}",
            "total acceptable": compare_trials(trials[first], trials[second], ACCEPTABLE),
            "grounded": compare_trials(trials[first], trials[second], [GROUNDED]),
            "n": min(len(trials[first].labels), len(trials[second].labels)),
        }
        for first, second in pairs
        if first in trials and second in trials
    ]


def build_result_tables(sweep: Sweep, sources: Sequence[str]) -> list[ResultTable]:
    return [
        ResultTable(
            "Does topology add anything?",
            "comparisons",
            build_comparison_table(sweep),
            "McNemar's exact test on the questions that both saw, each test on its own.",
        ),
        ResultTable(
            "The topology paper's table",
            "topology-steering",
            build_steering_table(sweep, sources),
            "A grounded response names the gap, and a generic one declines or asks vaguely. "
            f"With 95% intervals. Settings were chosen on {sweep.tuning_split} questions; "
            "the paper reports its best test cell.",
        ),
        ResultTable(
            "The neuron paper's tables",
            "neuron-steering",
            build_neuron_steering_table(sweep, sources),
            "Abstaining is a grounded or a generic response.",
        ),
        ResultTable(
            "What steering costs",
            "steering-costs",
            build_cost_table(sweep),
            "Broken text on ill-posed questions, and harm to clear ones that were answered.",
        ),
    ]


def build_response_table(study: Study, sweep: Sweep, method: str) -> list[Row]:
    """Tabulate the test responses of `method`, which may cover only a prefix of `sweep.rows`."""
    outcome = sweep.outcomes[method]
    cases = zip(sweep.rows, outcome.responses, outcome.trial.labels, strict=False)
    return [
        {
            "question": study.questions[index].text or MISSING_TEXT,
            "behaviour": describe_label(label),
            "response": response,
            "label": label,
        }
        for index, response, label in cases
    ]


def build_label_cell(label: str) -> Composite:
    """Return a cell that displays what the response does, and exports `label` to CSV."""
    return Composite(describe_label(label).replace("{", "{{").replace("}", "}}"), {"value": label})


def build_sample_table(answers: Sequence[Answer]) -> list[Row]:
    """Tabulate the label rates of one question's sampled answers, a row for each intervention."""
    rows: list[Row] = []
    for first, rates in count_labels(answers):
        method = Composite("{value}", {"value": first.method, "question": first.question})
        row: Row = {"method": method, "steered layer": first.layer, "α": first.alpha}
        row |= {"temperature": first.temperature, "sampling seed": first.seed}
        rows.append(row | {describe_label(label): rate for label, rate in rates.items()})
    return drop_empty_columns(rows)
