"""The detectors' input features, computed from a question's hidden states."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np

from topoviz.arrays import Array
from topoviz.detection.encoder import TokenEncoder
from topoviz.detection.probe import ColumnStack
from topoviz.topology import Metric, Projection, barcode, compute_descriptors
from topoviz.topology.spaces import normalize_states

SUMMARY_RELATIVE_DEPTHS = (0.44, 0.53, 0.63, 0.72)


def create_empty_row() -> Array:
    return np.zeros((1, 0), np.float32)


@dataclass(frozen=True, eq=False)
class Features:
    """One row for each question. The field names are part of the study format."""

    lengths: Array  # [question]: the span's token count
    descriptors: Array  # [question, layer, descriptor]
    pooled: Array  # [question, dim]: the mean hidden state at the study's layer
    # Of the normalised question, for the combined detector:
    summary: Array  # [question, feature]: the mean and the last of `compute_summary_tokens`
    shape: Array  # [question, 3 × layer]: descriptors, under the trained metric if there is one
    # These have no columns in a format-1 study:
    encoded: Array = field(default_factory=create_empty_row)  # [question, 2 × unit]
    # Of the question as typed: [question, layer, descriptor] under the trained metric.
    metric_descriptors: Array = field(default_factory=create_empty_row)

    @property
    def combined(self) -> ColumnStack:
        """The combined detector's inputs."""
        return ColumnStack([self.summary, self.shape, self.encoded])

    @property
    def topology(self) -> Array:
        """z(q) of the topology paper's section 3.4, as [question, 3 × layer]."""
        return self.descriptors.reshape(len(self.lengths), -1)

    @classmethod
    def stack_rows(cls, rows: Iterable[tuple[int, Self]], row_count: int) -> Self:
        """Fill one table from (index, one-question features) pairs, without holding the pairs."""
        columns: list[Array] = []
        for index, row in rows:
            values = [getattr(row, column.name)[0] for column in fields(cls)]
            columns = columns or [np.empty((row_count, *v.shape), v.dtype) for v in values]
            for column, value in zip(columns, values, strict=True):
                column[index] = value
        return cls(*columns)


def normalize_question(text: str) -> str:
    """Give `text` an initial capital and one final "?", so that typing style is not a feature."""
    text = text.strip()
    if text.isupper() or text.istitle():
        text = text.lower()
    text = text.rstrip("?.! ") or text
    return text[:1].upper() + text[1:] + "?"


def compute_summary_tokens(states: Array) -> Array:
    """Map [layer, token, dim] states to [token, feature]: unit vectors of four middle layers."""
    layers = sorted({max(round(depth * len(states)), 1) - 1 for depth in SUMMARY_RELATIVE_DEPTHS})
    return np.hstack(list(normalize_states(states[layers])))


def describe_clouds(clouds: Array) -> Array:
    """Map [layer, token, axis] point clouds to their [layer, descriptor] H0 descriptors."""
    return compute_descriptors(barcode(clouds).lifetimes)


@dataclass(frozen=True, eq=False)
class FeatureMaps:
    """What a study has fitted between hidden states and features. Format 1 had only the PCA."""

    projection: Projection
    layer: int  # of `Features.pooled`, counted from 1
    metric: Metric | None = None
    encoder: TokenEncoder | None = None

    def compute_features(self, states: Array, normalized_states: Array) -> Features:
        """Compute one row from [layer, token, dim] states of a question and its normalised form."""
        metric, encoder = self.metric, self.encoder
        descriptors = describe_clouds(self.projection(states))[None]
        metric_descriptors = describe_clouds(metric(states))[None] if metric else create_empty_row()
        shape = metric_descriptors if metric else descriptors
        if normalized_states is not states:
            shape = describe_clouds((metric or self.projection)(normalized_states))
        tokens = compute_summary_tokens(normalized_states)
        return Features(
            lengths=np.array([states.shape[1]]),
            descriptors=descriptors,
            pooled=states[self.layer - 1].mean(0)[None],
            summary=np.concatenate([tokens.mean(0), tokens[-1]])[None],
            shape=shape.reshape(1, -1),
            encoded=encoder.encode_question(tokens)[None] if encoder else create_empty_row(),
            metric_descriptors=metric_descriptors,
        )
