"""What a study stores for steering. The field names are part of the study format."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from topoviz.arrays import Array
from topoviz.errors import Remedy
from topoviz.steering.learned import LearnedIntervention

MIN_EXAMPLES = 5  # in each of D+ and D−


@dataclass(frozen=True)
class Hyperparameters:
    layer: int  # counted from 1
    alpha: float  # the steering vector's multiplier
    k: int | None = None  # neighbours from each of D+ and D−, for methods that retrieve them


@dataclass(frozen=True, eq=False)
class PooledStates:
    """Mean hidden states in float16, centred because only their differences are used."""

    values: Array  # [example, dim], in units of `scale`
    scale: float

    @classmethod
    def compress(cls, states: Array) -> Self:
        """Centre [example, dim] states and scale them to [−1, 1], so float16 cannot overflow."""
        centred = states - states.mean(0)
        scale = float(np.abs(centred).max()) or 1.0
        return cls((centred / scale).astype(np.float16), scale)

    def __getitem__(self, rows: Array) -> Array:
        return self.values[rows].astype(np.float32) * self.scale


@dataclass(frozen=True, eq=False)
class ContrastExamples:
    """Ill-posed training questions, as D+ (the model abstained) and D− (it answered)."""

    rows: Array  # [example]: the question's index in the study
    abstains: Array  # [example]: True for D+
    responses: list[str]  # empty where the question's text is redacted
    topology: Array  # [example, 3 × layer]: standardised descriptors
    lengths: Array  # [example]: token counts
    states: dict[int, PooledStates]  # by layer
    induced: bool  # whether an instruction caused the abstentions and answers

    @property
    def shortage_message(self) -> str:
        """Why these examples are too few for a steering vector, or "" if they suffice."""
        abstained_count = int(self.abstains.sum())
        answered_count = len(self.abstains) - abstained_count
        if min(abstained_count, answered_count) >= MIN_EXAMPLES:
            return ""
        return (
            f"The model abstained on {abstained_count} and answered {answered_count} of the "
            f"ill-posed training questions, but a steering vector needs {MIN_EXAMPLES} of each. "
            f"{Remedy.INDUCE_EXAMPLES.format()} to produce both by instruction."
        )


@dataclass(frozen=True, eq=False)
class SteeringArtifacts:
    examples: ContrastExamples
    norms: Array  # [layer]: the median norm of a token's hidden state
    overall: Array  # [layer, dim]: the global steering vector
    contrast: Array  # [dim]: the neuron paper's unit vector, at the probe's layer
    ranking: Array  # [rank]: neuron indices, by the magnitude of their probe weight
    aens: int  # the number of ambiguity-encoding neurons, which lead `ranking`
    learned: LearnedIntervention | None
    choices: dict[str, Hyperparameters] = field(default_factory=dict)  # by method
    best: str = "local"  # the method that `auto` applies
