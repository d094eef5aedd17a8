"""The trained metric and the isolated word, on hidden states with a planted token."""

from types import SimpleNamespace

import gudhi
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score

from topoviz.detection import metric_losses
from topoviz.detection.isolation import find_isolated_word
from topoviz.detection.metric_training import MetricExample, train_metrics
from topoviz.detection.words import find_marked_tokens
from topoviz.progress import ignore_progress
from topoviz.topology import Metric, barcode, compute_descriptors
from topoviz.topology.spaces import compute_isolation

TOKEN_COUNT = 7


def sample_questions(count, seed):
    """In ill-posed questions, one token is shifted along an axis that has little variance."""
    generator = np.random.default_rng(seed)
    states = generator.normal(size=(count, 2, TOKEN_COUNT, 24)).astype("f")
    states[..., 0] *= 0.1
    labels, positions = np.arange(count) % 2, generator.integers(TOKEN_COUNT, size=count)
    states[np.arange(count), :, positions, 0] += labels[:, None]
    return states, labels, positions


def test_training_isolates_a_planted_token_and_shuffled_labels_do_not():
    states, labels, positions = sample_questions(500, seed=0)
    marks = (np.arange(TOKEN_COUNT) == positions[:, None]) & (labels[:, None] == 1)
    examples = [MetricExample(s.copy, mask) for s, mask in zip(states, marks, strict=True)]
    losses = [
        metric_losses.LabelLoss(labels, 2, uses_marks=True),
        metric_losses.LabelLoss(np.random.default_rng(0).permutation(labels), 2, uses_marks=False),
        metric_losses.SubtypeLoss(labels, 2),
    ]
    trained, shuffled, subtype = train_metrics(examples, losses, 0, ignore_progress)
    states, labels, positions = sample_questions(200, seed=1)

    def compute_auroc(project):
        return roc_auc_score(labels, [barcode(project(s)).lifetimes.max() for s in states])

    assert compute_auroc(trained) > 0.95
    assert compute_auroc(lambda s: subtype(s)[1:]) > 0.9  # the second layer starts on class 1
    assert compute_auroc(shuffled) < 0.85
    assert compute_auroc(lambda s: s) < 0.65
    isolated = np.array([compute_isolation(barcode(trained(s))).mean(0).argmax() for s in states])
    assert (isolated == positions)[labels == 1].mean() > 0.9


@given(st.integers(0, 1000), st.integers(2, 9))
def test_differentiable_descriptors_match_gudhi_and_isolation_matches_scipy(seed, token_count):
    cloud = np.random.default_rng(seed).normal(size=(token_count, 3))
    tree = gudhi.RipsComplex(points=cloud).create_simplex_tree(1)
    tree.compute_persistence()
    expected = np.sort(tree.persistence_intervals_in_dimension(0)[:, 1])[:-1]
    lifetimes = metric_losses.compute_lifetimes(torch.tensor(cloud[None]))[0]
    np.testing.assert_allclose(lifetimes, expected)
    descriptors = metric_losses.compute_descriptors(lifetimes)
    np.testing.assert_allclose(descriptors, compute_descriptors(expected), atol=1e-5)
    nearest = KDTree(cloud).query(cloud, 2)[0][:, 1]
    np.testing.assert_allclose(compute_isolation(barcode(cloud[None]))[0], nearest)


def test_a_tokens_norm_does_not_move_it_under_the_metric():
    generator = np.random.default_rng(0)
    metric = Metric(generator.normal(size=(2, 6, 3)).astype(np.float16))
    states = generator.normal(size=(2, 4, 6)).astype("f")
    np.testing.assert_allclose(metric(states * np.c_[[1, 200, 1, 1]]), metric(states), atol=1e-5)


def build_prompt(pieces):
    """The first and last of `pieces` are template tokens, which the span includes."""
    stops = np.cumsum(list(map(len, pieces))).tolist()
    return SimpleNamespace(
        text="".join(pieces),
        question="".join(pieces[1:-1]),
        question_offset=stops[0],
        offsets=list(zip([0, *stops], stops, strict=False)),
        start=0,
        stop=len(pieces),
    )


@pytest.mark.parametrize(("position", "expected"), [(1, "Is"), (4, "Zorb-9"), (5, "Zorb-9")])
def test_the_isolated_word_is_a_whole_word_of_the_question(position, expected):
    prompt = build_prompt(["user\n", "Is", " the", " “", "Zorb", "-9", "”?", "end"])
    clouds = np.zeros((1, 8, 1))
    clouds[0, [0, 6, 7, position], 0] = 100, 200, 300, 5
    isolated = find_isolated_word(prompt, clouds)
    assert (isolated.text, isolated.token_index) == (expected, position)
    assert np.flatnonzero(find_marked_tokens(prompt, "Zorb")).tolist() == [4, 5]
    assert not find_marked_tokens(prompt, "").any()
    assert find_isolated_word(build_prompt(["user\n", "?", "end"]), clouds[:, :3]) is None
