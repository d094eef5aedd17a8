"""A system prompt, a passage and earlier turns reach every computation and every cache key."""

import json
from dataclasses import replace

import gudhi
import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import topoviz
from topoviz import TopovizError
from topoviz.data import Question, to_question, to_questions
from topoviz.llm.prompt import ChatTemplate
from topoviz.progress import ignore_progress
from topoviz.steering.judge import Judge
from topoviz.steering.responses import generate_responses
from topoviz.study import sweep_study
from topoviz.study.contents import compute_overlap_key
from topoviz.study.evaluation.comparisons import add_baselines
from topoviz.study.features.cache import HiddenStateCache

QUESTION = "Who won the final?"
TURNS = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Yes?"}]
PARTS = {"system": "Be brief.", "context": "Spain played in the rain.", "messages": TURNS}
VARIANTS = to_questions([QUESTION, *({"question": QUESTION, k: v} for k, v in PARTS.items())])
PASSAGE = "The ferry left at noon."


@pytest.fixture(scope="module")
def stock(tiny_model):
    """The stock model and tokenizer, and the token ids of the question with all `PARTS`."""
    tokenizer = AutoTokenizer.from_pretrained(tiny_model())
    model = AutoModelForCausalLM.from_pretrained(tiny_model(), dtype=torch.float32)
    last = {"role": "user", "content": f"{PARTS['context']}\n\n{QUESTION}"}
    chat = [{"role": "system", "content": PARTS["system"]}, *TURNS, last]
    ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    return model, tokenizer, ids


def test_lifetimes_equal_stock_transformers_and_gudhi(tiny_study, stock):
    model, tokenizer, ids = stock
    question_ids = tokenizer.encode(QUESTION, add_special_tokens=False)
    [start] = [i for i in range(len(ids)) if ids[i : i + len(question_ids)] == question_ids]
    with torch.no_grad():
        states = model(torch.tensor([ids]), output_hidden_states=True).hidden_states
    analysis = tiny_study.analyze(QUESTION, pca=False, **PARTS)
    assert "".join(analysis.tokens) == QUESTION
    for layer in range(1, len(states) - 1):  # the last one follows the final norm
        points = states[layer][0, start : start + len(question_ids)].numpy()
        tree = gudhi.RipsComplex(points=points).create_simplex_tree(max_dimension=1)
        tree.compute_persistence()
        deaths = np.sort(tree.persistence_intervals_in_dimension(0)[:, 1])[:-1]
        np.testing.assert_allclose(analysis.lifetimes[layer - 1], deaths, rtol=1e-3)


def test_answers_equal_stock_generation(tiny_study, stock):
    model, tokenizer, ids = stock
    output = model.generate(torch.tensor([ids]), max_new_tokens=6, do_sample=False)
    expected = tokenizer.decode(output[0, len(ids) :], skip_special_tokens=True).strip()
    [answer] = tiny_study.steer(QUESTION, "none", 6, **PARTS)
    question = to_question({"question": QUESTION, **PARTS})
    assert (answer.response, answer.conversation) == (expected, question.conversation)
    assert list(tiny_study.stream(tiny_study.plan(question, "none"), 6))[-1] == [expected]


def test_steered_clouds_follow_the_conversation(tiny_study):
    analysis = tiny_study.analyze(QUESTION, **PARTS)
    [request] = tiny_study.plan(analysis, "local", alpha=0)
    clouds = tiny_study.compute_steered_clouds(request)
    np.testing.assert_allclose(clouds, analysis.clouds, atol=1e-3)


def test_each_conversation_has_its_own_score(tiny_study):
    scores = [verdict.p_ill_posed for verdict in tiny_study.score(VARIANTS)]
    expected = [tiny_study.analyze(question).p_ill_posed for question in VARIANTS]
    assert scores == pytest.approx(expected, abs=1e-4)
    assert len(set(scores)) == len(VARIANTS)


