"""The token encoder: one trained hidden layer, whose pooled units the verdict reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from topoviz.arrays import Array


@dataclass(frozen=True, eq=False)
class TokenEncoder:
    weights: Array  # [feature, unit], in float16 to keep a study small
    bias: Array  # [unit]

    def __call__(self, tokens: Array) -> Array:
        """Map [token, feature] summary tokens to [token, unit] activations."""
        return np.maximum(tokens @ self._float32_weights + self.bias, 0)

    def encode_question(self, tokens: Array) -> Array:
        """Return each unit's mean and then its maximum over the tokens, as [2 × unit]."""
        activations = self(tokens)
        return np.concatenate([activations.mean(0), activations.max(0)])

    @cached_property
    def _float32_weights(self) -> Array:
        return self.weights.astype(np.float32)
