"""The three H0 descriptors. Each maps [..., bar] lifetimes to [...], and is 0 with no bars."""

import numpy as np

from topoviz.arrays import Array

DESCRIPTORS = ("mean lifetime", "entropy", "top-five share")


def mean_lifetime(lifetimes: Array) -> Array:
    """Return Σ ℓ / N over the N bars: equation 4 of the topology paper."""
    return np.asarray(lifetimes.sum(-1) / max(lifetimes.shape[-1], 1))


def entropy(lifetimes: Array) -> Array:
    """Return −Σ p log p / log N, where p = ℓ / Σ ℓ: equation 5 of the topology paper."""
    shares = _normalize_lifetimes(lifetimes)
    nats = -(shares * np.log(np.where(shares > 0, shares, 1))).sum(-1)
    return np.asarray(nats / np.log(max(lifetimes.shape[-1], 2)))


def top_five_share(lifetimes: Array) -> Array:
    """Return the five longest bars' share of Σ ℓ: equation 6 of the topology paper."""
    return np.asarray(np.sort(_normalize_lifetimes(lifetimes))[..., -5:].sum(-1))


def compute_descriptors(lifetimes: Array) -> Array:
    """Map [..., bar] lifetimes to [..., descriptor], in the order of `DESCRIPTORS`."""
    columns = [mean_lifetime(lifetimes), entropy(lifetimes), top_five_share(lifetimes)]
    return np.stack(columns, -1).astype(np.float32)


def _normalize_lifetimes(lifetimes: Array) -> Array:
    total = lifetimes.sum(-1, keepdims=True)
    return np.asarray(lifetimes / np.where(total > 0, total, 1))
