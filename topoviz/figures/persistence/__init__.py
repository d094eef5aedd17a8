"""Point clouds, barcodes and descriptor trajectories."""

from topoviz.figures.persistence.barcodes import merge_tree_chart

__all__ = ["merge_tree_chart"]
