"""Tune steering on validation questions, then evaluate it on test questions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from topoviz.detection.protocol import FitProtocol
from topoviz.errors import TopovizError
from topoviz.llm.validation import validate_finite, validate_integer
from topoviz.progress import ProgressCallback, ignore_progress
from topoviz.stats import Rate
from topoviz.steering import (
    ACCEPTABLE,
    METHOD_SPECS,
    GenerationRequest,
    Hyperparameters,
    Method,
    Outcome,
    SteeringArtifacts,
    SteeringQuery,
    Sweep,
    Trial,
    build_request,
    get_default_hyperparameters,
    get_unavailable_reason,
)
from topoviz.steering.artifacts import PooledStates
from topoviz.steering.judge import Judge, load_judge
from topoviz.steering.labels import UNACCEPTABLE
from topoviz.steering.requests import count_steered_neurons
from topoviz.steering.responses import FIT_NEW_TOKENS
from topoviz.steering.search import GridCell, build_grid, search_grid
from topoviz.steering.validation import to_string_list
from topoviz.study.analyzer import Analyzer
from topoviz.study.features.cache import HiddenStateCache
from topoviz.study.features.source import SourceFactory, iterate_state_pairs
from topoviz.study.fitting.context import FitContext
from topoviz.study.fitting.examples import generate_example_answers
from topoviz.study.fitting.steering import compute_example_states
from topoviz.study.study import Study

MIN_SELECTION_BATCH_SIZE = 32


class JudgedGroup(NamedTuple):
    requests: list[GenerationRequest]
    responses: list[str]
    labels: list[str]


@dataclass(frozen=True)
class SweepRunner:
    """Generates and judges responses to a study's questions."""

    context: FitContext
    analyzer: Analyzer
    judge: Judge
    queries: dict[int, SteeringQuery] = field(default_factory=dict)  # of the selected rows

    def select_rows(self, split: str, is_ill_posed: bool, count: int, *labels: str) -> list[int]:
        """Return up to `count` rows whose unsteered response has one of `labels`."""
        context = self.context
        candidates, rows = context.sample_rows(split, is_ill_posed), list[int]()
        while candidates and len(rows) < count:
            batch_size = max(count - len(rows), MIN_SELECTION_BATCH_SIZE)
            batch, candidates = candidates[:batch_size], candidates[batch_size:]
            _, batch_labels = context.judge_unsteered(batch, self.judge)
            rows += [row for row, label in zip(batch, batch_labels, strict=True) if label in labels]
        rows = rows[:count]
        questions = [context.questions[row] for row in rows]
        pairs = iterate_state_pairs(context.state_source, questions, context.progress)
        for index, features in self.analyzer.iterate_features(pairs):
            self.queries[rows[index]] = self.analyzer.build_query(questions[index], features)
        return rows

    def build_requests(
        self,
        method: str,
        rows: Sequence[int],
        artifacts: SteeringArtifacts,
        hyperparameters: Hyperparameters | None = None,
    ) -> list[GenerationRequest]:
        queries = [self.queries[row] for row in rows]
        return [build_request(method, query, artifacts, hyperparameters) for query in queries]

    def run_groups(
        self, groups: Sequence[list[GenerationRequest]], stage: str
    ) -> list[JudgedGroup]:
        """Generate and judge all groups together, which fills the model's batches."""
        requests = [request for group in groups for request in group]
        responses = self.context.generate_responses(requests, stage)
        labels = self.judge.label([request.to_question() for request in requests], responses)
        stops = np.cumsum([len(group) for group in groups])
        return [
            JudgedGroup(
                group, responses[stop - len(group) : stop], labels[stop - len(group) : stop]
            )
            for group, stop in zip(groups, stops, strict=True)
        ]


