"""The `unfamiliar` flag, which marks the verdicts that are likely to be wrong."""

from dataclasses import replace

import numpy as np

from topoviz.arrays import Array
from topoviz.detection.metrics import Score
from topoviz.detection.probe import Probe
from topoviz.stats import Rate

NOVELTY_QUANTILE = 0.995  # of validation questions, above which one is out of distribution


def compute_novelty(probe: Probe, inputs: Array) -> Array:
    """Map [question, feature] inputs to their mean squared z-score under the training data."""
    return np.asarray((probe.scaler(inputs) ** 2).mean(1))


def fit_novelty_limit(probe: Probe, inputs: Array) -> float:
    return float(np.quantile(compute_novelty(probe, inputs), NOVELTY_QUANTILE))


def fit_margin_limit(probe: Probe, inputs: Array, labels: Array) -> float:
    """Return the |log-odds| below which as many validation questions lie as are misclassified."""
    log_odds = probe.compute_log_odds(inputs)
    return float(np.quantile(np.abs(log_odds), ((log_odds > 0) != labels).mean()))


def add_flag_errors(score: Score, is_wrong: Array, is_flagged: Array) -> Score:
    """Return `score` with the error rates of the flagged [question]s and of the others."""
    flagged, unflagged = (
        Rate(int(is_wrong[mask].sum()), int(mask.sum())) for mask in (is_flagged, ~is_flagged)
    )
    return replace(score, flagged_errors=flagged, unflagged_errors=unflagged)
