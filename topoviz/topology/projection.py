"""The per-layer PCA that defines the space in which persistence is computed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from topoviz.arrays import Array
from topoviz.parallel import map_in_threads


@dataclass(frozen=True, eq=False)
class Projection:
    mean: Array  # [layer, dim]
    axes: Array  # [layer, dim, rank]; unit vectors, so float16 is safe and keeps a study small

    def __call__(self, states: Array) -> Array:
        """Map [layer, token, dim] hidden states to [layer, token, rank]: equation 1."""
        return (states - self.mean[:, None]) @ self._float32_axes

    def truncate(self, rank: int) -> Projection:
        """Return the projection onto the first `rank` axes."""
        return Projection(self.mean, self.axes[..., :rank].copy())

    @cached_property
    def _float32_axes(self) -> Array:
        return self.axes.astype(np.float32)


def fit_projection(states: Array, rank: int, seed: int = 0) -> Projection:
    """Fit one PCA per layer on the [layer, token, dim] hidden states of training tokens."""
    from sklearn.utils.extmath import randomized_svd

    def fit_layer(layer_states: Array) -> tuple[Array, Array]:
        mean = layer_states.mean(0)
        return mean, randomized_svd(layer_states - mean, rank, n_iter=4, random_state=seed)[2].T

    means, axes = zip(*map_in_threads(fit_layer, states), strict=True)
    return Projection(np.stack(means), np.stack(axes).astype(np.float16))