def test_each_conversation_has_its_own_cache_entries(tiny_study, tmp_path, monkeypatch):
    model = tiny_study.load_model()
    requests = [tiny_study.plan(question, "none")[0] for question in VARIANTS]
    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path))
    cache = HiddenStateCache(model, "question")
    cache.prefetch(VARIANTS, ignore_progress)
    assert len({cache.get_states(question).tobytes() for question in VARIANTS}) == len(VARIANTS)
    generate_responses(model, requests, "question", ignore_progress, "", 2)
    for name in "features", "answers":
        assert len(list(tmp_path.glob(f"{name}/*/*"))) == len(VARIANTS)
    assert len({compute_overlap_key(q.text, q.conversation) for q in VARIANTS}) == len(VARIANTS)


def test_a_stored_example_is_not_returned_for_a_conversation(tiny_study):
    example = tiny_study.contents.examples[0]
    assert tiny_study.analyze(example.question).p_ill_posed == example.p_ill_posed
    assert tiny_study.analyze(example.question, context=PASSAGE).p_ill_posed != example.p_ill_posed


def test_keywords_complete_a_question_but_do_not_override_it(tiny_study):
    question = {"question": QUESTION, "context": PARTS["context"]}
    analysis = tiny_study.analyze(question, system=PARTS["system"], messages=TURNS)
    assert analysis.conversation == to_question({"question": QUESTION, **PARTS}).conversation
    with pytest.raises(TopovizError, match="context is given twice"):
        tiny_study.analyze(question, context=PASSAGE)


@pytest.fixture(scope="module")
def passage_study(tiny_model, question_rows, tmp_path_factory):
    """A swept study with baselines, and every prompt text that was encoded to build it."""
    path = tmp_path_factory.mktemp("passages") / "passages.json"
    path.write_text(json.dumps([row | {"context": PASSAGE} for row in question_rows[:80]]))
    judge = Judge("mock", "", lambda questions, _: ["unacceptable"] * len(questions))
    texts, encode = set(), ChatTemplate.encode

    def record_prompt(*arguments, **keywords):
        texts.add((prompt := encode(*arguments, **keywords)).text)
        return prompt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ChatTemplate, "encode", record_prompt)
        study = topoviz.fit_study(path, tiny_model(), induce=True, rank=4)
        study = sweep_study(study, ["learned"], alphas=[1], validation=2, test=2, judge=judge)
        return add_baselines(study, sample=1), texts


def test_fits_sweeps_and_baselines_never_drop_the_passage(passage_study):
    study, texts = passage_study
    assert study.steering.learned
    examples = [example.question[:-1] for example in study.contents.examples]
    plain_texts = [text for text in texts if PASSAGE not in text]
    assert len(texts) > len(study.questions)
    assert [text for text in plain_texts if not any(e in text for e in examples)] == []


def test_a_conversation_is_saved_unless_redacted(passage_study, tmp_path):
    study, _ = passage_study
    assert topoviz.load_study(study.save(tmp_path / "a.topoviz")).questions == study.questions
    redacted = topoviz.load_study(study.save(tmp_path / "b.topoviz", text=False))
    assert PASSAGE not in repr(redacted.contents)


def test_a_public_dataset_restores_the_conversation(passage_study, tmp_path, monkeypatch):
    study, _ = passage_study
    questions = [replace(question, source="ambigqa") for question in study.questions]
    path = study.with_contents(replace(study.contents, questions=questions)).save(tmp_path)
    dataset = [*questions, *(Question(question.text) for question in questions)]
    monkeypatch.setattr("topoviz.study.study.is_available", lambda _: True)
    monkeypatch.setattr("topoviz.study.study.load_dataset", lambda _: dataset)
    loaded = topoviz.load_study(path)
    assert PASSAGE not in repr(loaded.contents)
    assert [question.id for question in loaded.questions] == study.contents.ids


def test_a_loaded_model_fits_and_runs_a_study(tiny_study, stock, question_file, tmp_path):
    model, tokenizer, _ = stock
    fitted = topoviz.fit_study(question_file, model, tokenizer=tokenizer, steering=False)
    loaded = topoviz.load_study(fitted.save(tmp_path), model=model, tokenizer=tokenizer)
    expected = tiny_study.analyze(QUESTION).p_ill_posed
    for study in fitted, loaded, topoviz.load_study("tiny", model=model, tokenizer=tokenizer):
        assert study.analyze(QUESTION).p_ill_posed == pytest.approx(expected, abs=0.01)
