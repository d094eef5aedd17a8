"""Classification scores, each with its sample size and confidence interval."""

from dataclasses import dataclass, field, replace

import numpy as np

from topoviz.arrays import Array
from topoviz.stats import Rate

INVALID_CLASS = -1  # a prediction that names no class


@dataclass(frozen=True)
class Score:
    task: str  # binary or subtype
    detector: str
    kind: str  # detector, control, ablation, prompt or transfer
    n: int
    valid: int  # the predictions that name a class; all metrics are computed on these
    accuracy: float
    interval: tuple[float, float]  # the accuracy's 95% interval
    macro_f1: float
    precision: float  # macro-averaged
    recall: float  # macro-averaged
    confusion: list[list[int]]  # [true class, predicted class]
    auroc: float | None = None  # for subtypes, the mean of one-vs-rest
    auroc_equal_length: float | None = None  # over pairs of equal token count
    calibration_error: float | None = None
    length_accuracy: float | None = None  # of the token count alone, on the same questions
    suffix_flips: float | None = None  # the rate at which an uninformative suffix flips it
    by_source: dict[str, Score] = field(default_factory=dict)
    # Of the verdict alone: its error rate on the questions that are `unfamiliar`, and on the rest.
    flagged_errors: Rate | None = None
    unflagged_errors: Rate | None = None

    @property
    def beats_length(self) -> bool:
        return self.length_accuracy is None or self.interval[0] > self.length_accuracy


def to_binary(p_ill_posed: Array) -> Array:
    """Map [question] probabilities to [question, class] ones."""
    return np.column_stack([1 - p_ill_posed, p_ill_posed])


def compute_auroc(scores: Array, labels: Array, groups: Array | None = None) -> float | None:
    """Return how often a positive outscores a negative of the same group, or None with no pairs.

    All arrays are [question], and `labels` is binary.
    """
    win_count = pair_count = 0.0
    groups = np.zeros(len(scores)) if groups is None else groups
    for group in np.unique(groups):
        positives = scores[(groups == group) & (labels == 1)]
        negatives = np.sort(scores[(groups == group) & (labels == 0)])
        below = negatives.searchsorted(positives, "left")
        below_or_tied = negatives.searchsorted(positives, "right")
        win_count += (below + below_or_tied).sum() / 2
        pair_count += len(positives) * len(negatives)
    return float(win_count / pair_count) if pair_count else None


def compute_calibration_error(probabilities: Array, labels: Array, bin_count: int = 10) -> float:
    """Return the expected calibration error of [question, class] probabilities."""
    confidence, is_correct = probabilities.max(1), probabilities.argmax(1) == labels
    bins = np.minimum((confidence * bin_count).astype(int), bin_count - 1)
    return float(np.abs(np.bincount(bins, confidence - is_correct)).sum() / len(labels))


def score_labels(
    task: str, detector: str, kind: str, predicted: Array, labels: Array, class_count: int
) -> Score:
    """Score [question] predicted classes, excluding those that are `INVALID_CLASS`."""
    is_valid = predicted != INVALID_CLASS
    confusion = np.zeros((class_count, class_count), int)
    np.add.at(confusion, (labels[is_valid], predicted[is_valid]), 1)
    correct, true_counts, predicted_counts = (
        confusion.diagonal(),
        confusion.sum(1),
        confusion.sum(0),
    )
    is_present = true_counts + predicted_counts > 0

    def compute_macro_average(numerators: Array, denominators: Array) -> float:
        ratios = numerators / np.maximum(denominators, 1)
        return float(ratios[is_present].sum() / max(is_present.sum(), 1))

    accuracy = Rate(int(correct.sum()), int(is_valid.sum()))
    return Score(
        task,
        detector,
        kind,
        n=len(labels),
        valid=accuracy.n,
        accuracy=accuracy.value,
        interval=accuracy.interval,
        macro_f1=compute_macro_average(2 * correct, true_counts + predicted_counts),
        precision=compute_macro_average(correct, predicted_counts),
        recall=compute_macro_average(correct, true_counts),
        confusion=confusion.tolist(),
    )


def score_probabilities(
    task: str, detector: str, kind: str, probabilities: Array, labels: Array, lengths: Array
) -> Score:
    """Score [question, class] probabilities. `lengths` holds each question's token count."""
    class_count = probabilities.shape[1]
    classes = [1] if class_count == 2 else range(class_count)

    def compute_mean_auroc(groups: Array | None) -> float | None:
        aurocs = [compute_auroc(probabilities[:, c], labels == c, groups) for c in classes]
        defined = [auroc for auroc in aurocs if auroc is not None]
        return float(np.mean(defined)) if defined else None

    return replace(
        score_labels(task, detector, kind, probabilities.argmax(1), labels, class_count),
        auroc=compute_mean_auroc(None),
        auroc_equal_length=compute_mean_auroc(lengths),
        calibration_error=compute_calibration_error(probabilities, labels),
    )
