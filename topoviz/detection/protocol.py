"""The evaluation protocols: ours, and the papers' as far as they state it."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from topoviz.arrays import Array
from topoviz.data import Question
from topoviz.data.splits import find_linked_groups, sample_balanced
from topoviz.detection.probe import Split
from topoviz.detection.tasks import build_split

# For each class, in section 4.1 of the neuron paper:
NEURON_TRAIN_COUNT, NEURON_TEST_COUNT = 400, 1000
NEURON_SPLIT_SUFFIX = " on the neuron paper's split"  # of the scores on that paper's test size
PAPER_PROTOCOL_NOTE = (
    "Paper protocol: every prompt token is used, and the linear probes are refitted with the "
    f"validation questions. The binary probe and neurons detectors train on at most "
    f"{NEURON_TRAIN_COUNT} questions per class. The neuron count and a sweep's hyperparameters are "
    "selected on the test questions, so those results are optimistic."
)


class FitProtocol(StrEnum):
    """Studies store, and functions accept, the plain string."""

    STANDARD = "standard"
    PAPER = "paper"


def get_protocol_note(protocol: str) -> str:
    """Return the caveat to show beside results, or "" under the standard protocol."""
    return PAPER_PROTOCOL_NOTE if protocol == FitProtocol.PAPER else ""


def sample_neuron_split(questions: Sequence[Question]) -> Split:
    """Return the split with train and validation cut to the neuron paper's training size."""
    fitted = [question for question in questions if question.split != "test"]
    sampled = {question.id for question in sample_balanced(fitted, 2 * NEURON_TRAIN_COUNT)}
    return build_split(
        questions, np.array([q.split == "test" or q.id in sampled for q in questions])
    )


def sample_neuron_test_rows(questions: Sequence[Question], split: Split, seed: int) -> Array:
    """Return the neuron paper's test size of rows that are not linked to a fitted row."""
    fitted = {*split.train.tolist(), *split.validation.tolist()}
    groups = [group for group in find_linked_groups(questions) if fitted.isdisjoint(group)]
    rows = np.random.default_rng(seed).permutation([row for group in groups for row in group])
    is_ill_posed = np.array([bool(questions[row].ill_posed) for row in rows])
    by_class = rows[is_ill_posed][:NEURON_TEST_COUNT], rows[~is_ill_posed][:NEURON_TEST_COUNT]
    return np.sort(np.concatenate(by_class))
