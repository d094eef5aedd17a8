"""The control stages: a neutral suffix, linear probes at every layer, and word attribution."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from topoviz.arrays import Array
from topoviz.data import Question
from topoviz.detection import AttributionScore, Detectors, Features, Results, Score
from topoviz.detection.experiments import compute_layer_curve
from topoviz.detection.reliability import add_flag_errors
from topoviz.detection.specs import Detector
from topoviz.detection.suffixes import TEST_SUFFIXES, add_suffix
from topoviz.detection.tasks import build_split
from topoviz.detection.words import score_top_words
from topoviz.study.analyzer import Analyzer
from topoviz.study.features.source import build_normalized_question, iterate_state_pairs
from topoviz.study.fitting.context import FitContext
from topoviz.study.fitting.detection import DetectionFit

MAX_SUFFIX_QUESTIONS = 60
MAX_LAYER_CURVE_QUESTIONS = 800  # of each split


def run_controls(context: FitContext, detection: DetectionFit) -> Results:
    """Return the binary task's results, with suffix flip rates and the probes' layer curves."""
    results = detection.results["binary"]
    flip_rates = compute_suffix_flip_rates(context, detection.analyzer)
    scores = [replace(s, suffix_flips=flip_rates.get(s.detector)) for s in results.scores]
    scores = measure_flag_errors(scores, results, detection.analyzer.detectors, detection.features)
    layer_curves = results.layer_curves | compute_probe_curves(context, detection)
    return replace(results, scores=scores, layer_curves=layer_curves)


def measure_flag_errors(
    scores: Sequence[Score], results: Results, detectors: Detectors, features: Features
) -> list[Score]:
    """Add to the verdict's score how well `unfamiliar` predicts its errors on test questions."""
    rows = results.task.split.test
    is_wrong = results.predictions[Detector.COMBINED] != results.task.labels[rows]
    is_flagged = detectors.find_unfamiliar(features.combined[rows])
    return [
        add_flag_errors(s, is_wrong, is_flagged) if s.detector == Detector.COMBINED else s
        for s in scores
    ]


def evaluate_attribution(context: FitContext, analyzer: Analyzer) -> AttributionScore | None:
    """Score word attribution on the test questions that have marked words."""
    cases = []
    for question in context.questions:
        if question.split == "test" and question.marked:
            states = context.state_source.get_states(build_normalized_question(question))
            attribution = analyzer.compute_attribution(context.model, question, states)
            cases.append((question.text, question.marked, int(attribution.argmax())))
    return score_top_words(cases)


def build_suffix_questions(questions: Sequence[Question]) -> list[Question]:
    """Return a sample of the test questions, followed by the same with unseen suffixes."""
    sample = [questions[row] for row in build_split(questions).subsample(MAX_SUFFIX_QUESTIONS).test]
    return sample + [add_suffix(question, TEST_SUFFIXES) for question in sample]


def compute_suffix_flip_rates(context: FitContext, analyzer: Analyzer) -> dict[str, float]:
    """Return, by detector, the fraction of predictions that a neutral suffix changes."""
    questions, detectors = build_suffix_questions(context.questions), analyzer.detectors
    pairs = iterate_state_pairs(context.state_source, questions, context.progress)
    features = Features.stack_rows(analyzer.iterate_features(pairs), len(questions))
    flip_rates = {}
    for name in detectors.probes:
        original, suffixed = np.split(detectors.predict_probability(name, features) > 0.5, 2)
        flip_rates[name] = float((original != suffixed).mean())
    return flip_rates


def compute_probe_curves(context: FitContext, detection: DetectionFit) -> dict[str, Array]:
    """Score the full and the neurons' linear probe at each [layer]: neuron paper, Figure 7."""
    context.progress("Probing each layer", 0, 1)
    task, detectors = detection.results["binary"].task, detection.analyzer.detectors
    rows, split = task.split.subsample(MAX_LAYER_CURVE_QUESTIONS).compact()
    means = context.compute_mean_states([context.questions[row] for row in rows])
    inputs = {Detector.PROBE.value: means, Detector.NEURONS.value: means[..., detectors.neurons]}
    return {
        name: compute_layer_curve(values, task.labels[rows], split, detectors.probes[name].strength)
        for name, values in inputs.items()
    }
