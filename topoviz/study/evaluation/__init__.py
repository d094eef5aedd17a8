"""Experiments and aggregates on a fitted study."""
