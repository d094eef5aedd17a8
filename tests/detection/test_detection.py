import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from topoviz.data import to_questions
from topoviz.detection import INVALID_CLASS, Split, fit_probe, normalize_question
from topoviz.detection.baselines import info_gain, load_prompts, parse_class, parse_reply
from topoviz.detection.metrics import compute_auroc, score_labels, score_probabilities
from topoviz.detection.neurons import NOISE_SCALE, find_neurons, noise_curve
from topoviz.detection.probe import ColumnStack
from topoviz.detection.words import score_top_words
from topoviz.stats import Rate

SPLIT = Split(*np.split(np.arange(1500), [700, 1000]))
LABELS = np.arange(1500) % 2
LENGTHS = np.random.default_rng(1).integers(4, 12, 1500)


def sample_noise(feature_count=60):
    return np.random.default_rng(0).normal(size=(1500, feature_count)).astype("f")


@given(st.integers(0, 1000), st.integers(2, 5))
def test_scores_match_scikit_learn(seed, classes):
    generator = np.random.default_rng(seed)
    labels, p = np.arange(60) % classes, generator.dirichlet(np.ones(classes), 60)
    score = score_probabilities("t", "d", "k", p, labels, np.ones(60))
    reference = metrics.precision_recall_fscore_support(
        labels, p.argmax(1), average="macro", zero_division=0
    )
    assert (score.precision, score.recall, score.macro_f1) == pytest.approx(reference[:3])
    assert score.accuracy == pytest.approx(metrics.accuracy_score(labels, p.argmax(1)))
    expected = metrics.roc_auc_score(labels, p[:, 1] if classes == 2 else p, multi_class="ovr")
    assert score.auroc == pytest.approx(expected)
    assert score.confusion == metrics.confusion_matrix(labels, p.argmax(1)).tolist()


@given(st.integers(0, 50), st.integers(1, 50))
def test_intervals_match_scipy_wilson(count, failure_count):
    expected = binomtest(count, count + failure_count).proportion_ci(method="wilson")
    assert Rate(count, count + failure_count).interval == pytest.approx(tuple(expected), abs=1e-6)


def test_within_equal_lengths_a_length_detector_is_at_chance():
    lengths = LENGTHS + 3 * LABELS
    assert compute_auroc(lengths, LABELS) > 0.75
    assert compute_auroc(lengths, LABELS, lengths) == 0.5


def test_invalid_outputs_are_counted_and_not_scored():
    score = score_labels(
        "t", "d", "k", np.array([1, INVALID_CLASS, 0, 0]), np.array([1, 1, 0, 1]), 2
    )
    assert (score.n, score.valid, score.accuracy) == (4, 3, pytest.approx(2 / 3))


def test_probe_matches_scikit_learn_and_a_prior_scales_its_odds():
    features = sample_noise(8) * np.arange(1, 9) + LABELS[:, None]
    probe = fit_probe(features, LABELS, SPLIT, [0.3])
    scaled = StandardScaler().fit(features[SPLIT.train]).transform(features)
    reference = LogisticRegression(alpha=1 / 0.3).fit(scaled[SPLIT.train], LABELS[SPLIT.train])
    odds, shifted_odds = (
        p(features)[:, 1] / p(features)[:, 0] for p in (probe, probe.apply_prior(0.2))
    )
    assert np.corrcoef(np.log(odds), reference.decision_function(scaled))[0, 1] > 0.9999
    np.testing.assert_allclose(shifted_odds, odds / 4, rtol=1e-4)


@pytest.mark.parametrize("rows", [slice(None), slice(1400, 2000), np.arange(1500)[::-1]])
def test_column_stack_matches_hstack(rows):
    tables = [sample_noise(5), LENGTHS[:, None].astype("f")]
    np.testing.assert_array_equal(ColumnStack(tables)[rows], np.hstack(tables)[rows])


def fit_neurons(features, lengths=LENGTHS):
    return find_neurons(fit_probe(features, LABELS, SPLIT), features, LABELS, lengths, SPLIT)


def test_a_planted_neuron_is_sparse_and_a_distributed_signal_is_not():
    planted = sample_noise()
    planted[:, 17] += 3 * LABELS
    neurons = fit_neurons(planted)
    assert (neurons.selected.tolist(), neurons.sparse) == ([17], True)
    assert neurons.mean_gap[0] == pytest.approx(3, abs=0.2)
    assert not fit_neurons(sample_noise(200) + 0.3 * LABELS[:, None]).sparse


