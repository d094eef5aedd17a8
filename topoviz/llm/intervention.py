"""Interventions on the residual stream, as NumPy arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from topoviz.arrays import Array
from topoviz.errors import TopovizError
from topoviz.storage.hashing import compute_digest

type Positions = str | tuple[int, ...]  # a name, or indices into the span's tokens

DEFAULT_POSITIONS = "onwards"
NAMED_POSITIONS = {
    DEFAULT_POSITIONS: "the span and all later tokens",
    "span": "the span only",
    "last": "the last prompt token",
    "response": "the response",
    "all": "every token",
}
SPAN_FREE_POSITIONS = ("last", "response", "all")


class TokenBounds(NamedTuple):
    span_start: int
    span_stop: int
    prompt_length: int


@dataclass(frozen=True, eq=False)
class LowRankMap:
    """h ← h + (h / |h|) · down · up: a shift that depends on the hidden state h."""

    down: Array  # [steered layer, dim, rank]
    up: Array  # [steered layer, rank, dim]

    @cached_property
    def key(self) -> str:
        return compute_digest(self.down, self.up)


@dataclass(frozen=True, eq=False)
class Intervention:
    """Equation 8: what one row adds to the residual stream, by default from its span onwards.

    With `erased`, the hidden state first loses its components along those orthonormal directions.
    """

    layers: tuple[int, ...]  # 1-based
    vectors: Array  # [steered layer, dim]
    alpha: float = 1.0
    low_rank: LowRankMap | None = None
    erased: Array | None = None  # [steered layer, direction, dim]
    positions: Positions = DEFAULT_POSITIONS

    @property
    def is_plain(self) -> bool:
        """Whether it only adds a vector, whatever the hidden state."""
        return self.low_rank is None and self.erased is None

    @property
    def norm(self) -> float:
        """The L2 norm of α · vectors, which excludes the low-rank map."""
        return abs(self.alpha) * float(np.linalg.norm(self.vectors))

    @property
    def key(self) -> str:
        low_rank = self.low_rank and self.low_rank.key
        has_defaults = self.erased is None and self.positions == DEFAULT_POSITIONS
        options = () if has_defaults else (self.erased, self.positions)
        return compute_digest(self.layers, self.vectors, float(self.alpha), low_rank, *options)

    def with_norm(self, norm: float) -> Intervention:
        """Return a copy whose α is rescaled to give `norm`, and keeps its sign."""
        vector_norm = float(np.linalg.norm(self.vectors))
        alpha = float(np.copysign(norm / vector_norm, self.alpha)) if vector_norm else 0.0
        return replace(self, alpha=alpha)

    def project_out(self) -> Intervention:
        """Return h ← h − (h · u) u, where u is the unit vector of each layer's vector."""
        norms = np.linalg.norm(self.vectors, axis=-1, keepdims=True)
        if not self.is_plain or not norms.all():
            raise TopovizError("Only a plain, non-zero vector has a direction to project out.")
        erased = (self.vectors / norms)[:, None]
        return replace(self, vectors=np.zeros_like(self.vectors), alpha=1.0, erased=erased)

    def clamp_neurons(self, neurons: Sequence[int], value: float) -> Intervention:
        """Return h[neurons] ← `value`, at the same layers and positions."""
        layer_count, hidden_size = self.vectors.shape
        if invalid := [neuron for neuron in neurons if not 0 <= neuron < hidden_size]:
            raise TopovizError(f"A neuron must be from 0 to {hidden_size - 1}, not {invalid[0]}.")
        one_hot = np.equal.outer(np.unique(neurons), np.arange(hidden_size)).astype(np.float32)
        erased = np.stack([one_hot] * layer_count)
        vectors = np.float32(value) * erased.sum(1)
        return Intervention(self.layers, vectors, erased=erased, positions=self.positions)

    def validate_shape(self, layer_count: int, hidden_size: int) -> None:
        if invalid := [layer for layer in self.layers if not 1 <= layer <= layer_count]:
            raise TopovizError(f"layer must be from 1 to {layer_count}, not {invalid[0]}.")
        if (size := self.vectors.shape[-1]) != hidden_size:
            raise TopovizError(f"The vector has {size} dimensions; the model has {hidden_size}.")
        if not np.isfinite(self.vectors).all():
            raise TopovizError("The vector has values that are not finite.")

    def select_tokens(self, indices: Array, bounds: TokenBounds) -> Array:
        """Return which of the sequence's token `indices` the intervention changes."""
        start, stop, prompt_length = bounds
        if isinstance(self.positions, str):
            # The last prompt token is part of "response", because it predicts the first new token.
            first, limit = {
                DEFAULT_POSITIONS: (start, np.inf),
                "span": (start, stop),
                "last": (prompt_length - 1, prompt_length),
                "response": (prompt_length - 1, np.inf),
                "all": (0, np.inf),
            }[self.positions]
            return (first <= indices) & (indices < limit)
        span = range(start, stop)
        if invalid := [index for index in self.positions if not -len(span) <= index < len(span)]:
            raise TopovizError(
                f"There is no position {invalid[0]}: the span has tokens 0 to {len(span) - 1}."
            )
        return np.isin(indices, [span[index] for index in self.positions])
