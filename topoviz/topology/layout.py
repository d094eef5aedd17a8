"""2D and 3D embeddings of point clouds, for display only: no barcode is computed from them."""

import warnings
from dataclasses import dataclass

import numpy as np

from topoviz.arrays import Array
from topoviz.errors import TopovizError
from topoviz.topology.persistence import compute_squared_distances

UMAP_MIN_TOKENS = 5


@dataclass(frozen=True, eq=False)
class Layout:
    points: Array  # [layer, token, axis], centred, in units of the layer's RMS radius
    stress: Array  # [layer]: the relative error of the embedded distances


def compute_pca_layout(clouds: Array, dimensions: int = 2) -> Layout:
    """Embed each layer of [layer, token, dim] clouds on its own principal axes."""
    centred = clouds - clouds.mean(1, keepdims=True)
    left, singular_values, _ = np.linalg.svd(centred.astype(np.float64), full_matrices=False)
    points = (left * singular_values[:, None])[..., :dimensions]
    padding = (0, 0), (0, 0), (0, dimensions - points.shape[-1])
    return _align_layers(clouds, np.pad(points, padding))


def compute_umap_layout(clouds: Array, dimensions: int = 2, seed: int = 0) -> Layout:
    """Embed each layer by UMAP, initialised from PCA so that adjacent layers look alike."""
    token_count = clouds.shape[1]
    if token_count < UMAP_MIN_TOKENS:
        raise TopovizError(f"UMAP needs at least {UMAP_MIN_TOKENS} tokens. Use PCA for fewer.")
    pca_points = compute_pca_layout(clouds, dimensions).points
    with warnings.catch_warnings(action="ignore"):  # about TensorFlow and n_jobs, both unused
        from umap.umap_ import UMAP

        points = [
            UMAP(
                n_components=dimensions,
                n_neighbors=min(15, max(3, token_count // 2)),
                n_epochs=100,
                min_dist=0.5,
                init=initial_points,
                random_state=seed,
                compatibility_layout=True,
            ).fit_transform(cloud)
            for cloud, initial_points in zip(clouds, pca_points, strict=True)
        ]
    if not np.isfinite(points).all():
        raise TopovizError("UMAP returned non-finite coordinates for these tokens. Use PCA.")
    return _align_layers(clouds, np.array(points, np.float64))


def _align_layers(clouds: Array, points: Array) -> Layout:
    """Scale each layer to unit RMS radius and rotate it onto the previous one (Procrustes)."""
    points = points - points.mean(1, keepdims=True)
    radii = np.sqrt((points**2).sum(-1).mean(-1))
    points /= np.where(radii > 0, radii, 1)[:, None, None]
    for layer in range(1, len(points)):
        left, _, right = np.linalg.svd(points[layer].T @ points[layer - 1])
        points[layer] = points[layer] @ left @ right
    return Layout(points, np.array(list(map(compute_stress, clouds, points, strict=True))))


def compute_stress(cloud: Array, embedding: Array) -> float:
    """Return Kruskal's stress of a [token, axis] embedding, at its best-fitting scale."""
    original, embedded = (
        np.sqrt(compute_squared_distances(points - points.mean(0, np.float64)).clip(0)).ravel()
        for points in (cloud, embedding)
    )
    if not (original.any() and embedded.any()):
        return float(original.any())
    residuals = original - embedded * (original @ embedded) / (embedded @ embedded)
    return float(np.linalg.norm(residuals) / np.linalg.norm(original))
