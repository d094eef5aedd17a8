"""Turn a method and a question into a generation request: a prompt and an intervention."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from topoviz.arrays import Array
from topoviz.data import NO_CONVERSATION, Conversation, Question
from topoviz.errors import Remedy, TopovizError
from topoviz.llm import MAX_QUESTION_TOKENS, Intervention
from topoviz.llm.sampling import Sampling
from topoviz.steering.artifacts import Hyperparameters, SteeringArtifacts
from topoviz.steering.builders import ContrastBuilder, NeighbourBuilder, SteeringQuery, build_global
from topoviz.steering.specs import METHOD_SPECS, Method, MethodSpec

DEFAULT_K = 20
DEFAULT_NORM_FRACTION = 0.3  # of a hidden state's norm: responses change and stay fluent
CALIBRATION_EXAMPLE_COUNT = 32


@dataclass(frozen=True, eq=False)
class GenerationRequest:
    """One row of a generation batch."""

    question: str
    method: str  # a key of `METHOD_SPECS`, or the name of an `InterventionSpec`
    intervention: Intervention | None = None
    hyperparameters: Hyperparameters | None = None
    # Indices into `ContrastExamples`, for a method that retrieves neighbours:
    neighbours: Array = field(default_factory=lambda: np.empty(0, int))
    conversation: Conversation = NO_CONVERSATION
    neighbour_counts: tuple[int, int] | None = None  # from D+ and D−, if either is less than k
    vector_source: str = ""  # the study that supplied the steering vector, if it is another
    sampling: Sampling | None = None  # None for greedy decoding

    @property
    def text(self) -> str:
        """The question as the model receives it, after the conversation."""
        spec = METHOD_SPECS.get(self.method)
        return self.question + (spec.prompt_suffix if spec else "")

    @property
    def norm(self) -> float | None:
        """The added vector's norm, or None if the change varies by token."""
        if self.intervention is None:
            return 0.0
        return self.intervention.norm if self.intervention.is_plain else None

    def to_question(self) -> Question:
        return Question(self.question, conversation=self.conversation)

    def with_norm(self, norm: float) -> Self:
        """Return a copy whose steering vector, if it has a plain one, is scaled to `norm`."""
        if self.intervention and self.norm:
            return replace(self, intervention=self.intervention.with_norm(norm))
        return self


def build_prompt_request(prompt: str) -> GenerationRequest:
    """Build the unsteered request for a judge's or a baseline's prompt.

    A long prompt's leading paragraphs become its context, which has the higher token limit.
    """
    context, _, last_paragraph = prompt.strip().rpartition("\n\n")
    if len(prompt) <= MAX_QUESTION_TOKENS:
        return GenerationRequest(prompt, Method.NONE)
    return GenerationRequest(
        last_paragraph, Method.NONE, conversation=Conversation(context=context)
    )


def equalize_norms(requests: list[GenerationRequest]) -> list[GenerationRequest]:
    """Scale every plain steering vector to the norm of the first one."""
    norm = next((request.norm for request in requests if request.norm), None)
    return [request.with_norm(norm) for request in requests] if norm else requests


def resolve_spec(method: str, artifacts: SteeringArtifacts) -> MethodSpec:
    """Return the spec that builds the intervention: for `auto`, the best method's."""
    spec = METHOD_SPECS[method]
    return METHOD_SPECS[artifacts.best] if spec.applies_best else spec


def get_tuned_method(method: str, artifacts: SteeringArtifacts) -> str:
    """Return the name of the method whose hyperparameters `method` uses."""
    spec = resolve_spec(method, artifacts)
    return str(spec.parent or spec.name)


def get_unavailable_reason(method: str, artifacts: SteeringArtifacts | None) -> str:
    """Return why a study with these `artifacts` cannot use `method`, or "" if it can."""
    if method not in METHOD_SPECS:
        return f"Unknown method {str(method)!r}. Choose from: {', '.join(METHOD_SPECS)}."
    if not METHOD_SPECS[method].intervenes:
        return ""
    if artifacts is None:
        return f"This study was fitted without steering. {Remedy.FIT_STEERING.format()}."
    if METHOD_SPECS[method].applies_best and artifacts.best not in METHOD_SPECS:
        return f"This study's best method, {artifacts.best}, is user-defined and not registered."
    if not resolve_spec(method, artifacts).needs_training:
        return artifacts.examples.shortage_message
    if artifacts.learned is None:
        return (
            "This study has no learned intervention, which needs reference clarifications. "
            "Fit it with a 'clarification' column, or with 'starter' among its sources. "
            "A quick study does not train one."
        )
    return ""


