from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

import topoviz
from topoviz import TopovizError
from topoviz.detection import DETECTOR_SPECS, Detector
from topoviz.stats import compute_mcnemar_p
from topoviz.steering import METHOD_SPECS, Hyperparameters, Method, Trial
from topoviz.steering.directions import principal_contrast
from topoviz.steering.judge import Judge
from topoviz.steering.search import search_grid
from topoviz.study.fitting.steering import build_example_texts

QUESTION = "Who won the final?"


def get_added_vector(request):
    return request.intervention.alpha * request.intervention.vectors[0]


def test_global_and_local_are_equation_7(tiny_study):
    study, examples = tiny_study, tiny_study.steering.examples
    texts, layer = build_example_texts(study.questions, examples), study.settings.layer
    pooled = np.array([study.analyze(text, pca=False).clouds[layer - 1].mean(0) for text in texts])
    z = study.contents.scaler(study.analyze(QUESTION).features.topology)
    means = {}
    for side in True, False:
        rows = np.flatnonzero(examples.abstains == side)
        nearest = NearestNeighbors(n_neighbors=4).fit(examples.topology[rows]).kneighbors(z)[1][0]
        means[side] = np.array([pooled[rows].mean(0), pooled[rows[nearest]].mean(0)])
    requests = study.plan(QUESTION, ["global", "local"], alpha=2, k=4)
    np.testing.assert_allclose(
        [*map(get_added_vector, requests)], 2 * (means[True] - means[False]), atol=0.01
    )


def test_controls_match_the_local_norm_but_not_its_direction(tiny_study):
    local, *controls = tiny_study.plan(
        QUESTION, ["local", "random", "random-neighbours", "length-neighbours"], k=3
    )
    for control in controls:
        assert control.norm == pytest.approx(local.norm)
        assert not np.allclose(get_added_vector(control), get_added_vector(local))


def test_equal_norms_match_the_first_vector(tiny_study):
    requests = tiny_study.plan(
        QUESTION, ["none", "global", "local"], alpha=3, k=2, equal_norms=True
    )
    assert requests[1].intervention.alpha == pytest.approx(3)
    assert [request.norm for request in requests] == pytest.approx(
        [0, requests[1].norm, requests[1].norm]
    )


def test_neuron_steering_is_masked_and_reverse_negates_it(tiny_study):
    forward, reverse = map(get_added_vector, tiny_study.plan(QUESTION, ["neurons", "reverse"]))
    assert set(np.flatnonzero(forward)) == set(tiny_study.contents.neurons.selected)
    np.testing.assert_array_equal(reverse, -forward)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_contrast_is_the_first_principal_axis_oriented_towards_abstention(sign):
    abstaining, clear = np.random.default_rng(0).normal(size=(2, 50, 8))
    abstaining[:, 2] += 6 * sign
    axis = principal_contrast(abstaining, clear)
    assert abs(axis @ PCA(1).fit(np.vstack([abstaining, clear])).components_[0]) == pytest.approx(1)
    assert axis[2] * sign > 0.9


def test_auto_and_gated_act_only_when_their_detector_fires(tiny_study):
    query = tiny_study.analyzer.build_query(QUESTION, tiny_study.analyze(QUESTION).features)
    for verdict in True, False:
        modified = replace(query, is_ill_posed=verdict, neurons_fire=not verdict)
        auto, gated = tiny_study.plan(modified, ["auto", "gated"])
        assert (bool(auto.intervention), bool(gated.intervention)) == (verdict, not verdict)


def test_batched_and_streamed_responses_match_single_ones(tiny_study):
    questions, methods = [QUESTION, "how big is it"], list(METHOD_SPECS)
    batched = [(a.method, a.response) for a in tiny_study.steer(questions, methods, 6)]
    single = [tiny_study.steer(q, [m], 6)[0] for q in questions for m in methods]
    assert batched == [(a.method, a.response) for a in single]
    *_, streamed = tiny_study.stream(tiny_study.plan(QUESTION, methods), 6)
    assert streamed == [a.response for a in single[: len(methods)]]


