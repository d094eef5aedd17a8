"""Neuron activation densities, against SciPy."""

import numpy as np
import pytest
from scipy.stats import gaussian_kde

from topoviz.errors import TopovizError
from topoviz.figures.detection import neurons


def test_densities_match_scipy_gaussian_kde():
    values, labels = np.random.default_rng(0).gamma(2, size=400), np.arange(400) % 2
    grid, curves = neurons.estimate_densities(values, labels)
    for label, name in enumerate(["clear", "ill-posed"]):
        np.testing.assert_allclose(curves[name], gaussian_kde(values[labels == label])(grid))


def test_constant_neuron_has_finite_density():
    _, curves = neurons.estimate_densities(np.ones(6), np.arange(6) % 2)
    assert np.isfinite(list(curves.values())).all()


def test_every_panel_marks_the_question_activation(tiny_study):
    contents, analysis = tiny_study.contents, tiny_study.contents.examples[0]
    figure = neurons.plot_activations(contents, analysis).figure
    markers = [item for item in figure.data if item.name == "this question"]
    neuron_indices = contents.neurons.ranking[: contents.neurons.k + 1]
    assert [marker.x[0] for marker in markers] == analysis.features.pooled[
        0, neuron_indices
    ].tolist()
    titles = [figure.layout[marker.xaxis.replace("x", "xaxis")].title.text for marker in markers]
    assert [int(title.split()[1]) for title in titles] == neuron_indices.tolist()
    assert "neighbour" in titles[-1]


def test_activation_rows_name_the_question(tiny_study, example):
    rows = neurons.plot_activations(tiny_study.contents, example).rows
    assert {row["curve"] for row in rows} == {"clear", "ill-posed", example.question}


def test_chosen_neuron_has_the_same_densities_as_in_the_full_figure(tiny_study):
    contents = tiny_study.contents
    stored = neurons.list_stored_neurons(contents.neurons)
    assert len(stored) == contents.settings.width
    neuron = stored[contents.neurons.k]
    expected = [row for row in neurons.plot_activations(contents).rows if row["neuron"] == neuron]
    assert neurons.plot_activations(contents, None, [neuron, neuron]).rows == expected
    with pytest.raises(TopovizError, match=f"neuron 999. Choose among .*{neuron}"):
        neurons.plot_activations(contents, None, [999])
