"""The token network, its blend with the linear probes, and attribution."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from topoviz.data import Question
from topoviz.detection import Detectors, Features, Split, Verdict, fit_probe
from topoviz.detection.attribution import compute_encoder_evidence
from topoviz.detection.encoder_training import train_encoder
from topoviz.detection.reliability import fit_margin_limit
from topoviz.detection.suffixes import (
    TEST_SUFFIXES,
    TRAINING_SUFFIXES,
    add_suffix,
    build_suffixed_copies,
)
from topoviz.detection.verdict import VerdictParts, blend_probes

SPLIT = Split(*np.split(np.arange(2400), [1800, 2100]))
CLASSES = np.resize([0, 1, 0, 2], 2400)
LABELS = (CLASSES > 0).astype(int)


@pytest.fixture(scope="module")
def fit():
    """The two subtypes shift the third token in opposite directions, which no linear probe sees."""
    generator = np.random.default_rng(0)
    tokens = generator.normal(size=(2400, 5, 8)).astype("f")
    tokens[:, 2, 0] += np.array([0, 8, -8])[CLASSES]
    encoder, head = train_encoder(tokens[SPLIT.train], CLASSES[SPLIT.train], 0)
    shape = (generator.normal(size=(2400, 3)) + LABELS[:, None]).astype("f")
    encoded = np.array([encoder.encode_question(question) for question in tokens])
    features = Features(LABELS, shape, shape, tokens.mean(1), shape, encoded)
    probes = [fit_probe(inputs, LABELS, SPLIT, [0.3]) for inputs in (features.summary, shape)]
    return tokens, encoder, features, VerdictParts(*probes, head)


def test_the_blend_learns_what_the_linear_probe_cannot_and_follows_the_prior(fit):
    _, _, features, parts = fit
    balanced, rare = (
        blend_probes(parts, features, LABELS, SPLIT.validation, p) for p in (0.5, 0.2)
    )
    inputs, labels = features.combined[SPLIT.test], LABELS[SPLIT.test]
    assert roc_auc_score(labels, parts.summary.predict_positive(features.summary[SPLIT.test])) < 0.6
    assert ((balanced.predict_positive(inputs) > 0.5) == labels).mean() > 0.97
    shift = balanced.compute_log_odds(inputs) - rare.compute_log_odds(inputs)
    np.testing.assert_allclose(shift, np.log(4), atol=1e-3)


@pytest.mark.parametrize("uses_topology", [True, False])
def test_only_the_blend_with_topology_reads_the_descriptors(fit, uses_topology):
    _, _, features, parts = fit
    probe = blend_probes(parts, features, LABELS, SPLIT.validation, 0.5, uses_topology)
    assert probe.weights[8:11].any() == uses_topology


def test_attribution_points_at_the_planted_token(fit):
    tokens, encoder, _, parts = fit
    rows = SPLIT.test[LABELS[SPLIT.test] == 1]
    tops = [compute_encoder_evidence(tokens[row], parts.encoded, encoder).argmax() for row in rows]
    assert np.mean(np.equal(tops, 2)) > 0.95


def test_suffixes_are_trained_only_on_training_questions_and_tested_on_other_suffixes():
    questions = [Question(f"Q{i}", split=("train", "test")[i % 2]) for i in range(200)]
    copies = build_suffixed_copies(questions)
    assert 10 < len(copies) < 40
    assert {copy.split for copy in copies} == {"train"}
    assert set(TEST_SUFFIXES).isdisjoint(TRAINING_SUFFIXES)
    assert add_suffix(Question("Who won?"), [", please"]).text == "Who won, please?"
    assert add_suffix(Question("who won"), [" Thanks!"]).text == "who won? Thanks!"


def test_the_margin_limit_flags_as_many_questions_as_are_wrong_and_finds_errors(fit):
    _, _, features, parts = fit
    probe, labels = parts.shape, LABELS[SPLIT.train]
    inputs = features.shape[SPLIT.train]
    limit = fit_margin_limit(probe, inputs, labels)
    detectors = Detectors({"combined": probe}, LABELS[:0], [], None, 10, margin_limit=limit)
    is_wrong, is_flagged = probe(inputs).argmax(1) != labels, detectors.find_unfamiliar(inputs)
    assert is_flagged.sum() == pytest.approx(is_wrong.sum(), abs=2)
    assert is_wrong[is_flagged].mean() > 2 * is_wrong[~is_flagged].mean()
    assert detectors.find_unfamiliar(np.full((1, 3), 50.0)).all()


@pytest.mark.parametrize(
    ("label", "probability", "expected"),
    [("ill-posed", 0.7, "when"), ("ill-posed", 0.55, None), ("clear", 0.9, None)],
)
def test_a_subtype_is_reported_only_if_it_is_likely(label, probability, expected):
    subtypes = {"when": probability, "where": 1 - probability}
    assert Verdict(0.5, label, subtypes, False, {}).subtype == expected
