"""A study's fitted detectors, and their verdicts on new questions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from topoviz.arrays import Array
from topoviz.data import CLEAR_SUBTYPE
from topoviz.detection.encoder import TokenEncoder
from topoviz.detection.features import Features
from topoviz.detection.probe import CHUNK_ROWS, Probe
from topoviz.detection.reliability import compute_novelty
from topoviz.detection.specs import DETECTOR_SPECS, Detector
from topoviz.errors import TopovizError

UNSURE_RANGE = (0.4, 0.6)
MIN_SUBTYPE_PROBABILITY = 0.6


@dataclass(frozen=True)
class Verdict:
    p_ill_posed: float
    label: str  # ill-posed, clear or unsure
    subtypes: dict[str, float]  # probabilities given that it is ill-posed, in descending order
    unfamiliar: bool  # out of distribution or near the decision boundary, so often wrong
    detectors: dict[str, float]  # every detector's probability
    isolated_word: str | None = None  # None if the study has no trained metric

    @property
    def subtype(self) -> str | None:
        """The subtype if it is likely to be right, and the label is not clear."""
        likely = (name for name, p in self.subtypes.items() if p >= MIN_SUBTYPE_PROBABILITY)
        return None if self.label == "clear" else next(likely, None)


@dataclass(frozen=True, eq=False)
class Detectors:
    probes: dict[str, Probe]  # by detector; class 0 is clear, and every other is ill-posed
    neurons: Array  # indices of the ambiguity-encoding neurons
    subtypes: list[str]  # the classes of `subtype_probe`
    subtype_probe: Probe | None
    novelty_limit: float  # a question of greater novelty is out of distribution
    encoder: TokenEncoder | None = None  # format 1 had none
    margin_limit: float = 0.0  # a verdict of smaller |log-odds| is unfamiliar

    @property
    def names(self) -> list[str]:
        """The fitted detectors, without any that this version of topoviz has no spec for."""
        return [name for name in self.probes if name in DETECTOR_SPECS]

    def validate_name(self, detector: str) -> None:
        if detector not in self.names:
            choices = ", ".join(self.names)
            raise TopovizError(f"Unknown detector {str(detector)!r}. Choose from: {choices}.")

    def predict_probability(self, detector: str, features: Features) -> Array:
        """Return each question's probability of being ill-posed, as [question]."""
        inputs = DETECTOR_SPECS[detector].select_features(features, self.neurons)
        starts = range(0, len(features.lengths), CHUNK_ROWS)
        chunks = (inputs[start : start + CHUNK_ROWS] for start in starts)
        return np.hstack([self.probes[detector].predict_positive(chunk) for chunk in chunks])

    def find_unfamiliar(self, inputs: Array) -> Array:
        """Map the combined detector's [question, feature] inputs to a [question] mask."""
        probe = self.probes[Detector.COMBINED]
        is_novel = compute_novelty(probe, inputs) > self.novelty_limit
        return np.asarray(is_novel | (np.abs(probe.compute_log_odds(inputs)) < self.margin_limit))

    def predict_verdicts(
        self, features: Features, detector: str = Detector.COMBINED
    ) -> list[Verdict]:
        """Label each question by `detector`. Subtypes and `unfamiliar` come from `combined`."""
        probabilities = {name: self.predict_probability(name, features) for name in self.names}
        inputs = features.combined[:]
        is_unfamiliar = self.find_unfamiliar(inputs)
        subtypes = self.subtype_probe(inputs) if self.subtype_probe else None
        return [
            Verdict(
                float(probability),
                get_verdict_label(probability),
                {} if subtypes is None else condition_on_ill_posed(self.subtypes, subtypes[row]),
                bool(is_unfamiliar[row]),
                {name: float(values[row]) for name, values in probabilities.items()},
            )
            for row, probability in enumerate(probabilities[detector])
        ]


def get_verdict_label(p_ill_posed: float) -> str:
    low, high = UNSURE_RANGE
    return "clear" if p_ill_posed < low else "ill-posed" if p_ill_posed > high else "unsure"


def condition_on_ill_posed(subtypes: Sequence[str], probabilities: Array) -> dict[str, float]:
    """Drop the clear class from [subtype] probabilities, renormalise, and sort descending."""
    by_name = dict(zip(subtypes, probabilities.tolist(), strict=True))
    by_name.pop(CLEAR_SUBTYPE, None)
    total = sum(by_name.values()) or 1.0
    return {name: p / total for name, p in sorted(by_name.items(), key=lambda item: -item[1])}