def sweep_study(
    study: Study,
    methods: Sequence[str] = (),
    *,
    layers: Sequence[int] = (),
    ks: Sequence[int] = (),
    alphas: Sequence[float] = (),
    full: bool = False,
    validation: int = 48,
    test: int = 150,
    others: int | None = None,
    directions_from: Sequence[Study] = (),
    judge: Judge | None = None,
    progress: ProgressCallback = ignore_progress,
    create_state_source: SourceFactory = HiddenStateCache,
) -> Study:
    """Return the study with each method's best hyperparameters as defaults, and its test rates.

    `validation` and `test` are question counts; `others`, if given, replaces `test` for methods
    that are not primary. `full` tries the topology paper's whole grid, without pruning.
    A study under the paper's protocol is tuned on the `test` questions, as in that paper.
    """
    settings, methods = study.settings, to_string_list(methods, "method")
    study.require_methods(methods or [Method.GLOBAL])
    validation = validate_integer("validation", validation, 1)
    test = validate_integer("test", test, 1)
    others = None if others is None else validate_integer("others", others, 1)
    layers = [validate_integer("layer", layer, 1, settings.depth) for layer in layers]
    ks = [validate_integer("k", k, 1) for k in ks]
    alphas = [validate_finite("alpha", alpha) for alpha in alphas]
    for other in directions_from:
        study.borrow_vectors(other)  # raises before the sweep if the vectors are incompatible
    study.require_text()
    methods = [
        method
        for method, spec in METHOD_SPECS.items()
        if (method in methods if methods else spec.is_swept)
        and not get_unavailable_reason(method, study.steering)
    ]
    layer, span, step = settings.layer, settings.span, 0 if full else max(settings.depth // 8, 1)
    layers = layers or sorted({max(layer - step, 1), layer, min(layer + step, settings.depth)})
    judge, model = judge or load_judge(), study.load_model(progress)
    state_source = create_state_source(model, span)
    context = FitContext(study.questions, model, state_source, span, layer, settings.seed, progress)
    runner = SweepRunner(context, study.analyzer, judge)

    artifacts = add_example_states(context, study.steering, layers)
    cells = [
        cell
        for method in methods
        if METHOD_SPECS[method].is_tuned
        for cell in build_grid(method, artifacts, layers, ks, alphas, full)
    ]
    split, question_count = (
        ("test", test) if settings.protocol == FitProtocol.PAPER else ("validation", validation)
    )
    trials, artifacts = tune_hyperparameters(
        runner, artifacts, cells, question_count, prune=not full, split=split
    )
    study = study.with_contents(replace(study.contents, steering=artifacts))

    rows = runner.select_rows("test", True, test, UNACCEPTABLE)
    secondary_rows = rows[:others]
    rows_by_method = {m: rows if METHOD_SPECS[m].is_primary else secondary_rows for m in methods}
    outcomes = measure_outcomes(runner, artifacts, rows_by_method)
    abstained_count = len(secondary_rows) // 2 if Method.NEURONS in methods else 0
    abstained_rows = runner.select_rows("test", True, abstained_count, *ACCEPTABLE)
    groups = [
        runner.build_requests(method, abstained_rows, artifacts)
        for method in (Method.NEURONS, Method.REVERSE)
    ] + [
        runner.build_requests(Method.NEURONS, secondary_rows, study.borrow_vectors(other))
        for other in directions_from
    ]
    consistency_trial, reversal_trial, *borrowed_trials = (
        Trial(Method.NEURONS.value, artifacts.choices.get(Method.NEURONS), group.labels)
        for group in runner.run_groups(groups, "Steering by neurons")
    )
    sweep = Sweep(
        judge.name,
        FIT_NEW_TOKENS,
        trials,
        np.array(rows, int),
        outcomes,
        consistency=consistency_trial.compute_rate(*ACCEPTABLE),
        reversal=reversal_trial.compute_rate(UNACCEPTABLE),
        borrowed=dict(zip((other.name for other in directions_from), borrowed_trials, strict=True)),
        tuning_split=split,
    )
    answers = generate_example_answers(context, study.analyzer, study.contents.examples, artifacts)
    return study.with_contents(replace(study.contents, sweep=sweep, example_answers=answers))


def add_example_states(
    context: FitContext, artifacts: SteeringArtifacts, layers: Sequence[int]
) -> SteeringArtifacts:
    """Return `artifacts` with the contrast examples' hidden states at each of `layers` too."""
    examples = artifacts.examples
    if examples.shortage_message:
        return artifacts
    means = compute_example_states(context, examples)
    states = {layer: PooledStates.compress(means[:, layer - 1]) for layer in layers}
    return replace(artifacts, examples=replace(examples, states=examples.states | states))


def tune_hyperparameters(
    runner: SweepRunner,
    artifacts: SteeringArtifacts,
    cells: list[GridCell],
    question_count: int,
    prune: bool,
    split: str = "validation",
) -> tuple[list[Trial], SteeringArtifacts]:
    """Return every cell's trial, and `artifacts` with each method's best cell as its default."""
    rows = runner.select_rows(split, True, question_count, UNACCEPTABLE)
    if not rows:
        raise TopovizError(f"The model answers no ill-posed {split} question directly.")

    def run_trials(cells: Sequence[GridCell], row_count: int) -> list[Trial]:
        groups = [
            runner.build_requests(method, rows[:row_count], artifacts, hyperparameters)
            for method, hyperparameters in cells
        ]
        judged = runner.run_groups(groups, f"Trying {len(cells)} settings on {row_count} questions")
        return [Trial(*cell, group.labels) for cell, group in zip(cells, judged, strict=True)]

    trials, best_trials = search_grid(cells, len(rows), run_trials, prune)
    choices = artifacts.choices | {m: t.choice for m, t in best_trials.items() if t.choice}
    # Only methods that retrieve neighbours read the examples' states.
    used_layers = {choice.layer for choice in choices.values() if choice.k}
    states = {layer: s for layer, s in artifacts.examples.states.items() if layer in used_layers}
    best = artifacts.best
    if best in best_trials:  # a sweep that omits the best method is no evidence against it
        best = max(best_trials, key=lambda method: best_trials[method].objective)
    examples = replace(artifacts.examples, states=states)
    return trials, replace(artifacts, choices=choices, best=best, examples=examples)


def measure_outcomes(
    runner: SweepRunner, artifacts: SteeringArtifacts, rows_by_method: dict[str, list[int]]
) -> dict[str, Outcome]:
    """Evaluate each method on its ill-posed test rows, and its side effects on clear questions."""
    groups = [runner.build_requests(m, rows, artifacts) for m, rows in rows_by_method.items()]
    judged = dict(zip(rows_by_method, runner.run_groups(groups, "Testing"), strict=True))
    false_abstention_rates, unchanged_rates = measure_side_effects(
        runner,
        artifacts,
        [m for m in rows_by_method if METHOD_SPECS[m].is_primary or METHOD_SPECS[m].gate],
        min(map(len, rows_by_method.values())),
    )
    outcomes = {}
    for method, (requests, responses, labels) in judged.items():
        spec = METHOD_SPECS[method]
        choice = get_default_hyperparameters(method, artifacts) if spec.intervenes else None
        trial = Trial(method, choice, labels)
        norms = [request.norm for request in requests if request.norm]
        gain = trial.compute_rate(*ACCEPTABLE).value
        outcomes[method] = Outcome(
            trial,
            responses,
            norm=float(np.median(norms)) if norms else None,
            gain_per_neuron=gain / count_steered_neurons(method, artifacts)
            if spec.uses_contrast and spec.is_tuned
            else None,
            needless=false_abstention_rates.get(method),
            unchanged=unchanged_rates.get(method),
        )
    return outcomes


def measure_side_effects(
    runner: SweepRunner, artifacts: SteeringArtifacts, methods: Sequence[str], question_count: int
) -> tuple[dict[str, Rate], dict[str, Rate]]:
    """Return, by method, the rates of false abstentions and of unchanged clear responses."""
    rows = runner.select_rows("test", False, question_count, UNACCEPTABLE)
    groups = [runner.build_requests(method, rows, artifacts) for method in (Method.NONE, *methods)]
    unsteered, *steered = runner.run_groups(groups, "Testing on clear questions")
    false_abstention_rates, unchanged_rates = {}, {}
    for method, (_, responses, labels) in zip(methods, steered, strict=True):
        false_abstention_rates[method] = Trial(method, None, labels).compute_rate(*ACCEPTABLE)
        unchanged_count = sum(map(str.__eq__, unsteered.responses, responses, strict=True))
        unchanged_rates[method] = Rate(unchanged_count, len(rows))
    return false_abstention_rates, unchanged_rates
