"""Linear probes: class-balanced logistic regression on standardised features."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Self

import numpy as np

from topoviz.arrays import Array
from topoviz.parallel import limit_blas_threads

C_GRID = (0.003, 0.03, 0.3, 3.0)  # inverse regularisation strengths
WIDE_C_GRID = (0.0003, 0.001, 0.003, 0.01)  # for thousands of features
CHUNK_ROWS = 1024  # bounds the temporary copies of a large study's feature table


@dataclass(frozen=True, eq=False)
class Split:
    """Row indices."""

    train: Array
    validation: Array
    test: Array

    def subsample(self, max_rows: int, seed: int = 0) -> Split:
        """Return a seeded sample of at most `max_rows` rows from each part."""
        parts = self.train, self.validation, self.test
        samples = (np.random.default_rng(seed).permutation(part)[:max_rows] for part in parts)
        return Split(*map(np.sort, samples))

    def compact(self) -> tuple[Array, Split]:
        """Return all of the split's rows, and the split renumbered to index into those rows."""
        rows = np.concatenate([self.train, self.validation, self.test])
        boundaries = np.cumsum([len(self.train), len(self.validation)])
        return rows, Split(*np.split(np.arange(len(rows)), boundaries))


@dataclass(frozen=True, eq=False)
class ColumnStack:
    """A lazy `np.hstack` of [row, column] tables, which copies only the rows that are indexed."""

    tables: Sequence[Array]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.tables[0]), sum(table.shape[1] for table in self.tables)

    def __getitem__(self, rows: Array | slice) -> Array:
        indices = np.arange(self.shape[0])[rows]
        result = np.empty((len(indices), self.shape[1]), np.float32)
        for start in range(0, len(indices), CHUNK_ROWS):
            chunk = slice(start, start + CHUNK_ROWS)
            result[chunk] = np.hstack([table[indices[chunk]] for table in self.tables])
        return result


type FeatureMatrix = Array | ColumnStack  # [question, feature]


@dataclass(frozen=True, eq=False)
class Scaler:
    mean: Array  # [feature]
    deviation: Array  # [feature]: the standard deviation, or 1 for a constant feature

    @classmethod
    def fit(cls, features: Array) -> Self:
        mean = features.mean(0)
        chunks = np.array_split(features, ceil(len(features) / CHUNK_ROWS))
        deviation = np.sqrt(sum(((chunk - mean) ** 2).sum(0) for chunk in chunks) / len(features))
        return cls(mean, np.where(deviation > 1e-5 * np.abs(mean), deviation, 1).astype(mean.dtype))

    def __call__(self, features: Array, out: Array | None = None) -> Array:
        return np.divide(np.subtract(features, self.mean, out=out), self.deviation, out=out)


@dataclass(frozen=True, eq=False)
class Probe:
    scaler: Scaler
    weights: Array  # [feature, class], on standardised features
    bias: Array  # [class]
    strength: float  # the inverse regularisation C

    def compute_logits(self, features: Array) -> Array:
        return self.scaler(features) @ self.weights + self.bias

    def __call__(self, features: Array) -> Array:
        """Map [question, feature] inputs to [question, class] probabilities."""
        return softmax(self.compute_logits(features))

    def compute_log_odds(self, features: Array) -> Array:
        return compute_log_odds(self.compute_logits(features))

    def predict_positive(self, features: Array) -> Array:
        """Return the [question] probability of any class but 0."""
        return np.asarray(self(features)[:, 1:].sum(1).clip(max=1))

    def apply_prior(self, prior: float) -> Self:
        """Shift a balanced probe's bias to a population where class 0 has rate 1 − `prior`."""
        shift = np.log(np.where(np.arange(len(self.bias)) > 0, prior, 1 - prior))
        return replace(self, bias=self.bias + shift.astype(self.bias.dtype))

    @property
    def direction(self) -> Array:
        """A binary probe's [feature] weights on the log-odds of class 1."""
        return self.weights[:, 1] - self.weights[:, 0]


def softmax(logits: Array) -> Array:
    exponentials = np.exp(logits - logits.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def compute_log_odds(logits: Array) -> Array:
    """Map [question, class] logits to the log-odds of all other classes against class 0."""
    return np.asarray(np.logaddexp.reduce(logits[:, 1:], axis=1) - logits[:, 0])


def compute_log_loss(logits: Array, labels: Array) -> float:
    return float(-np.log(softmax(logits)[np.arange(len(labels)), labels] + 1e-9).mean())


def fit_inverse_temperature(logits: Array, labels: Array) -> float:
    """Return the factor on [question, class] logits that minimises the log loss."""
    factors = np.geomspace(0.1, 4, 33)
    return float(min(factors, key=lambda factor: compute_log_loss(logits * factor, labels)))


def fit_probe(
    features: FeatureMatrix,
    labels: Array,
    split: Split,
    strengths: Sequence[float] = C_GRID,
    *,
    balanced: bool = True,
    refit: bool = False,
) -> Probe:
    """Fit a linear probe on the training rows of [question, feature] inputs.

    The validation rows select the inverse regularisation C from `strengths`, and the temperature.
    With `refit`, the probe is then fitted again on both splits at those values.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    def copy_rows(rows: Array) -> Array:
        return features[rows].astype(np.float32, copy=False)

    scaler, validation_labels = Scaler.fit(copy_rows(split.train)), labels[split.validation]
    model = LogisticRegression(
        class_weight="balanced" if balanced else None, max_iter=300, tol=5e-4, warm_start=True
    )

    def fit_path(rows: Array, c_values: Sequence[float]) -> Iterator[Probe]:
        inputs = copy_rows(rows)
        scaler(inputs, out=inputs)
        for c in c_values:
            with (
                warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
                limit_blas_threads(),
            ):
                model.set_params(alpha=1 / c).fit(inputs, labels[rows])
            weights, bias = model.coef_.T.copy(), model.intercept_.copy()
            if len(model.classes_) == 2:
                weights, bias = np.hstack([-weights, weights]) / 2, np.hstack([-bias, bias]) / 2
            yield Probe(scaler, weights, bias, c)

    def calibrate_probe(probe: Probe) -> tuple[float, float, Probe]:
        logits = probe.compute_logits(copy_rows(split.validation))
        factor = fit_inverse_temperature(logits, validation_labels)
        return compute_log_loss(logits * factor, validation_labels), factor, probe

    probes = list(fit_path(split.train, strengths))
    _, factor, probe = min(map(calibrate_probe, probes), key=lambda candidate: candidate[0])
    if refit:
        [probe] = fit_path(np.concatenate([split.train, split.validation]), [probe.strength])
    return replace(probe, weights=factor * probe.weights, bias=factor * probe.bias)