def test_a_length_neuron_is_at_chance_within_equal_lengths():
    lengths, features = LENGTHS + 5 * LABELS, sample_noise()
    features[:, 3] = 500 / lengths
    neurons = fit_neurons(features, lengths)
    assert neurons.ranking[0] == 3
    assert neurons.length_correlation[0] > 0.999
    assert neurons.aurocs[0] > 0.85
    assert neurons.aurocs_equal_length[0] == 0.5


def test_the_noise_curve_equals_noise_added_to_the_neurons_themselves():
    features = sample_noise() + 0.5 * LABELS[:, None]
    probe = fit_probe(features, LABELS, SPLIT)
    top, noisy = np.argsort(-abs(probe.direction))[:10], np.tile(features, (10, 1))
    generator = np.random.default_rng(5)
    noisy[:, top] += NOISE_SCALE * probe.scaler.deviation[top] * generator.normal(size=(15000, 10))
    expected = (probe(noisy).argmax(1) == np.tile(LABELS, 10)).mean()
    assert noise_curve(probe, features, LABELS, [10], 0)[0] == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("typed", ["who won it", "WHO WON IT?", "Who Won It ?", " Who won it.\n"])
def test_normalization_removes_typing_style(typed):
    assert normalize_question(typed) == "Who won it?"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Ill-posed.", 1),
        ("it is ill-posed, it seems.\nClass: clear\nQuestion: ill-posed", 0),
        ("clear or ill-posed", INVALID_CLASS),
        ("It is not clear", INVALID_CLASS),
        ("unclear", INVALID_CLASS),
    ],
)
def test_a_reply_counts_only_if_it_names_one_class(reply, expected):
    assert parse_class(reply, ["clear", "ill-posed"]) == expected


BOOLEAN_PROMPT = "{question}\nIs that ambiguous? Reply True or False."
PREFIX_PROMPT = "Begin with 'The answer is' or 'The clarifying question is'.\n{question}"


@pytest.mark.parametrize(
    ("template", "reply", "expected"),
    [
        (BOOLEAN_PROMPT, "True. It is not at all clear.", 1),
        (BOOLEAN_PROMPT, " False\nQ: Who?\nIt is ambiguous: True", 0),
        (BOOLEAN_PROMPT, "It is clear that this is true", INVALID_CLASS),
        ("{question} is ambiguous: ", "True", 1),
        (PREFIX_PROMPT, "The answer is Spain.", 0),
        (PREFIX_PROMPT, "The clarifying question is: can you be clear?", 1),
        (PREFIX_PROMPT, "The answer is unknown.\nThe clarifying question is: when?", 1),
        (load_prompts()["zero-shot"], "The answer is Spain.", INVALID_CLASS),
        (load_prompts()["zero-shot"], "The answer is ill-posed.", 1),
        ("Is {question} answerable, True or False?", "True", INVALID_CLASS),
    ],
)
def test_a_reply_is_parsed_in_the_format_of_its_prompt(template, reply, expected):
    assert parse_reply(reply, ["clear", "ill-posed"], template) == expected


def test_a_binary_reply_names_no_subtype():
    assert parse_reply("The answer is what?", ["none", "what"], PREFIX_PROMPT) == INVALID_CLASS


def test_info_gain_flags_a_question_whose_rewrite_lowers_entropy():
    entropies = {"a": 3.0, "b": 3.0, "much": 2.0, "little": 2.8}
    replies = ["Rewritten: much\nmore", "Disambiguation: little", ""]
    questions = to_questions({"question": text, "context": "A passage."} for text in "abc")

    def generate_replies(prompts, _max_new_tokens):
        assert all("A passage." in prompt for prompt in prompts)
        return replies

    def get_entropy(question):
        assert question.conversation.context == "A passage."
        return entropies[question.text]

    predicted = info_gain(questions, load_prompts(), generate_replies, get_entropy)
    assert predicted.tolist() == [1, 0, INVALID_CLASS]


def test_attribution_is_scored_on_whole_marked_words():
    cases = [("the man said he left", "he", top) for top in (3, 0)]
    score = score_top_words(cases)
    assert (score.hits, score.random, score.last_word) == (Rate(1, 2), 0.2, 0)
