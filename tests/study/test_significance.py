"""Paired tests, the spread over seeds, and the test questions of a study with another seed."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest

import topoviz
from topoviz.data import load_questions
from topoviz.detection import INVALID_CLASS
from topoviz.detection.paired import compute_paired_tests
from topoviz.reporting.tables.csv import flatten_table
from topoviz.reporting.tables.paired import build_paired_table
from topoviz.stats import adjust_holm
from topoviz.study.contents import compute_overlap_key
from topoviz.study.evaluation import significance
from topoviz.study.evaluation.comparisons import load_unseen_questions

STUDY_PATH = Path(__file__).parents[1] / "format1" / "cache" / "studies" / "complete.topoviz"


@pytest.fixture(scope="module")
def study():
    return topoviz.load_study(STUDY_PATH)


def test_holm_steps_down_in_input_order():
    adjusted = adjust_holm([0.04, 0.005, 0.03, 0.9, 0.6])
    assert adjusted == pytest.approx([0.12, 0.025, 0.12, 1, 1])


def test_paired_tests_match_scipy_on_a_format_1_study(study):
    results = study.contents.results["binary"]
    labels = results.task.labels[results.task.split.test]
    tests = [test for test in topoviz.compare_detectors(study) if test.task == "binary"]
    assert len({frozenset((test.detector, test.baseline)) for test in tests}) == len(tests) > 6
    table = {row["against"]: row for row in flatten_table(build_paired_table(results))}
    for test, p_adjusted in zip(tests, adjust_holm([test.p for test in tests]), strict=True):
        first, second = (results.predictions[name] for name in (test.detector, test.baseline))
        changes = ((first == labels) * 1 - (second == labels))[second != INVALID_CLASS]
        discordant = changes[changes != 0]
        p = binomtest(int((discordant > 0).sum()), len(discordant)).pvalue if changes.any() else 1
        assert (test.difference, test.p) == pytest.approx((changes.mean(), p))
        assert table[test.baseline][test.detector] == pytest.approx(100 * changes.mean())
        assert table[test.baseline][f"{test.detector}: Holm"] == p_adjusted


def test_invalid_predictions_are_not_losses_of_the_baseline(study):
    results = study.contents.results["binary"]
    labels = results.task.labels[results.task.split.test]
    partial = np.where(np.arange(len(labels)) < 3, labels, INVALID_CLASS)
    predictions = results.predictions | {"combined": labels, "length": partial}
    tests = compute_paired_tests(replace(results, predictions=predictions))
    test = next(t for t in tests if (t.detector, t.baseline) == ("combined", "length"))
    assert (test.n, test.wins, test.p) == (3, 0, 1)


def test_seeds_are_summarized_by_mean_and_sample_deviation(study, monkeypatch):
    accuracies, score = [0.5, 0.6, 0.9], study.evaluate()[0]

    def fit_study(sources, model, *, seed, **options):
        assert sources == ["starter"]
        return SimpleNamespace(evaluate=lambda: [replace(score, accuracy=accuracies[seed])])

    monkeypatch.setattr(significance, "fit_study", fit_study)
    [summary] = topoviz.evaluate_seeds(iter(["starter"]), seed_count=3)
    expected = np.mean(accuracies), np.std(accuracies, ddof=1)
    assert (summary.accuracy, summary.accuracy_std) == pytest.approx(expected)


def test_transfer_to_a_studys_own_dataset_uses_its_test_split_and_no_partner(study):
    questions = load_questions(["starter:200"], seed=1)
    expected = [q.text for q in questions if q.split == "test"]
    kept = [q for q in questions if q.split == "test" or q.ill_posed]  # half of each fitted pair
    keys = [compute_overlap_key(q.text) for q in kept]
    resampled = study.with_contents(replace(study.contents, questions=kept, keys=keys))
    assert [q.text for q in load_unseen_questions(resampled, "starter:200")] == expected
