"""Detectors of ill-posed questions, with the controls that test what they measure."""

from topoviz.detection.detectors import Detectors, Verdict
from topoviz.detection.experiments import Results
from topoviz.detection.features import Features, normalize_question
from topoviz.detection.metrics import INVALID_CLASS, Score
from topoviz.detection.neurons import Neurons
from topoviz.detection.probe import Probe, Scaler, Split, fit_probe
from topoviz.detection.specs import DETECTOR_SPECS, Detector, DetectorSpec
from topoviz.detection.tasks import Task
from topoviz.detection.words import AttributionScore

__all__ = [
    "DETECTOR_SPECS",
    "INVALID_CLASS",
    "AttributionScore",
    "Detector",
    "DetectorSpec",
    "Detectors",
    "Features",
    "Neurons",
    "Probe",
    "Results",
    "Scaler",
    "Score",
    "Split",
    "Task",
    "Verdict",
    "fit_probe",
    "normalize_question",
]
