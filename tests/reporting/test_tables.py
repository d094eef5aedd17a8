"""The values in the result tables and their summaries."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from topoviz.detection import INVALID_CLASS
from topoviz.detection.metrics import score_labels
from topoviz.reporting.tables import detection, neurons, steering
from topoviz.reporting.tables.csv import flatten_table
from topoviz.reporting.tables.steering import build_label_cell
from topoviz.reporting.tables.text import format_cell
from topoviz.stats import Rate
from topoviz.steering import METHOD_SPECS, Hyperparameters, Outcome, Sweep, Trial


def build_score(detector, correct_count, kind="detector", length_accuracy=0.6):
    """Score 100 questions of two balanced classes."""
    labels = np.arange(100) % 2
    predicted = np.where(np.arange(100) < correct_count, labels, 1 - labels)
    score = score_labels("binary", detector, kind, predicted, labels, 2)
    return replace(score, length_accuracy=length_accuracy)


def build_trial(method, generic_count, question_count=20):
    labels = ["generic"] * generic_count + ["unacceptable"] * (question_count - generic_count)
    return Trial(method, Hyperparameters(2, 1.2345, 5), labels)


def build_sweep(*trials):
    outcomes = {trial.method: Outcome(trial, [], 3.0, 0.0125, Rate(1, 8), None) for trial in trials}
    return Sweep("a judge", 32, [], np.arange(40), outcomes, Rate(0, 0), Rate(0, 0), {})


def test_score_table_holds_the_accuracy_its_interval_and_the_published_score():
    table = detection.build_score_table([build_score("topology", 80)], ["ambigqa"])
    [row] = flatten_table(table)
    expected_interval = binomtest(80, 100).proportion_ci(method="wilson")
    assert (row["accuracy (95%)"], row["token count alone"], row["n"]) == (0.8, 0.6, 100)
    interval = row["accuracy (95%): low"], row["accuracy (95%): high"]
    assert interval == pytest.approx(tuple(expected_interval))
    assert row["topology paper (7–8B)"] == pytest.approx(0.789)
    assert "neuron paper (7–8B)" not in row


def test_prompt_baseline_without_valid_predictions_has_no_accuracy():
    predicted, labels = np.full(9, INVALID_CLASS), np.zeros(9, int)
    invalid_score = score_labels("binary", "few-shot", "prompt", predicted, labels, 2)
    _, row = detection.build_score_table([build_score("topology", 80), invalid_score], [])
    assert row["accuracy (95%)"] is None and row["macro-F1"] is None
    assert format_cell(row["n"]) == "0 valid of 9"


def test_length_summary_requires_a_lead_beyond_the_confidence_interval():
    scores = [build_score("probe", 90), build_score("topology", 65)]
    length = build_score("length", 60, kind="control")
    summary, has_passed = detection.summarize_length_control([*scores, length])
    assert "Clearly better: probe." in summary and "within the interval: topology." in summary
    assert not has_passed
    assert detection.summarize_length_control([scores[0], length])[1]


def test_length_summary_reports_a_stronger_majority_class_baseline():
    length = replace(build_score("length", 30, kind="control"), confusion=[[20, 60], [10, 10]])
    topology = build_score("topology", 70, length_accuracy=0.3)
    summary, has_passed = detection.summarize_length_control([topology, length])
    assert "majority class scores 80.0%. No better than that: topology." in summary
    assert not has_passed


def test_transfer_to_clear_questions_reports_only_the_false_positive_rate():
    score = score_labels("binary", "probe", "transfer", np.arange(10) // 8, np.zeros(10, int), 2)
    [row] = detection.build_transfer_table({"trivia.txt": score})
    assert row["clear flagged (false alarms)"] == Rate(2, 10)
    assert row["ill-posed flagged"] is None


def test_neuron_summary_reports_a_dense_signal_and_length_correlation(tiny_study):
    fitted = tiny_study.contents.neurons
    dense = replace(fitted, sparse=False, length_correlation=np.ones_like(fitted.weights))
    summary, has_passed = neurons.summarize_neurons(replace(tiny_study.contents, neurons=dense))
    assert "no sparse neurons" in summary and "Mostly a measure of length" in summary
    assert not has_passed


def test_auroc_interval_matches_hanley_and_mcneil():
    low, high = neurons.compute_auroc_interval(0.893, 51, 58)
    standard_error = (high - low) / 2 / 1.96
    assert standard_error == pytest.approx(0.032, abs=0.001)  # the paper's worked example


def test_overlap_table_excludes_studies_of_another_layer(tiny_study):
    contents = tiny_study.contents
    other_layer = replace(contents, settings=replace(contents.settings, layer=4))
    others = [tiny_study.with_contents(other_layer), tiny_study.with_contents(contents)]
    reference_row, copy_row = neurons.build_overlap_table(tiny_study, others, top_count=8)
    assert reference_row["chosen here too"] is None
    assert copy_row["chosen here too"] == copy_row["chosen neurons"]
    assert format_cell(copy_row["top ranks in common"]) == "8 of 8 (2.0 by chance)"


def test_methods_are_compared_on_their_common_questions():
    sweep = build_sweep(
        build_trial("local", 10, 40), build_trial("random", 0, 10), build_trial("global", 40, 40)
    )
    global_row, random_row = table = steering.build_comparison_table(sweep)
    assert random_row["comparison"] == "local against random" and random_row["n"] == 10
    assert format_cell(random_row["total acceptable"]) == "better: 100% against 0%, p = 0.002"
    assert format_cell(global_row["total acceptable"]) == "worse: 25% against 100%, p < 0.001"
    assert format_cell(global_row["grounded"]).startswith("no clear difference")
    expected_p = binomtest(0, 30).pvalue
    assert flatten_table(table)[0]["total acceptable: p"] == pytest.approx(expected_p)


def test_steering_table_exports_unrounded_hyperparameters():
    table = steering.build_steering_table(build_sweep(build_trial("local", 5)), [])
    assert format_cell(table[0]["setting"]) == "layer 2, α 1.23, k 5"
    [row] = flatten_table(table)
    assert (row["setting: layer"], row["setting: alpha"], row["setting: k"]) == (2, 1.2345, 5)


def test_tables_include_an_unregistered_method():
    assert "custom" not in METHOD_SPECS
    sweep = build_sweep(*(build_trial(name, 5) for name in ("custom", "neurons", "reverse")))
    tables = {table.file_stem: table.rows for table in steering.build_result_tables(sweep, [])}
    [row] = tables["topology-steering"]
    assert (row["method"], row["total"].value) == ("custom", 0.25)
    assert [row["measure"] for row in tables["neuron-steering"]] == ["abstains under neurons"]
    cost_row = tables["steering-costs"][0]
    assert (cost_row["method"], cost_row["clear: false abstention rate"]) == ("custom", Rate(1, 8))


def test_label_cell_shows_behaviour_and_exports_stored_label():
    cell = build_label_cell("unacceptable")
    assert format_cell(cell) == "answers directly"
    assert flatten_table([{"Label": cell}]) == [{"Label": "unacceptable"}]
