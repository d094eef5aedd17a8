"""The binary and subtype classification tasks, and scoring on their test questions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from topoviz.arrays import Array
from topoviz.data import CLEAR_SUBTYPE, SPLITS, Question
from topoviz.detection.metrics import INVALID_CLASS, Score, score_probabilities
from topoviz.detection.probe import Split

BINARY_CLASSES = ["clear", "ill-posed"]
MIN_PER_SUBTYPE = 3  # training questions


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    classes: list[str]
    labels: Array  # [question]: an index into `classes`, or INVALID_CLASS for a rare subtype
    split: Split

    def shuffle_labels(self, seed: int) -> Array:
        """Return the labels, permuted within the training and within the validation rows."""
        labels, generator = self.labels.copy(), np.random.default_rng(seed)
        for rows in self.split.train, self.split.validation:
            labels[rows] = generator.permutation(labels[rows])
        return labels

    def score_detector(
        self, detector: str, kind: str, probabilities: Array, lengths: Array, sources: Array
    ) -> Score:
        """Score [test question, class] probabilities, overall and for each source.

        `lengths` and `sources` are [question], over all splits.
        """
        test = self.split.test

        def score_subset(mask: Array) -> Score:
            rows = test[mask]
            return score_probabilities(
                self.name, detector, kind, probabilities[mask], self.labels[rows], lengths[rows]
            )

        names = np.unique(sources[test]).tolist()
        by_source = {name: score_subset(sources[test] == name) for name in names if len(names) > 1}
        return replace(score_subset(np.ones(len(test), bool)), by_source=by_source)


def build_split(questions: Sequence[Question], mask: Array | bool = True) -> Split:
    """Group the indices of the questions where `mask` is set by their split."""
    names = np.array([question.split for question in questions])
    return Split(*(np.flatnonzero((names == name) & mask) for name in SPLITS))


def build_binary_task(questions: Sequence[Question]) -> Task:
    labels = np.array([int(bool(question.ill_posed)) for question in questions])
    return Task("binary", BINARY_CLASSES, labels, build_split(questions))


def build_subtype_task(questions: Sequence[Question], mask: Array | bool = True) -> Task | None:
    """Return the subtype task, or None if there are fewer than two ill-posed subtypes."""
    counts = Counter(questions[row].subtype for row in build_split(questions, mask).train)
    frequent = [name for name, count in counts.items() if count >= MIN_PER_SUBTYPE]
    classes = sorted(frequent, key=lambda name: (name != CLEAR_SUBTYPE, name.casefold()))
    class_indices = {name: index for index, name in enumerate(classes)}
    labels = np.array([class_indices.get(q.subtype, INVALID_CLASS) for q in questions])
    split = build_split(questions, (labels != INVALID_CLASS) & mask)
    is_usable = len(set(classes) - {CLEAR_SUBTYPE}) >= 2 and len(split.validation) > 0
    return Task("subtype", classes, labels, split) if is_usable else None
