"""Persistent homology of token point clouds: sections 3.1 to 3.4 of the topology paper."""

from topoviz.topology.descriptors import DESCRIPTORS, compute_descriptors
from topoviz.topology.h1 import H1_DESCRIPTORS, compute_h1_descriptors, compute_h1_diagrams
from topoviz.topology.layout import Layout, compute_pca_layout, compute_umap_layout
from topoviz.topology.persistence import Barcode, barcode, compute_wasserstein_distances
from topoviz.topology.projection import Projection, fit_projection
from topoviz.topology.spaces import Metric, Space

__all__ = [
    "DESCRIPTORS",
    "H1_DESCRIPTORS",
    "Barcode",
    "Layout",
    "Metric",
    "Projection",
    "Space",
    "barcode",
    "compute_descriptors",
    "compute_h1_descriptors",
    "compute_h1_diagrams",
    "compute_pca_layout",
    "compute_umap_layout",
    "compute_wasserstein_distances",
    "fit_projection",
]