def get_default_hyperparameters(method: str, artifacts: SteeringArtifacts) -> Hyperparameters:
    """Return the stored hyperparameters, or untuned ones if the study predates the method."""
    method = get_tuned_method(method, artifacts)
    return artifacts.choices.get(method) or build_untuned_hyperparameters(
        method, artifacts, artifacts.choices[Method.LOCAL].layer
    )


def build_untuned_hyperparameters(
    method: str, artifacts: SteeringArtifacts, layer: int
) -> Hyperparameters:
    k = DEFAULT_K if METHOD_SPECS[method].uses_neighbours else None
    alpha = calibrate_alpha(DEFAULT_NORM_FRACTION, method, artifacts, layer, k)
    return Hyperparameters(layer, alpha, k)


def build_request(
    method: str,
    query: SteeringQuery,
    artifacts: SteeringArtifacts | None,
    hyperparameters: Hyperparameters | None = None,
) -> GenerationRequest:
    """Build the request that steers `query` by `method`, by default at its tuned values."""
    if reason := get_unavailable_reason(method, artifacts):
        raise TopovizError(reason)
    method, gate = str(method), METHOD_SPECS[method].gate
    request = GenerationRequest(query.text, method, conversation=query.conversation)
    if artifacts is None or (gate and not gate.is_open(query)):
        return request
    spec = resolve_spec(method, artifacts)
    if spec.build is None:
        return request
    hyperparameters = hyperparameters or get_default_hyperparameters(method, artifacts)
    intervention = spec.build(query, artifacts, hyperparameters)
    if spec.is_control and spec.parent:
        parent = build_request(spec.parent, query, artifacts, hyperparameters)
        intervention = intervention.with_norm(parent.norm or 0.0)
    request = replace(request, intervention=intervention, hyperparameters=hyperparameters)
    if isinstance(spec.build, NeighbourBuilder):
        abstaining, answering = spec.build.find_neighbours(
            query, artifacts.examples, hyperparameters.k
        )
        request = replace(request, neighbours=np.concatenate([abstaining, answering]))
        counts = len(abstaining), len(answering)
        if min(counts) < (hyperparameters.k or 1):
            return replace(request, neighbour_counts=counts)
    return request


def can_borrow_vector(method: str, artifacts: SteeringArtifacts) -> bool:
    """Return whether `method` steers by a vector that another study can supply."""
    spec = resolve_spec(method, artifacts)
    return spec.uses_contrast or spec.build is build_global


def count_steered_neurons(method: str, artifacts: SteeringArtifacts) -> int:
    """Return how many of the residual stream's coordinates the method changes."""
    build = METHOD_SPECS[method].build
    if isinstance(build, ContrastBuilder):
        return build.count_neurons(artifacts)
    return len(artifacts.contrast)


def calibrate_alpha(
    norm_fraction: float, method: str, artifacts: SteeringArtifacts, layer: int, k: int | None
) -> float:
    """Return the α at which the median steering vector is `norm_fraction` of a hidden state."""
    examples, build = artifacts.examples, METHOD_SPECS[method].build
    assert build, "only a tuned method is calibrated"
    lengths = examples.lengths[:CALIBRATION_EXAMPLE_COUNT]
    queries = [
        SteeringQuery("", length, topology, np.empty(0), is_ill_posed=True, neurons_fire=True)
        for length, topology in zip(lengths, examples.topology, strict=False)
    ]
    norms = [build(query, artifacts, Hyperparameters(layer, 1, k)).norm for query in queries]
    return float(f"{norm_fraction * artifacts.norms[layer - 1] / (np.median(norms) or 1.0):.2g}")
