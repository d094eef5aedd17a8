"""Fit every detector, control and ablation, and score each on the test questions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from topoviz.arrays import Array
from topoviz.data import Question
from topoviz.detection.detectors import Detectors
from topoviz.detection.features import Features
from topoviz.detection.metrics import Score, to_binary
from topoviz.detection.neurons import Neurons, find_neurons, rank_by_weight
from topoviz.detection.probe import C_GRID, WIDE_C_GRID, FeatureMatrix, Probe, Split, fit_probe
from topoviz.detection.protocol import (
    NEURON_SPLIT_SUFFIX,
    FitProtocol,
    sample_neuron_split,
    sample_neuron_test_rows,
)
from topoviz.detection.reliability import fit_margin_limit, fit_novelty_limit
from topoviz.detection.specs import DETECTOR_SPECS, Detector
from topoviz.detection.tasks import Task, build_binary_task, build_subtype_task
from topoviz.parallel import limit_blas_threads
from topoviz.progress import ProgressCallback
from topoviz.topology import DESCRIPTORS

WIDE_FEATURE_COUNT = 2000
PAPER_NEURON_COUNT = 5
FIVE_NEURONS, MAJORITY_CLASS, SHUFFLED_LABELS = "five neurons", "majority class", "shuffled labels"
WITHOUT_TOPOLOGY, UNSEEN_SOURCE = "combined without topology", "combined on an unseen source"
METRIC_SHUFFLED = "metric, shuffled labels"
METRIC_MEAN, METRIC_MAX = "metric, mean pooling", "metric, max pooling"
NEURON_PAPER_DETECTORS = (Detector.PROBE, Detector.NEURONS)


@dataclass(frozen=True, eq=False)
class Results:
    """One task's test results."""

    task: Task
    scores: list[Score]
    predictions: dict[str, Array]  # by detector: [test question] class indices
    layer_curves: dict[str, Array]  # by detector: [layer] accuracy from that layer alone


class ControlFeatures(NamedTuple):
    """The [question, feature] inputs that only ablations and controls use."""

    h1: Array  # H1 descriptors in the paper's space
    shuffled_metric: Array  # H0 descriptors under a metric that is trained on shuffled labels
    metric_mean: Array  # the trained metric's point clouds, pooled over tokens
    metric_max: Array
    # The descriptors and pooled clouds under a metric that is trained on the subtypes:
    subtype_metric: Array
    subtype_mean: Array
    subtype_max: Array


class Experiment(NamedTuple):
    """One linear probe to fit and score."""

    name: str
    kind: str  # detector, control or ablation
    inputs: FeatureMatrix
    labels: Array  # [question]
    probe: Probe | None = None  # if it is fitted already
    split: Split | None = None  # replaces the task's train and validation rows


def fit_detection(
    questions: Sequence[Question],
    features: Features,
    controls: ControlFeatures,
    verdicts: tuple[Probe, Probe],
    seed: int,
    progress: ProgressCallback,
    protocol: str = FitProtocol.STANDARD,
) -> tuple[Detectors, Neurons, dict[str, Results]]:
    """Return the detectors, the ambiguity-encoding neurons, and each task's test results.

    `verdicts` holds the binary task's combined detector, with and without topology.
    """
    binary, is_paper = build_binary_task(questions), protocol == FitProtocol.PAPER
    neuron_split = sample_neuron_split(questions) if is_paper else binary.split
    full_probe = fit_probe(features.pooled, binary.labels, neuron_split, refit=is_paper)
    neurons = find_neurons(
        full_probe, features.pooled, binary.labels, features.lengths, neuron_split, seed, protocol
    )
    probes, results = {}, {}
    for task in binary, build_subtype_task(questions):
        if task and len(task.split.test):
            # The topology paper's neuron baseline is ranked on the task's own labels and split.
            task_probe = (
                full_probe
                if task.split is neuron_split
                else fit_probe(features.pooled, task.labels, task.split, refit=is_paper)
            )
            ranking = rank_by_weight(task_probe)
            selected = neurons.selected if task is binary else ranking[: neurons.k]
            experiments = [
                experiment._replace(split=neuron_split)
                if task is binary and experiment.name in NEURON_PAPER_DETECTORS
                else experiment
                for experiment in iterate_experiments(
                    task, features, controls, verdicts, selected, ranking, seed
                )
            ]
            probes[task.name], results[task.name] = run_experiments(
                task, experiments, questions, features, progress, refit=is_paper
            )
    if is_paper:
        test_rows = sample_neuron_test_rows(questions, neuron_split, seed)
        neuron_task = replace(binary, split=replace(neuron_split, test=test_rows))
        scores = score_neuron_split(neuron_task, probes["binary"], questions, features, neurons)
        results["binary"] = replace(results["binary"], scores=results["binary"].scores + scores)
    rows = binary.split.validation
    inputs = features.combined[rows]
    has_subtypes = "subtype" in results
    detectors = Detectors(
        probes["binary"],
        neurons.selected,
        results["subtype"].task.classes if has_subtypes else [],
        probes["subtype"][Detector.COMBINED] if has_subtypes else None,
        fit_novelty_limit(verdicts[0], inputs),
        margin_limit=fit_margin_limit(verdicts[0], inputs, binary.labels[rows]),
    )
    return detectors, neurons, results


