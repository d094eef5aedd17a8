"""The contents of a study. The field names, here and in nested classes, are its file format."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from topoviz.arrays import Array
from topoviz.data import NO_CONVERSATION, Conversation, Question, get_duplicate_key
from topoviz.detection import AttributionScore, Detectors, Neurons, Results, Scaler, Score
from topoviz.detection.protocol import FitProtocol, get_protocol_note
from topoviz.errors import TopovizError
from topoviz.llm.template_messages import build_messages
from topoviz.steering import SteeringArtifacts, Sweep
from topoviz.storage.hashing import compute_digest
from topoviz.study.analysis import Analysis, Answer
from topoviz.topology import Metric, Projection, Space


@dataclass(frozen=True)
class Settings:
    sources: list[str]
    model: str
    revision: str | None
    weights: str  # a fingerprint of the weight files
    template: str  # a fingerprint of the chat template
    dtype: str
    depth: int  # the layer count
    width: int  # the hidden size
    span: str
    layer: int  # of the linear probe, the neurons and untuned steering
    rank: int  # of the PCA projection
    prior: float  # the fraction of ill-posed questions that the verdict expects
    seed: int
    identity: str | None = None  # of all weights and the config; format 1 did not record it
    protocol: str = FitProtocol.STANDARD.value

    @property
    def protocol_note(self) -> str:
        return get_protocol_note(self.protocol)


@dataclass(frozen=True, eq=False)
class MetricSpace:
    """The trained metric, and the study's questions under it."""

    metric: Metric
    descriptors: Array  # [question, layer, descriptor], in float16
    scaler: Scaler  # of the flattened descriptors
    isolation: AttributionScore | None  # how often a test question's isolated word is marked


class SpaceDescriptors(NamedTuple):
    values: Array  # [question, layer, descriptor]
    scaler: Scaler  # of the flattened values, fitted on the training questions


@dataclass(frozen=True, eq=False)
class Contents:
    settings: Settings
    # One entry for each question:
    questions: list[Question]  # with empty text if it is redacted
    ids: list[str]  # `Question.id`, by which redacted text is restored
    keys: list[str]  # `compute_overlap_key`, by which duplicates in other datasets are found
    lengths: Array  # [question]: the span's token count
    descriptors: Array  # [question, layer, descriptor]
    p_ill_posed: Array  # [question]
    # Fitted on the training questions:
    projection: Projection
    rank_accuracy: dict[int, float]  # the topology detector's, on validation questions
    scaler: Scaler  # of the topology vector
    detectors: Detectors
    neurons: Neurons
    # Measured on the test questions:
    results: dict[str, Results]  # by task
    attribution: AttributionScore | None = None
    spans: dict[str, Neurons] = field(default_factory=dict)  # both spans, on one sample
    transfers: dict[str, list[Score]] = field(default_factory=dict)  # by the dataset tested on
    steering: SteeringArtifacts | None = None
    sweep: Sweep | None = None
    # Precomputed, so that pages can show results without the model:
    examples: list[Analysis] = field(default_factory=list)
    example_answers: list[Answer] = field(default_factory=list)
    metric_space: MetricSpace | None = None  # format 1 had none

    @property
    def spaces(self) -> list[Space]:
        """The spaces that the study has descriptors in, the default view first."""
        return [Space.METRIC, Space.PAPER] if self.metric_space else [Space.PAPER]

    def get_descriptors(self, space: str) -> SpaceDescriptors:
        if trained := self._find_metric_space(space):
            return SpaceDescriptors(trained.descriptors.astype(np.float32), trained.scaler)
        return SpaceDescriptors(self.descriptors, self.scaler)

    def get_space_map(self, space: str) -> Metric | Projection:
        """Return the map from hidden states to point clouds in `space`."""
        trained = self._find_metric_space(space)
        return trained.metric if trained else self.projection

    def _find_metric_space(self, space: str) -> MetricSpace | None:
        if space not in self.spaces:
            choices = ", ".join(self.spaces)
            raise TopovizError(f"Unknown space {str(space)!r}. Choose from: {choices}.")
        return self.metric_space if space == Space.METRIC else None


def compute_overlap_key(text: str, conversation: Conversation = NO_CONVERSATION) -> str:
    """Return a hash that duplicates share. One question in two conversations is no duplicate."""
    messages = build_messages("", conversation) if conversation else []
    preceding = [(message.role, get_duplicate_key(message.content)) for message in messages]
    return compute_digest(get_duplicate_key(text), *preceding)[:12]
