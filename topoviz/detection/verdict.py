"""Blend the token network with binary linear probes, into the one probe that gives the verdict."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topoviz.arrays import Array
from topoviz.data import Question
from topoviz.detection.features import Features
from topoviz.detection.probe import Probe, Scaler, compute_log_odds
from topoviz.detection.tasks import MIN_PER_SUBTYPE


class VerdictParts(NamedTuple):
    """The probes on the three blocks of the combined detector's features, in column order."""

    summary: Probe  # binary
    shape: Probe  # binary
    encoded: Probe  # the token network's head, whose class 0 is clear


def assign_verdict_classes(questions: Sequence[Question]) -> Array:
    """Return [question] classes: 0 if clear, and otherwise one for each subtype.

    Rare subtypes share a class.
    """
    subtypes = [q.subtype for q in questions if q.ill_posed and q.split == "train"]
    names, counts = np.unique(subtypes, return_counts=True)
    frequent = names[counts >= MIN_PER_SUBTYPE].tolist()
    classes = {name: index for index, name in enumerate(frequent, 1)}
    return np.array(
        [classes.get(q.subtype, len(classes) + 1) if q.ill_posed else 0 for q in questions]
    )


def blend_probes(
    parts: VerdictParts,
    features: Features,
    labels: Array,
    rows: Array,
    prior: float,
    uses_topology: bool = True,
) -> Probe:
    """Weight `parts` by the class-balanced log loss on the validation `rows`.

    The binary probes add their log-odds to every ill-posed class, so the result is still linear.
    """
    from scipy.optimize import minimize

    logits = parts.encoded.compute_logits(features.encoded[rows])
    summary = parts.summary.compute_log_odds(features.summary[rows])
    shape = parts.shape.compute_log_odds(features.shape[rows])
    signs, class_weights = 2 * labels[rows] - 1, len(rows) / 2 / np.bincount(labels[rows])
    initial = np.array([0.5, 0.25, 0.25 * uses_topology, 0])

    def compute_loss(weights: Array) -> float:
        log_odds = compute_log_odds(weights[0] * logits) + weights[1:3] @ [summary, shape]
        losses = np.logaddexp(0, -signs * (log_odds + weights[3]))
        # The penalty matters only if there are few validation questions.
        return float(losses @ class_weights[labels[rows]] + ((weights - initial) ** 2).sum())

    bounds = [(0, None), (0, None), (0, None if uses_topology else 0), (None, None)]
    scale, summary_weight, shape_weight, bias = minimize(compute_loss, initial, bounds=bounds).x
    is_ill_posed = np.arange(logits.shape[1]) > 0
    binary_parts = (summary_weight, parts.summary), (shape_weight, parts.shape)
    weights = [np.outer(weight * probe.direction, is_ill_posed) for weight, probe in binary_parts]
    bias += sum(weight * np.diff(probe.bias)[0] for weight, probe in binary_parts)
    return Probe(
        Scaler(
            np.concatenate([probe.scaler.mean for probe in parts]),
            np.concatenate([probe.scaler.deviation for probe in parts]),
        ),
        np.vstack([*weights, scale * parts.encoded.weights], dtype=np.float32),
        (scale * parts.encoded.bias + bias * is_ill_posed).astype(np.float32),
        parts.summary.strength,
    ).apply_prior(prior)
