"""The controls, the neuron baselines and the paper protocol, on synthetic features."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from topoviz import TopovizError
from topoviz.data import Question
from topoviz.data.splits import assign_splits
from topoviz.detection import Features, Split, experiments, fit_probe
from topoviz.detection.neurons import find_neurons
from topoviz.detection.protocol import sample_neuron_split, sample_neuron_test_rows
from topoviz.detection.tasks import build_binary_task
from topoviz.progress import ignore_progress
from topoviz.study.fitting.pipeline import resolve_span


def build_pairs(pair_count):
    return assign_splits(
        [
            Question(f"{name} {index}", name == "a", subtype, pair=str(index))
            for index in range(pair_count)
            for name, subtype in (("a", ("when", "where")[index % 2]), ("b", "none"))
        ]
    )


@pytest.fixture(scope="module")
def paper_fit():
    """Neurons 0 to 4 encode the label, and neuron 7 only which ill-posed subtype it is."""
    questions, generator = build_pairs(100), np.random.default_rng(0)
    pooled = generator.normal(size=(200, 8)).astype("f")
    pooled[:, :5] += 2 * np.array([[q.ill_posed] for q in questions])
    pooled[:, 7] += [{"when": 6, "where": -6, "none": 0}[q.subtype] for q in questions]
    noise = generator.normal(size=(200, 1, 3)).astype("f")
    lengths = generator.integers(4, 9, 200)
    features = Features(lengths, noise, pooled, pooled, noise[:, 0], pooled[:, :0], noise)
    controls = experiments.ControlFeatures(*[noise[:, 0]] * 7)
    task = build_binary_task(questions)
    verdict = fit_probe(features.combined, task.labels, task.split, [0.3])
    training_sizes, fit = set(), LogisticRegression.fit

    def record_fit(model, inputs, labels):
        training_sizes.add(len(labels))
        return fit(model, inputs, labels)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LogisticRegression, "fit", record_fit)
        patch.setattr(experiments, "C_GRID", [0.3])
        _, neurons, results = experiments.fit_detection(
            questions, features, controls, (verdict, verdict), 0, ignore_progress, "paper"
        )
    return neurons, results, training_sizes


def test_subtype_neurons_are_ranked_on_the_subtype_labels(paper_fit):
    neurons, results, _ = paper_fit
    assert 7 not in neurons.ranking[:5]
    score = next(score for score in results["subtype"].scores if score.detector == "five neurons")
    assert score.accuracy > 0.9  # the binary ranking allows 0.75


def test_majority_class_matches_scikit_learn(paper_fit):
    results = paper_fit[1]["subtype"]
    labels, split = results.task.labels, results.task.split
    reference = DummyClassifier().fit(split.train[:, None], labels[split.train])
    score = next(score for score in results.scores if score.detector == "majority class")
    assert score.accuracy == reference.score(split.test[:, None], labels[split.test])
    assert score.kind == "control"


def test_paper_protocol_fits_no_test_row_and_selects_k_on_them(paper_fit):
    neurons, results, training_sizes = paper_fit
    assert training_sizes == {128, 160}
    assert neurons.noise_accuracy[neurons.k] == neurons.noise_accuracy.min()
    assert results["binary"].scores[-1].detector == "neurons on the neuron paper's split"


def test_neuron_split_has_the_papers_sizes_and_separates_no_pair():
    questions = build_pairs(1400)
    split = sample_neuron_split(questions)
    fitted = [questions[row] for row in (*split.train, *split.validation)]
    tested = [questions[row] for row in sample_neuron_test_rows(questions, split, 0)]
    assert np.bincount([q.ill_posed for q in fitted]).tolist() == [400, 400]
    assert np.bincount([q.ill_posed for q in tested]).tolist() == [1000, 1000]
    assert {q.pair for q in fitted}.isdisjoint(q.pair for q in tested)
    assert len(split.test) == 560


def test_stored_activations_keep_a_small_variance_beyond_the_float16_range():
    labels, split = np.arange(60) % 2, Split(*np.split(np.arange(60), 3))
    pooled = 1e5 + 10 * np.random.default_rng(0).normal(size=(60, 12)).astype("f")
    neurons = find_neurons(fit_probe(pooled, labels, split), pooled, labels, 1 + labels, split)
    assert neurons.activations.dtype == np.float16
    for rank, neuron in enumerate(neurons.ranking):
        assert neurons.get_activations(rank) == pytest.approx(pooled[split.test, neuron], abs=0.05)


def test_the_protocol_sets_the_span():
    assert [resolve_span(None, name) for name in ("standard", "paper")] == ["question", "prompt"]
    with pytest.raises(TopovizError, match="uses the span 'prompt'"):
        resolve_span("question", "paper")
    with pytest.raises(TopovizError, match="Unknown protocol 'papers'"):
        resolve_span(None, "papers")
