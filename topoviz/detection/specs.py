"""The table of detectors. A fit trains and scores one linear probe for each entry."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from topoviz.arrays import Array
from topoviz.detection.features import Features
from topoviz.detection.probe import FeatureMatrix


class Detector(StrEnum):
    """The built-in detectors. Studies store, and functions accept, the plain string."""

    COMBINED = "combined"
    METRIC_TOPOLOGY = "metric-topology"
    TOPOLOGY = "topology"
    PROBE = "probe"
    NEURONS = "neurons"
    LENGTH = "length"


@dataclass(frozen=True)
class DetectorSpec:
    name: str
    description: str
    # Maps features and the indices of the ambiguity-encoding neurons to [question, feature].
    select_features: Callable[[Features, Array], FeatureMatrix]
    is_control: bool = False


_BUILT_IN_SPECS = [
    DetectorSpec(
        Detector.COMBINED,
        "The verdict: a calibrated classifier on the hidden states of four layers, and on the H0 "
        "descriptors.",
        lambda features, neurons: features.combined,
    ),
    DetectorSpec(
        Detector.METRIC_TOPOLOGY,
        "A linear probe on three H0 descriptors of every layer, under the trained metric.",
        lambda features, neurons: features.metric_descriptors.reshape(len(features.lengths), -1),
    ),
    DetectorSpec(
        Detector.TOPOLOGY,
        "A linear probe on three H0 descriptors of every layer. From the topology paper.",
        lambda features, neurons: features.topology,
    ),
    DetectorSpec(
        Detector.PROBE,
        "A linear probe on the mean hidden state of one layer. From the neuron paper.",
        lambda features, neurons: features.pooled,
    ),
    DetectorSpec(
        Detector.NEURONS,
        "A linear probe on the ambiguity-encoding neurons alone. From the neuron paper.",
        lambda features, neurons: features.pooled[:, neurons],
    ),
    DetectorSpec(
        Detector.LENGTH,
        "Control: the token count alone.",
        lambda features, neurons: np.column_stack([features.lengths, np.log(features.lengths)]),
        is_control=True,
    ),
]
DETECTOR_SPECS = {str(spec.name): spec for spec in _BUILT_IN_SPECS}
