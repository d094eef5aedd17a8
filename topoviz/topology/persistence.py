"""Finite H0 persistence, computed as the minimum spanning tree (MST)."""

from dataclasses import dataclass

import numpy as np

from topoviz.arrays import Array

MAX_DISTANCES_PER_CHUNK = 1 << 23


@dataclass(frozen=True, eq=False)
class Barcode:
    """Each layer's T − 1 finite bars for T tokens, shortest first. All are born at 0."""

    lifetimes: Array  # [layer, bar]
    edges: Array  # [layer, bar, 2]: the token indices that the bar's MST edge joins


def barcode(clouds: Array) -> Barcode:
    """Compute the H0 barcodes of [layer, token, dim] clouds: the topology paper's equations 2–3."""
    points = clouds.astype(np.float64)
    points -= points.mean(1, keepdims=True)
    chunk_size = max(1, MAX_DISTANCES_PER_CHUNK // points.shape[1] ** 2)
    chunks = (points[start : start + chunk_size] for start in range(0, len(points), chunk_size))
    edges = np.concatenate([_compute_mst_edges(chunk) for chunk in chunks])
    layers = np.arange(len(points))[:, None]
    # From the coordinates, not the distance matrix, so that a repeated point gives exactly 0.
    lengths = np.linalg.norm(points[layers, edges[..., 0]] - points[layers, edges[..., 1]], axis=-1)
    order = lengths.argsort(1, kind="stable")
    return Barcode(lengths[layers, order], np.sort(edges[layers, order]))


def compute_squared_distances(points: Array) -> Array:
    """Map centred [..., token, dim] points to [..., token, token]; rounding may give negatives."""
    squared_norms, result = (points**2).sum(-1), points @ points.swapaxes(-1, -2)
    result *= -2
    result += squared_norms[..., None]
    result += squared_norms[..., None, :]
    return result


def _compute_mst_edges(points: Array) -> Array:
    """Run Prim's algorithm on all layers of [layer, token, dim] points; return [layer, edge, 2].

    SciPy's MST takes one graph at a time, and treats a distance of 0 as no edge.
    """
    layer_count, token_count, _ = points.shape
    distances = compute_squared_distances(points)
    layers = np.arange(layer_count)
    latest = np.zeros(layer_count, int)
    is_outside = np.ones((layer_count, token_count), bool)
    tree_distances = np.full((layer_count, token_count), np.inf)
    parents = np.zeros((layer_count, token_count), int)
    edges = np.empty((layer_count, token_count - 1, 2), int)
    for edge in range(token_count - 1):
        is_outside[layers, latest], tree_distances[layers, latest] = False, np.inf
        candidates = distances[layers, latest]
        is_closer = is_outside & (candidates < tree_distances)
        tree_distances = np.where(is_closer, candidates, tree_distances)
        parents = np.where(is_closer, latest[:, None], parents)
        latest = tree_distances.argmin(1)
        edges[:, edge, 0], edges[:, edge, 1] = parents[layers, latest], latest
    return edges


def compute_wasserstein_distances(first: Array, second: Array) -> Array:
    """Return the [layer] 1-Wasserstein distances (L∞) between two [layer, bar] lifetime arrays."""
    from gudhi.hera import wasserstein_distance

    def build_diagram(lifetimes: Array) -> Array:
        return np.column_stack([np.zeros_like(lifetimes), lifetimes])

    return np.array(
        [
            wasserstein_distance(build_diagram(a), build_diagram(b), order=1, delta=1e-3)
            for a, b in zip(first, second, strict=True)
        ]
    )