def test_steering_changes_states_from_its_layer_on(tiny_study):
    [request] = tiny_study.plan(QUESTION, ["global"])
    change = abs(
        tiny_study.compute_steered_clouds(request) - tiny_study.analyze(QUESTION).clouds
    ).max((1, 2))
    assert (change > 1e-2).tolist() == [
        layer >= request.hyperparameters.layer for layer in (1, 2, 3, 4)
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": ["loud"]}, "Unknown method 'loud'"),
        ({"k": 0}, "^k must"),
        ({"alpha": float("nan")}, "^alpha must"),
        ({"max_new_tokens": 10**6}, "^max_new_tokens must"),
    ],
)
def test_steer_rejects_invalid_arguments(tiny_study, arguments, message):
    with pytest.raises(TopovizError, match=message):
        tiny_study.steer(QUESTION, **arguments)


def test_a_model_that_never_abstains_is_offered_induced_examples(tiny_model, question_file):
    study = topoviz.fit_study(question_file, tiny_model())
    with pytest.raises(TopovizError, match="--induce"):
        study.steer(QUESTION)
    direct = Judge("mock", "", lambda questions, _: ["unacceptable"] * len(questions))
    swept = topoviz.sweep_study(study, ["learned"], alphas=[0.5], test=2, judge=direct)
    assert [a.alpha for a in swept.steer(QUESTION, ["none", "learned"], 2)] == [None, 0.5]


def test_the_pruned_search_finds_the_best_cell_with_fewer_responses():
    cells, question_counts = [("global", Hyperparameters(1, alpha)) for alpha in range(12)], {}

    def run_trials(cells, size):
        question_counts.update(dict.fromkeys(cells, size))
        hits = [size - abs(choice.alpha - 7) for _, choice in cells]
        return [
            Trial(*cell, ["generic"] * hit + ["neither"] * (size - hit))
            for cell, hit in zip(cells, hits, strict=True)
        ]

    trials, best = search_grid(cells, 48, run_trials, prune=True)
    assert (best["global"].choice.alpha, len(trials)) == (7, 12)
    assert sum(question_counts.values()) < 12 * 48 / 2


def test_a_sweep_chooses_on_validation_questions_and_reports_on_test_ones(tiny_study):
    splits = {q.text: q.split for q in tiny_study.questions}
    methods, alpha = ["global", "local"], 9.0
    grounded_pairs = {
        (a.question, a.response)
        for split, strength in [("validation", alpha), ("test", 30.0)]
        for a in tiny_study.steer(
            [text for text in splits if splits[text] == split], methods, 32, alpha=strength, k=5
        )
    }

    def classify(questions, responses):
        pairs = zip(questions, responses, strict=True)
        return ["grounded" if pair in grounded_pairs else "unacceptable" for pair in pairs]

    swept = topoviz.sweep_study(
        tiny_study, methods, ks=[5], alphas=[4, alpha, 30], judge=Judge("mock", "", classify)
    )
    layer, sweep = tiny_study.settings.layer, swept.contents.sweep
    assert [request.hyperparameters for request in swept.plan(QUESTION, methods)] == [
        Hyperparameters(layer, alpha),
        Hyperparameters(layer, alpha, 5),
    ]
    assert {swept.questions[row].split for row in sweep.rows} == {"test"}
    assert sweep.outcomes["global"].trial.rates["total"].value < 0.5


def test_mcnemar_p_is_an_exact_binomial_test_on_discordant_pairs():
    first, second = "a" * 9 + "b" * 2 + "ab", "b" * 9 + "a" * 2 + "ab"
    assert compute_mcnemar_p(first, second, ["a"]) == pytest.approx(binomtest(2, 11).pvalue)


def test_every_enum_member_has_a_spec():
    assert list(METHOD_SPECS) == list(Method)
    assert list(DETECTOR_SPECS) == list(Detector)


def test_answers_report_limited_neighbours_and_the_vector_source(tiny_study):
    abstains = tiny_study.steering.examples.abstains
    methods = ["none", "global", "local"]
    answers = tiny_study.steer(QUESTION, methods, 1, k=250, directions_from=tiny_study)
    assert [answer.vector_source for answer in answers] == ["", "tiny", ""]
    assert answers[2].neighbour_counts == (abstains.sum(), (~abstains).sum())
    assert tiny_study.steer(QUESTION, "local", 1, k=3)[0].neighbour_counts is None
