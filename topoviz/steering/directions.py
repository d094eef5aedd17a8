"""The papers' steering vector equations, on arrays."""

import numpy as np

from topoviz.arrays import Array


def mean_difference(abstaining: Array, answering: Array) -> Array:
    """Return the [dim] vector mean(D+) − mean(D−): equation 7 of the topology paper.

    Both inputs are [example, dim] pooled hidden states. Over all examples the result is the global
    steering vector, and over a question's nearest neighbours it is the local one.
    """
    return abstaining.mean(0) - answering.mean(0)


def find_nearest(distances: Array, mask: Array, k: int) -> Array:
    """Return the indices of the `k` smallest `distances` where `mask` is set, nearest first."""
    indices = np.flatnonzero(mask)
    return indices[np.argsort(distances[indices], kind="stable")[:k]]


def principal_contrast(abstaining: Array, clear: Array) -> Array:
    """Return the first principal axis, [dim], of two sets of [example, dim] hidden states.

    This is section 3.3 of the neuron paper, with the sign that points towards `abstaining`.
    """
    centre = (abstaining.mean(0) + clear.mean(0)) / 2
    axis = np.linalg.svd(np.vstack([abstaining, clear]) - centre, full_matrices=False)[2][0]
    return axis if axis @ mean_difference(abstaining, clear) >= 0 else -axis


def masked(direction: Array, neurons: Array) -> Array:
    """Return mask ⊙ Δ: the [dim] `direction`, set to zero outside the indices `neurons`."""
    result = np.zeros_like(direction)
    result[neurons] = direction[neurons]
    return result
