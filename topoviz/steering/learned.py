"""The `learned` method: an intervention trained on reference clarifications."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from topoviz.arrays import Array
from topoviz.data import Question
from topoviz.detection import Probe
from topoviz.llm import Intervention, LowRankMap
from topoviz.progress import ProgressCallback

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel


class TrainingStage(NamedTuple):
    step_fraction: float
    trains_subtype_vectors: bool
    trains_low_rank: bool


RANK = 16
MAX_TRAINING_EXAMPLES = 2000  # over all stages and epochs, which bounds the time of a fit
EPOCHS = 3
VALIDATION_EXAMPLE_COUNT = 48
# Each stage starts from the parameters that the previous one ended with.
STAGES = {
    "one vector": TrainingStage(0.05, False, False),
    "subtype vectors": TrainingStage(0.05, True, False),
    "subtype vectors and low rank": TrainingStage(0.9, True, True),
}
TRAINING_CONFIG = (RANK, MAX_TRAINING_EXAMPLES, EPOCHS, STAGES)  # part of the cache key


@dataclass(frozen=True, eq=False)
class LearnedIntervention:
    layers: tuple[int, ...]
    gate: Probe | None  # maps a question's summary to the subtype weights that mix `vectors`
    vectors: Array  # [1 + subtype, layer, dim]; the first applies to every question
    down: Array  # [layer, dim, rank]
    up: Array  # [layer, rank, dim]
    losses: dict[str, float]  # each stage's cross-entropy on validation references
    references: int  # the number of training references

    def build_intervention(self, summary: Array, alpha: float) -> Intervention:
        """Build the intervention for one question, from its [feature] summary."""
        weights = compute_mixture_weights(self.gate, summary[None])[0]
        vectors = np.tensordot(weights, self.vectors, 1)
        return Intervention(self.layers, vectors, alpha, self._low_rank_map)

    @cached_property
    def _low_rank_map(self) -> LowRankMap:
        return LowRankMap(self.down.astype(np.float32), self.up.astype(np.float32))


def compute_mixture_weights(gate: Probe | None, summaries: Array) -> Array:
    """Map [question, feature] summaries to [question, 1 + subtype] weights on the vectors."""
    ones = np.ones((len(summaries), 1), np.float32)
    # Rounded, so that floating-point noise in a hidden state does not change the cache key.
    return np.hstack([ones, gate(summaries).round(1)]) if gate else ones


def train_intervention(
    model: LanguageModel,
    questions: Sequence[Question],
    summaries: Array,
    gate: Probe | None,
    norms: Array,
    layer: int,
    span: str,
    seed: int,
    progress: ProgressCallback,
) -> LearnedIntervention:
    """Train each of `STAGES`, and keep the one with the least validation loss.

    `summaries` is [question, feature], and `norms` is each layer's median hidden state norm. The
    intervention acts on every second layer from `layer`.
    """
    from topoviz.llm.training import BATCH_SIZE, InterventionTrainer, TrainingExample

    layers = tuple(range(layer, model.layer_count, 2)) or (layer,)
    mixtures = compute_mixture_weights(gate, summaries)
    vector_count = mixtures.shape[1]
    layer_norms = norms[np.array(layers) - 1]
    trainer = InterventionTrainer(model, layers, layer_norms, vector_count, RANK, seed)

    def build_examples(split: str, stage: TrainingStage) -> list[TrainingExample]:
        mask = (np.arange(vector_count) == 0) | stage.trains_subtype_vectors
        return [
            TrainingExample(
                model.encode(q.text, span, conversation=q.conversation), q.clarification, weights
            )
            for q, weights in zip(questions, mixtures * mask, strict=True)
            if q.split == split
        ]

    reference_count = sum(question.split == "train" for question in questions)
    total_steps = min(EPOCHS * reference_count, MAX_TRAINING_EXAMPLES) / BATCH_SIZE
    losses, parameters = {}, {}
    for name, stage in STAGES.items():
        step_count = max(round(stage.step_fraction * total_steps), 1)
        training = build_examples("train", stage)
        for step in trainer.train(training, step_count, stage.trains_low_rank):
            progress(f"Training {name}", step, step_count)
        validation = build_examples("validation", stage)
        stride = max(len(validation) // VALIDATION_EXAMPLE_COUNT, 1)
        losses[name] = trainer.compute_loss(validation[::stride])
        parameters[name] = trainer.export_weights()
    vectors, down, up = parameters[min(losses, key=losses.__getitem__)]
    down, up = down.astype(np.float16), up.astype(np.float16)
    return LearnedIntervention(layers, gate, vectors, down, up, losses, reference_count)
