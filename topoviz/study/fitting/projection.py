"""The projection stage: fit PCA on training tokens, and select its rank."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from topoviz.arrays import Array
from topoviz.detection import Task, fit_probe
from topoviz.detection.tasks import build_binary_task, build_subtype_task
from topoviz.errors import TopovizError
from topoviz.study.fitting.context import FitContext
from topoviz.topology import DESCRIPTORS, Projection, barcode, compute_descriptors, fit_projection

CANDIDATE_RANKS = (8, 16, 32)
MAX_PCA_TOKENS = 4000
MAX_RANK_QUESTIONS = 3000  # of each split, for selecting the rank


def select_projection(context: FitContext, rank: int | None) -> tuple[Projection, dict[int, float]]:
    """Return the PCA projection, and the topology detector's validation accuracy by rank.

    If `rank` is None, the projection has the most accurate of `CANDIDATE_RANKS`.
    """
    hidden_size = context.model.hidden_size
    ranks = [rank] if rank else [r for r in CANDIDATE_RANKS if r <= hidden_size] or [hidden_size]
    context.progress("Fitting PCA", 0, 1)
    tokens = sample_training_tokens(context)
    token_count = tokens.shape[1]
    if min(ranks) > token_count:
        raise TopovizError(
            f"rank {min(ranks)} exceeds the {token_count} training tokens that PCA is fitted on. "
            "Choose a lower rank, or add questions."
        )
    ranks = [rank for rank in ranks if rank <= token_count]
    projection = fit_projection(tokens, max(ranks), context.seed)
    del tokens  # hundreds of megabytes
    accuracies = score_ranks(context, projection, ranks)
    return projection.truncate(max(accuracies, key=accuracies.__getitem__)), accuracies


def sample_training_tokens(context: FitContext) -> Array:
    """Return [layer, token, dim] states of random training questions, up to `MAX_PCA_TOKENS`."""
    model, train_rows = context.model, build_binary_task(context.questions).split.train
    tokens = np.empty((model.layer_count, MAX_PCA_TOKENS, model.hidden_size), np.float32)
    token_count = 0
    for row in np.random.default_rng(context.seed).permutation(train_rows):
        states = context.state_source.get_states(context.questions[row])
        states = states[:, : MAX_PCA_TOKENS - token_count]
        tokens[:, token_count : token_count + states.shape[1]] = states
        if (token_count := token_count + states.shape[1]) == MAX_PCA_TOKENS:
            break
    return tokens[:, :token_count]


def score_ranks(
    context: FitContext, projection: Projection, ranks: Sequence[int]
) -> dict[int, float]:
    """Return the validation accuracy, averaged over tasks, of `projection` cut to each rank."""
    questions = context.questions
    tasks = [
        replace(task, split=task.split.subsample(MAX_RANK_QUESTIONS, context.seed))
        for task in (build_binary_task(questions), build_subtype_task(questions))
        if task
    ]
    rows = sorted({row for task in tasks for row in (*task.split.train, *task.split.validation)})
    feature_count = len(DESCRIPTORS) * context.model.layer_count
    topology = np.zeros((len(ranks), len(questions), feature_count), np.float32)
    # All ranks at once: a lower rank's point cloud is the highest's with its last axes zeroed.
    axis_mask = (np.arange(max(ranks)) < np.c_[ranks])[:, None, None]
    for completed_count, row in enumerate(rows, 1):
        states = context.state_source.get_states(questions[row])
        clouds = np.concatenate(axis_mask * projection(states))
        topology[:, row] = compute_descriptors(barcode(clouds).lifetimes).reshape(len(ranks), -1)
        context.progress("Choosing the PCA rank", completed_count, len(rows))
    return {
        rank: float(np.mean([compute_validation_accuracy(inputs, task) for task in tasks]))
        for rank, inputs in zip(ranks, topology, strict=True)
    }


def compute_validation_accuracy(inputs: Array, task: Task) -> float:
    """Fit a linear probe on [question, feature] `inputs`, and score it on the validation split."""
    rows, probe = task.split.validation, fit_probe(inputs, task.labels, task.split)
    return float((probe(inputs[rows]).argmax(1) == task.labels[rows]).mean())
