"""Plots of retrieved neighbours and sweep results."""

import numpy as np
import pytest

from topoviz.figures.detection import atlas
from topoviz.figures.steering import sweep
from topoviz.stats import Rate
from topoviz.steering import Hyperparameters, Outcome, Sweep, Trial


def build_trial(method, choice, grounded, generic, n=20):
    labels = ["grounded"] * grounded + ["generic"] * generic
    return Trial(method, choice, labels + ["unacceptable"] * (n - len(labels)))


def build_sweep(cells, *test_trials):
    outcomes = {item.method: Outcome(item, [], None, None, None, None) for item in test_trials}
    return Sweep("another judge", 32, cells, np.arange(20), outcomes, Rate(0, 0), Rate(0, 0), {})


def test_plotted_neighbours_are_the_nearest_abstaining_examples(tiny_study, find_trace):
    questions, analysis = atlas.QuestionAtlas(tiny_study), tiny_study.contents.examples[0]
    [request] = tiny_study.plan(analysis, ["local"], k=3)
    chart, examples = (
        sweep.plot_neighbours(questions, analysis, request),
        tiny_study.steering.examples,
    )
    vector = tiny_study.contents.scaler(analysis.features.topology[0])
    distances = np.sort(np.linalg.norm(examples.topology - vector, axis=1)[examples.abstains])
    assert [row["distance"] for row in chart.rows[:3]] == pytest.approx(distances[:3], abs=0.01)
    assert len(find_trace(chart, "D+ (abstained), retrieved").x) == 3


def test_pruned_grid_labels_each_alpha_and_outlines_the_selection():
    candidates = [
        Hyperparameters(2, 1.5, 5),
        Hyperparameters(2, 3.0, 5),
        Hyperparameters(3, 0.7, 5),
        Hyperparameters(3, 1.1, 5),
    ]
    cells = [build_trial("local", choice, i, i) for i, choice in enumerate(candidates)]
    chart = sweep.plot_sweep_grid(build_sweep(cells[::-1], cells[2]), "local")
    [heatmap], [box] = chart.figure.data, chart.figure.layout.shapes
    assert np.array(heatmap.z).tolist() == [[0, 0.1], [0.2, 0.3]]
    assert "α 0.7" in heatmap.text[1][0] and (box.x0, box.y0) == (-0.5, 0.5)
    assert "Judged by another judge" in chart.caption


def test_steering_rates_use_the_sample_size_of_each_method(find_trace):
    choice = Hyperparameters(2, 1.0)
    trials = [
        build_trial("local", choice, 0, 10, 40),
        build_trial("random", choice, 0, 0, 10),
        build_trial("global", choice, 0, 40, 40),
    ]
    chart = sweep.plot_steering_rates(build_sweep([], *trials))
    assert find_trace(chart, "total").x == (0.25, 0, 1)
