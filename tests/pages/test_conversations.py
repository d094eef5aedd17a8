"""System prompts, passages, earlier turns and reasoning on the pages."""

import json

import numpy as np
import pytest

from topoviz.data import Conversation, Message, Question, to_csv
from topoviz.reporting.board import load_pins
from topoviz.steering.judge import load_judge
from topoviz.study import Study
from topoviz.study.fitting.examples import EXAMPLE_QUESTIONS

PASSAGE = "Two finals were played.\nOne was in May."
TURNS = Message("user", "Hello"), Message("assistant", "Hi")
QUESTION = Question(EXAMPLE_QUESTIONS[0], conversation=Conversation("Be brief.", PASSAGE, TURNS))
PARAMETERS = {
    "system": "Be brief.",
    "context": PASSAGE,
    "messages": json.dumps([vars(turn) for turn in TURNS], separators=(",", ":")),
}


def get_lifetimes(app):
    return np.array(app.payloads[0]["scene"]["lifetimes"])


def get_link(app):
    return {name: v[0] if isinstance(v, list) else v for name, v in app.query_params.items()}


def test_edited_conversation_is_analysed_linked_and_cleared(open_page, tiny_study):
    app = open_page()
    plain_lifetimes = get_lifetimes(app)
    app.text_area("system-0").set_value("Be brief.")
    app.text_area("context-0").set_value(PASSAGE).run()
    for index, turn in enumerate(TURNS):
        app.click_button("Add an earlier turn")
        app.text_area(f"turn-{index}-0").set_value(turn.content).run()
    expected = tiny_study.analyze(QUESTION).to_space("metric").lifetimes
    assert not np.allclose(expected, plain_lifetimes)
    assert np.allclose(get_lifetimes(app), expected)
    assert "a system prompt, a passage and 2 earlier turns" in app.main.expander[0].label
    assert PARAMETERS.items() <= get_link(app).items()
    assert np.allclose(get_lifetimes(open_page(**get_link(app))), expected)
    app.button("remove-0-0").click().run()
    assert app.text_area("turn-0-1").value == "Hi"
    app.click_button(EXAMPLE_QUESTIONS[0])
    assert np.allclose(get_lifetimes(app), plain_lifetimes)
    assert not PARAMETERS.keys() & app.query_params.keys()


@pytest.mark.parametrize(
    ("page", "tab"),
    [
        *((page, "") for page in ("explore", "layers", "neurons", "atlas", "guide")),
        ("steering", "Neighbours"),
        ("compare", "Before and after steering"),
    ],
)
def test_exports_record_conversation(open_page, page, tab):
    provenance = open_page(page, **PARAMETERS, **{page: tab}).payloads[0]["provenance"]
    assert PARAMETERS.items() <= provenance.items()


def test_answers_are_regenerated_and_pinned_with_conversation(open_page, tiny_study):
    app = open_page("steering", tokens="4")
    app.text_area("context-0").set_value(PASSAGE).run()
    app.click_button("Pin these answers")
    expected = tiny_study.steer(QUESTION.text, max_new_tokens=4, context=PASSAGE)
    plain = tiny_study.steer(QUESTION.text, max_new_tokens=4)
    assert [answer.response for answer in expected] != [answer.response for answer in plain]
    assert load_pins()[-1].answers == expected
    assert load_pins()[-1].provenance.conversation.context == PASSAGE


def test_one_question_is_compared_under_two_passages(open_page):
    app = open_page("compare", q="Who won?", context="It rained.", versus_context=PASSAGE)
    assert min(row["distance"] for row in app.charts["Relative Wasserstein distance"]["rows"]) > 0
    provenance = app.payloads[0]["provenance"]
    assert provenance["question"] == "Who won? (first); Who won? (second)"
    assert provenance["context"] == f"It rained. (first); {PASSAGE} (second)"


def test_link_that_omits_long_question_opens_no_other(open_page):
    app = open_page(q="Who won?")
    app.text_area("context-0").set_value("é " * 2000).run()
    assert "too long for a link" in app.text
    assert not {"q", "context"} & app.query_params.keys()
    app = open_page(**get_link(app))
    assert "This link omits its question" in app.text
    assert not app.payloads
    app.text_input("question").set_value("Who lost?").run()
    assert app.payloads
    assert "omitted" not in app.query_params


@pytest.mark.parametrize("messages", ["[{", '[{"role": "tool", "content": "x"}]'])
def test_link_with_invalid_turns_opens_no_question(open_page, messages):
    app = open_page(messages=messages)
    assert "not valid messages" in app.text
    assert not app.payloads


def test_table_question_brings_its_conversation(open_page, tiny_study, monkeypatch):
    questions = [QUESTION] * len(tiny_study.questions)
    monkeypatch.setattr(Study, "questions", property(lambda _: questions))
    monkeypatch.setattr("streamlit.column_config.ButtonColumn", lambda *_, **__: None)
    app = open_page("atlas", q="Who lost?")
    assert set(app.dataframe[0].value["context"]) == {PASSAGE}
    app.session_state["atlas-questions-open"] = {"row": 0}
    app.run()
    opened = app.session_state["opened_question"]  # the browser then navigates to Explore
    assert (opened.text, opened.conversation) == (QUESTION.text, QUESTION.conversation)


def test_scoring_maps_conversation_columns(open_page, tiny_study):
    app = open_page("studies", studies_tab="Score a file")
    messages = json.dumps([*map(vars, TURNS), {"role": "user", "content": QUESTION.text}])
    content = to_csv([{"System prompt": "Be brief.", "passage": PASSAGE, "messages": messages}])
    app.file_uploader[0].set_value(("new.csv", content, "text/csv")).run()
    app.click_button("Score")
    [expected] = tiny_study.score([QUESTION])
    assert list(app.dataframe[-1].value["p_ill_posed"]) == pytest.approx([expected.p_ill_posed])


def test_reasoning_is_collapsed_and_not_judged(open_page, monkeypatch):
    reasoning, answer = "Which final do they mean? Could you clarify?", "Spain won the final."
    texts = [f"<think>{reasoning}</think>{answer}", f"<think>{reasoning}", answer]
    monkeypatch.setattr(Study, "stream", lambda *_: [texts])
    app = open_page("steering", q="Who won?")
    expanders = [expander for expander in app.expander if expander.label == "Reasoning"]
    assert [expander.proto.expanded for expander in expanders] == [False, False]
    assert all(reasoning in expander.get("html")[0].proto.body for expander in expanders)
    assert app.text.count(reasoning) == 2
    assert app.text.count("ended without an answer") == 1
    app.click_button("Pin these answers")
    labels = [pinned.label for pinned in load_pins()[-1].answers]
    assert labels == load_judge().label(["Who won?"] * 3, [answer, "", answer])