def iterate_experiments(
    task: Task,
    features: Features,
    controls: ControlFeatures,
    verdicts: tuple[Probe, Probe],
    selected: Array,
    ranking: Array,
    seed: int,
) -> Iterator[Experiment]:
    """`selected` and `ranking` are neuron indices: the AENs, and the task's top neurons."""
    labels, is_binary = task.labels, task.name == "binary"
    if not is_binary:
        features = replace(features, metric_descriptors=controls.subtype_metric)
        controls = controls._replace(
            metric_mean=controls.subtype_mean, metric_max=controls.subtype_max
        )
    for name, spec in DETECTOR_SPECS.items():
        inputs = spec.select_features(features, selected)
        kind = "control" if spec.is_control else "detector"
        probe = verdicts[0] if is_binary and name == Detector.COMBINED else None
        yield Experiment(name, kind, inputs, labels, probe)
    if is_binary:
        yield Experiment(WITHOUT_TOPOLOGY, "ablation", features.combined, labels, verdicts[1])
    top_neurons = ranking[:PAPER_NEURON_COUNT]
    yield Experiment(FIVE_NEURONS, "ablation", features.pooled[:, top_neurons], labels)
    for index, name in enumerate(DESCRIPTORS):
        yield Experiment(name, "ablation", features.descriptors[..., index], labels)
    yield Experiment("H1", "ablation", controls.h1, labels)
    yield Experiment("H0 and H1", "ablation", np.hstack([features.topology, controls.h1]), labels)
    yield Experiment(METRIC_MEAN, "control", controls.metric_mean, labels)
    yield Experiment(METRIC_MAX, "control", controls.metric_max, labels)
    shuffled_labels = task.shuffle_labels(seed)
    yield Experiment(METRIC_SHUFFLED, "control", controls.shuffled_metric, shuffled_labels)
    yield Experiment(SHUFFLED_LABELS, "control", features.pooled, shuffled_labels)


def run_experiments(
    task: Task,
    experiments: Sequence[Experiment],
    questions: Sequence[Question],
    features: Features,
    progress: ProgressCallback,
    refit: bool = False,
) -> tuple[dict[str, Probe], Results]:
    """Return each detector's probe, and the test results of all experiments and controls.

    With `refit`, every classifier is fitted again with the validation rows, once they chose its C.
    """
    probes, outputs = {}, {}
    for done, experiment in enumerate(experiments, 1):
        probes[experiment.name] = probe = experiment.probe or fit_experiment(
            experiment, task, refit
        )
        inputs = experiment.inputs[task.split.test]
        output = to_binary(probe.predict_positive(inputs)) if experiment.probe else probe(inputs)
        outputs[experiment.name] = experiment.kind, output
        progress(f"Fitting {task.name} detectors", done, len(experiments))
    outputs["tf-idf"] = "control", predict_tf_idf([q.text for q in questions], task, refit)
    outputs[MAJORITY_CLASS] = "control", predict_class_frequencies(task)
    sources = np.array([question.source for question in questions])
    scores = {
        name: task.score_detector(name, kind, probabilities, features.lengths, sources)
        for name, (kind, probabilities) in outputs.items()
    }
    layer_curve = compute_layer_curve(features.descriptors, task.labels, task.split, 1.0, refit)
    results = Results(
        task,
        [add_length_baseline(score, scores[Detector.LENGTH]) for score in scores.values()],
        {name: output.argmax(1).astype(np.int16) for name, (_, output) in outputs.items()},
        {"topology": layer_curve},
    )
    return {name: probes[name] for name in DETECTOR_SPECS}, results


