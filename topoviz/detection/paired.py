"""Paired tests between detectors, from their stored predictions on the same test questions."""

from dataclasses import dataclass

from topoviz.detection.experiments import (
    FIVE_NEURONS,
    METRIC_SHUFFLED,
    SHUFFLED_LABELS,
    UNSEEN_SOURCE,
    WITHOUT_TOPOLOGY,
    Results,
)
from topoviz.detection.metrics import INVALID_CLASS
from topoviz.stats import adjust_holm, compute_sign_test_p

UNPAIRED_CONTROLS = SHUFFLED_LABELS, METRIC_SHUFFLED, UNSEEN_SOURCE  # these are not baselines


@dataclass(frozen=True)
class PairedTest:
    task: str
    detector: str
    baseline: str  # another detector, a control or a prompt baseline
    n: int  # the test questions for which both have a valid prediction
    wins: int  # of those, the ones that only `detector` classifies correctly
    losses: int  # and the ones that only `baseline` does
    difference: float  # the accuracy of `detector` minus that of `baseline`, on those `n`
    p: float  # McNemar's exact two-sided p-value
    p_adjusted: float  # by Holm's method, over all of the task's tests


def compute_paired_tests(results: Results) -> list[PairedTest]:
    """Test each detector against every later detector, and against every baseline."""
    predictions, labels = results.predictions, results.task.labels[results.task.split.test]
    scores = [score for score in results.scores if score.valid and score.detector in predictions]
    detectors = [score.detector for score in scores if score.kind == "detector"]
    baselines = [
        score.detector
        for score in scores
        if score.detector in (FIVE_NEURONS, WITHOUT_TOPOLOGY)
        or (score.kind in ("control", "prompt") and score.detector not in UNPAIRED_CONTROLS)
    ]
    pairs = [
        (detector, baseline)
        for index, detector in enumerate(detectors, 1)
        for baseline in detectors[index:] + baselines
    ]

    def count_outcomes(detector: str, baseline: str) -> tuple[int, int, int]:
        is_valid = predictions[baseline] != INVALID_CLASS
        first, second = ((predictions[name] == labels)[is_valid] for name in (detector, baseline))
        return len(first), int((first & ~second).sum()), int((second & ~first).sum())

    counts = [count_outcomes(*pair) for pair in pairs]
    p_values = [compute_sign_test_p(wins, losses) for _, wins, losses in counts]
    return [
        PairedTest(results.task.name, *pair, n, wins, losses, (wins - losses) / n, p, p_adjusted)
        for pair, (n, wins, losses), p, p_adjusted in zip(
            pairs, counts, p_values, adjust_holm(p_values), strict=True
        )
    ]
