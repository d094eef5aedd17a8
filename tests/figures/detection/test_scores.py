"""Plots of detector scores, against scikit-learn."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from topoviz.detection import INVALID_CLASS
from topoviz.detection.metrics import score_labels
from topoviz.figures.detection import scores
from topoviz.stats import Rate

MARKUP_TEXT = "<script>alert(1)</script>"


def build_score(detector, correct_count, n=100, kind="detector", baseline=0.6):
    labels = np.arange(n) % 2
    predicted = np.where(np.arange(n) < correct_count, labels, 1 - labels)
    return replace(
        score_labels("binary", detector, kind, predicted, labels, 2), length_accuracy=baseline
    )


def test_accuracy_plot_shows_interval_baseline_and_published_score(find_trace):
    detector_scores = [build_score("topology", 80), build_score("length", 60, kind="control")]
    chart = scores.plot_accuracy(detector_scores, ["ambigqa"])
    detector_trace = find_trace(chart, "detector")
    interval = (
        detector_trace.x[0] - detector_trace.error_x.arrayminus[0],
        detector_trace.x[0] + detector_trace.error_x.array[0],
    )
    assert interval == pytest.approx(Rate(80, 100).interval)
    assert find_trace(chart, "token count").x == (0.6, 0.6)
    assert find_trace(chart, "topology paper (7–8B").x == pytest.approx([0.789])
    assert "paper" not in str(scores.plot_accuracy(detector_scores, ["mine.csv"]).figure.data)


def test_ablation_plot_takes_every_published_score_from_table_4(find_trace):
    ablations = [build_score("topology", 80), build_score("entropy", 60, kind="ablation")]
    trace = find_trace(scores.plot_accuracy(ablations, ["situatedqa"]), "topology paper")
    assert trace.x == pytest.approx([0.86, 0.7407], abs=1e-4)


def test_accuracy_plot_draws_the_majority_class():
    detector_scores = [
        build_score("topology", 80),
        build_score("majority class", 25, kind="control"),
    ]
    [line] = scores.plot_accuracy(detector_scores, []).figure.layout.shapes
    assert line.x0 == 0.25


def test_prompt_without_valid_outputs_has_no_accuracy():
    invalid_score = score_labels(
        "binary", "few-shot", "prompt", np.full(9, INVALID_CLASS), np.zeros(9, int), 2
    )
    detector_scores = [build_score("topology", 80), invalid_score]
    chart = scores.plot_accuracy(detector_scores, [])
    assert all(1 not in item.y for item in chart.figure.data)
    assert chart.rows[1]["accuracy"] is None


def test_confusion_cells_match_sklearn_and_select_their_questions(tiny_study):
    results = tiny_study.contents.results["subtype"]
    task, score = results.task, scores.index_scores(results)["topology"]
    truth, classes = task.labels[task.split.test], range(len(task.classes))
    counts = confusion_matrix(truth, results.predictions["topology"], labels=classes)
    [plotted] = scores.plot_confusion_matrix(score, task.classes).figure.data
    for (true_class, predicted), count in np.ndenumerate(counts):
        cell = scores.get_selected_cell(score, [{"x": predicted, "y": true_class}])
        rows = scores.find_cell_rows(results, "topology", *cell)
        assert len(rows) == count
        assert {tiny_study.questions[row].subtype for row in rows} <= {task.classes[true_class]}
        if counts[true_class].any():
            assert plotted.z[true_class][predicted] == pytest.approx(
                count / counts[true_class].sum()
            )


def test_confusion_matrix_escapes_class_names():
    chart = scores.plot_confusion_matrix(build_score("probe", 70), [MARKUP_TEXT, "b"])
    content = str(json.loads(chart.figure.to_json()))
    assert "&lt;script" in content and "<script" not in content