def fit_experiment(experiment: Experiment, task: Task, refit: bool) -> Probe:
    inputs, labels, split = experiment.inputs, experiment.labels, experiment.split or task.split
    c_grid = WIDE_C_GRID if inputs.shape[1] > WIDE_FEATURE_COUNT else C_GRID
    if experiment.name == Detector.COMBINED:
        # Balancing the subtypes would miscalibrate the probabilities that the verdict shows.
        return fit_probe(inputs, labels, split, c_grid, balanced=False, refit=True)
    return fit_probe(inputs, labels, split, c_grid, refit=refit)


def add_unseen_score(
    results: Results, p_ill_posed: Array, questions: Sequence[Question], features: Features
) -> Results:
    """Add the score of [test question] probabilities from verdicts fitted without their source."""
    sources, output = np.array([q.source for q in questions]), to_binary(p_ill_posed)
    score = results.task.score_detector(UNSEEN_SOURCE, "control", output, features.lengths, sources)
    length_score = next(score for score in results.scores if score.detector == Detector.LENGTH)
    return replace(
        results,
        scores=[*results.scores, add_length_baseline(score, length_score)],
        predictions=results.predictions | {UNSEEN_SOURCE: output.argmax(1).astype(np.int16)},
    )


def score_neuron_split(
    task: Task,
    probes: dict[str, Probe],
    questions: Sequence[Question],
    features: Features,
    neurons: Neurons,
) -> list[Score]:
    """Score the neuron paper's detectors on `task`, which has that paper's split sizes.

    Its test rows include other detectors' training rows, so only the length control is comparable.
    """
    sources = np.array([question.source for question in questions])

    def select_features(name: str) -> FeatureMatrix:
        return DETECTOR_SPECS[name].select_features(features, neurons.selected)

    def score_probe(name: str, probe: Probe) -> Score:
        output = probe(select_features(name)[task.split.test])
        label = f"{name}{NEURON_SPLIT_SUFFIX}"
        return task.score_detector(label, "detector", output, features.lengths, sources)

    length_probe = fit_probe(select_features(Detector.LENGTH), task.labels, task.split, refit=True)
    length_score = score_probe(Detector.LENGTH, length_probe)
    return [
        add_length_baseline(score_probe(name, probes[name]), length_score)
        for name in NEURON_PAPER_DETECTORS
    ]


def add_length_baseline(score: Score, length_score: Score) -> Score:
    """Return `score` with the token count's accuracy, overall and for each source."""
    by_source = {
        source: add_length_baseline(source_score, length_score.by_source[source])
        for source, source_score in score.by_source.items()
    }
    return replace(score, length_accuracy=length_score.accuracy, by_source=by_source)


def predict_class_frequencies(task: Task) -> Array:
    """Return the training rows' class frequencies, as [test question, class] probabilities."""
    counts = np.bincount(task.labels[task.split.train], minlength=len(task.classes))
    return np.tile(counts / counts.sum(), (len(task.split.test), 1))


def predict_tf_idf(texts: Sequence[str], task: Task, refit: bool = False) -> Array:
    """Return [test question, class] probabilities from TF-IDF of word unigrams and bigrams."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    split, labels = task.split, task.labels
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]")
    inputs = vectorizer.fit([texts[row] for row in split.train]).transform(texts)
    with limit_blas_threads():
        models = [
            LogisticRegression(alpha=1 / c, class_weight="balanced", max_iter=300).fit(
                inputs[split.train], labels[split.train]
            )
            for c in (1, 10)
        ]
    best = max(models, key=lambda m: m.score(inputs[split.validation], labels[split.validation]))
    if refit:
        rows = np.concatenate([split.train, split.validation])
        inputs = vectorizer.fit([texts[row] for row in rows]).transform(texts)
        with limit_blas_threads():
            best.fit(inputs[rows], labels[rows])
    return np.asarray(best.predict_proba(inputs[split.test]))


def compute_layer_curve(
    inputs: Array, labels: Array, split: Split, c: float, refit: bool = False
) -> Array:
    """Return the [layer] test accuracy of a probe on each layer of [question, layer, feature]."""

    def compute_accuracy(layer_inputs: Array) -> float:
        probe = fit_probe(layer_inputs, labels, split, [c], refit=refit)
        return float((probe(layer_inputs[split.test]).argmax(1) == labels[split.test]).mean())

    return np.array([compute_accuracy(inputs[:, layer]) for layer in range(inputs.shape[1])])
