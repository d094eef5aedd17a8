"""Steering vectors and other interventions, and the judge that labels the steered responses."""

from topoviz.steering.artifacts import Hyperparameters, SteeringArtifacts
from topoviz.steering.builders import SteeringQuery, build_vector_intervention
from topoviz.steering.intervention_spec import InterventionSpec
from topoviz.steering.labels import ACCEPTABLE, LABELS
from topoviz.steering.outcomes import Outcome, Sweep, Trial
from topoviz.steering.requests import (
    GenerationRequest,
    build_request,
    get_default_hyperparameters,
    get_unavailable_reason,
)
from topoviz.steering.specs import METHOD_SPECS, Method, MethodSpec, register_method

__all__ = [
    "ACCEPTABLE",
    "LABELS",
    "METHOD_SPECS",
    "GenerationRequest",
    "Hyperparameters",
    "InterventionSpec",
    "Method",
    "MethodSpec",
    "Outcome",
    "SteeringArtifacts",
    "SteeringQuery",
    "Sweep",
    "Trial",
    "build_request",
    "build_vector_intervention",
    "get_default_hyperparameters",
    "get_unavailable_reason",
    "register_method",
]
