"""Analyses without a study, DataFrames, and the scikit-learn transformer."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace

import gudhi
import msgspec
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import entropy
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModelForCausalLM, AutoTokenizer

import topoviz
from topoviz import TopologyFeatures, TopovizError
from topoviz.llm.model import LanguageModel
from topoviz.study.dataframes import ScoreList

QUESTIONS = ["Who won the final in that year?", "How tall is the Eiffel Tower?", "Is it $5 or $6?"]


@pytest.fixture(scope="module")
def stock_model(tiny_model):
    model = AutoModelForCausalLM.from_pretrained(tiny_model(), dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(tiny_model())


def compute_stock_states(stock_model, question, earlier_messages=()):
    """Return the question's [layer, token, dim] states, without the last, normalised layer."""
    model, tokenizer = stock_model
    messages = [*earlier_messages, {"role": "user", "content": question}]
    text = tokenizer.apply_chat_template(messages, tokenize=False)
    encoding = tokenizer(text, add_special_tokens=False, return_tensors="pt")
    start = text.rindex(question)
    first, last = encoding.char_to_token(start), encoding.char_to_token(start + len(question) - 1)
    with torch.no_grad():
        states = model(encoding.input_ids, output_hidden_states=True).hidden_states
    return torch.cat(states[1:-1])[:, first : last + 1].numpy()


def compute_gudhi_lifetimes(points):
    tree = gudhi.RipsComplex(points=points).create_simplex_tree(1)
    tree.compute_persistence(min_persistence=-1)
    return np.sort(tree.persistence_intervals_in_dimension(0)[:, 1])[:-1]


def compute_expected_descriptors(points):
    lifetimes = compute_gudhi_lifetimes(points)
    top_share = lifetimes[-5:].sum() / lifetimes.sum()
    return [lifetimes.mean(), entropy(lifetimes, base=len(lifetimes)), top_share]


@pytest.mark.parametrize("is_loaded", [False, True])
def test_analysis_without_study_matches_transformers_and_gudhi(tiny_model, stock_model, is_loaded):
    turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    model_arguments = stock_model if is_loaded else [tiny_model()]
    analysis = topoviz.analyze_question(QUESTIONS[0], *model_arguments, messages=turns)
    states = compute_stock_states(stock_model, QUESTIONS[0], turns)
    expected = [compute_gudhi_lifetimes(cloud) for cloud in states]
    np.testing.assert_allclose(analysis.lifetimes[:-1], expected, rtol=1e-4)
    row = json.loads(json.dumps(analysis.to_dict()))
    assert (row["p_ill_posed"], row["messages"], "context" in row) == (None, turns, False)


def test_frames_of_an_analysis_index_its_arrays(tiny_model):
    analysis = topoviz.analyze_question(QUESTIONS[0], tiny_model(), context="It rained.")
    bars, descriptors = analysis.to_frame("bars"), analysis.to_frame("descriptors")
    assert len(bars) == 4 * (len(analysis.tokens) - 1)
    for bar in bars.itertuples():
        cloud = analysis.clouds[bar.layer - 1]
        distance = np.linalg.norm(cloud[bar.index_a] - cloud[bar.index_b])
        assert (
            bar.lifetime
            == analysis.lifetimes[bar.layer - 1, bar.bar]
            == pytest.approx(distance, 1e-5)
        )
        assert [bar.token_a, bar.token_b] == [
            analysis.tokens[i] for i in (bar.index_a, bar.index_b)
        ]
    means = descriptors.query("descriptor == 'mean lifetime'").set_index("layer")["value"]
    assert means.to_dict() == pytest.approx(bars.groupby("layer")["lifetime"].mean().to_dict())
    assert set(zip(bars["question"], bars["context"], strict=True)) == {
        (QUESTIONS[0], "It rained.")
    }
    assert topoviz.analyze_question("?", tiny_model()).to_frame().shape == (0, 8)
    with pytest.raises(TopovizError, match="Unknown table 'clouds'"):
        analysis.to_frame("clouds")


def test_verdict_frame_keeps_the_series_index_after_sorting_and_pickling(tiny_study):
    series = pd.Series(QUESTIONS, index=[7, 2, 7], name="text")
    verdicts = tiny_study.score(series)
    expected = pd.DataFrame({"question": series, "p_ill_posed": [v.p_ill_posed for v in verdicts]})
    pd.testing.assert_frame_equal(verdicts.to_frame()[list(expected)], expected)
    verdicts.reverse()
    restored = pickle.loads(pickle.dumps(verdicts))
    pd.testing.assert_frame_equal(restored.to_frame()[list(expected)], expected[::-1])
    verdicts += tiny_study.score("Why?")
    with pytest.raises(TopovizError, match="another call"):
        verdicts.to_frame()


