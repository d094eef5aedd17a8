"""The spaces that persistence is computed in, and the map into the trained one."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from topoviz.arrays import Array
from topoviz.topology.persistence import Barcode


class Space(StrEnum):
    METRIC = "metric"  # a study's trained metric
    UNIT = "unit"  # hidden states scaled to unit length, for a model without a study
    PAPER = "paper"  # raw hidden states, after the study's PCA if there is one


@dataclass(frozen=True, eq=False)
class Metric:
    """A linear map of each layer's unit-length hidden states, trained on labels."""

    axes: Array  # [layer, dim, rank], in float16 to keep a study small

    def __call__(self, states: Array) -> Array:
        """Map [layer, token, dim] hidden states to [layer, token, rank]."""
        return np.asarray(states @ self._float32_axes / compute_norms(states))

    @cached_property
    def _float32_axes(self) -> Array:
        return self.axes.astype(np.float32)


def compute_norms(states: Array) -> Array:
    """Map [..., dim] states to [..., 1] Euclidean norms that are safe to divide by."""
    return np.maximum(np.sqrt(np.vecdot(states, states)), 1e-12)[..., None]


def normalize_states(states: Array) -> Array:
    """Scale [..., dim] states to unit length, so that no token's norm dominates a point cloud."""
    return np.asarray(states / compute_norms(states))


def compute_isolation(bars: Barcode) -> Array:
    """Return the [layer, token] scale at which each token first merges with another."""
    layer_count, bar_count = bars.lifetimes.shape
    isolation = np.full((layer_count, bar_count + 1), np.inf if bar_count else 0.0)
    layers = np.arange(layer_count)[:, None, None]
    np.minimum.at(isolation, (layers, bars.edges), bars.lifetimes[..., None])
    return isolation