def test_result_lists_behave_as_lists_and_convert_to_frames(tiny_study):
    verdicts, scores = tiny_study.score(QUESTIONS), tiny_study.evaluate()
    answers = tiny_study.steer(QUESTIONS[0], ["none", "local"], 3)
    for results in verdicts, scores, answers:
        assert results == list(results)
        assert msgspec.json.encode(results) == msgspec.json.encode(list(results))
    assert answers.to_frame()["response"].tolist() == [answer.response for answer in answers]
    intervals = scores.to_frame()[["accuracy_low", "accuracy_high"]].to_numpy()
    np.testing.assert_array_equal(intervals, [score.interval for score in scores])
    assert ScoreList([replace(scores[0], valid=0)]).to_frame()["accuracy"].isna().all()
    assert tiny_study.score([]).to_frame().empty


def test_features_match_transformers_pca_and_gudhi(stock_model, question_rows):
    training = [row["question"] for row in question_rows[:20]]
    tokens = np.concatenate([compute_stock_states(stock_model, text) for text in training], 1)
    pcas = [PCA(22, svd_solver="full").fit(layer_tokens) for layer_tokens in tokens]
    states = [compute_stock_states(stock_model, text) for text in QUESTIONS]
    projected = [[pca.transform(c) for pca, c in zip(pcas, s, strict=True)] for s in states]
    for rank, clouds in (22, projected), (None, states):
        features = TopologyFeatures(*stock_model, rank=rank).fit(training).transform(QUESTIONS)
        expected = [np.hstack([compute_expected_descriptors(c) for c in q]) for q in clouds]
        np.testing.assert_allclose(features[:, :9], expected, rtol=1e-3)


def test_cross_validation_runs_each_question_once(tiny_model, question_rows, tmp_path, monkeypatch):
    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path))
    extracted, extract = [], LanguageModel.extract_hidden_states

    def record_prompts(self, prompts):
        extracted.extend(prompt.question for prompt in prompts)
        return extract(self, prompts)

    monkeypatch.setattr(LanguageModel, "extract_hidden_states", record_prompts)
    frame = pd.DataFrame(question_rows[:24])
    pipeline = make_pipeline(
        TopologyFeatures(tiny_model(), rank=8), StandardScaler(), LogisticRegression()
    )
    inputs = frame["question"].tolist(), frame["question"], frame[["question"]]
    scores = [
        cross_val_score(pipeline, X, frame["ill_posed"], cv=3, scoring="neg_log_loss").tolist()
        for X in inputs
    ]
    assert scores[0] == scores[1] == scores[2]
    assert sorted(extracted) == sorted(frame["question"])


def test_transformer_clones_without_copying_weights_and_pickles(tiny_model):
    # Not `stock_model`: output_hidden_states=True installs hooks that cannot be pickled.
    model = AutoModelForCausalLM.from_pretrained(tiny_model(), dtype=torch.float32)
    original = TopologyFeatures(model, rank=4).set_output(transform="pandas")
    frame = original.fit_transform(pd.Series(QUESTIONS, index=[5, 3, 1]))
    assert frame.index.tolist() == [5, 3, 1]
    assert list(frame)[2:4] == ["layer_1_top_five_share", "layer_2_mean_lifetime"]
    cloned = clone(make_pipeline(original))[0]
    assert cloned.model is original.model is model
    with pytest.raises(NotFittedError):
        cloned.transform(QUESTIONS)
    for transformer in cloned.fit(QUESTIONS), pickle.loads(pickle.dumps(original)):
        pd.testing.assert_frame_equal(
            transformer.transform(QUESTIONS), frame.reset_index(drop=True)
        )


@pytest.mark.parametrize(
    ("options", "samples", "message"),
    [
        ({}, [], "X is empty"),
        ({}, ["Who?"], "rank 32 exceeds"),
        ({"rank": 33}, QUESTIONS, "rank"),
        ({"span": "all"}, QUESTIONS, "Unknown span"),
        ({}, pd.Series(["Who?", None]), "index 1"),
        ({}, pd.DataFrame({"a": QUESTIONS, "b": 1}), "one column"),
    ],
)
def test_transformer_rejects_invalid_input(tiny_model, options, samples, message):
    with pytest.raises(TopovizError, match=message):
        TopologyFeatures(tiny_model(), **options).fit(samples)


def test_transformer_rejects_another_model_after_fit(tiny_model):
    transformer = TopologyFeatures(tiny_model(), rank=4).fit(QUESTIONS)
    with pytest.raises(TopovizError, match="changed since fit"):
        transformer.set_params(model=tiny_model(seed=1)).transform(QUESTIONS)


def test_opening_a_study_imports_no_optional_library():
    script = (
        "import sys, topoviz; topoviz.load_study().evaluate();"
        "print(sys.modules.keys() & {'pandas', 'plotly', 'sklearn', 'torch'})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
