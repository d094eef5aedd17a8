"""Column names, JSON layouts and conversations, in the shapes of published files."""

import json

import pytest

from topoviz.data import (
    QUESTION_ONLY,
    Conversation,
    Message,
    merge_columns,
    read_question_rows,
    read_questions,
    read_response_rows,
    read_responses,
    suggest_columns,
    to_csv,
)
from topoviz.errors import TopovizError

TEXTS = ["Who won, and when?", "Name a river."]
RECORDS = [{"id": index, "question": text} for index, text in enumerate(TEXTS)]
HISTORY = (Message("user", "I saw a match."), Message("assistant", "Nice."))
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "I saw a match."},
    {"role": "assistant", "content": "Nice."},
    {"role": "user", "content": "Who won?"},
]
REPLY = {"role": "assistant", "content": "Which match?"}


def write_file(directory, name, content):
    if not isinstance(content, str):
        content = to_csv(content).decode() if name.endswith(".csv") else json.dumps(content)
    (directory / name).write_text(content, "utf-8", newline="")
    return directory / name


LAYOUTS = {
    "pandas columns.json": {"id": {"7": 0, "3": 1}, "question": {"7": TEXTS[0], "3": TEXTS[1]}},
    "pandas index.json": dict(enumerate(RECORDS)),
    "pandas split.json": {"columns": ["question"], "index": [0, 1], "data": [[t] for t in TEXTS]},
    "pandas table.json": {"schema": {"fields": []}, "data": RECORDS},
    "column lists.json": {"id": [0, 1], "prompt": TEXTS},
    "wrapper.json": {"text": "A pilot set", "tags": ["a", "b"], "example": RECORDS},
    "wrapped strings.json": {"version": 1, "questions": TEXTS},
    "encoded twice.jsonl": "\n".join(json.dumps(json.dumps(record)) for record in RECORDS),
    "alias.csv": [{"id": 1, "Initial request": text, "note": "Find it."} for text in TEXTS],
    "identifier alias.csv": [{"task": "qa", "text": text, "story": "s1"} for text in TEXTS],
    "empty alias.csv": [{"instruction": text, "input": ""} for text in TEXTS],
    "exact name first.csv": [{"prompt": "Answer this.", "question": text} for text in TEXTS],
    "equal columns.csv": [{"question": text, "initial_request": text} for text in TEXTS],
    "titled alias.csv": "\n".join(["Pilot set", "prompt", *TEXTS]),
    "alias table.txt": "\n".join(["id\tprompt", *(f"1\t{text}" for text in TEXTS)]),
    "padded alias.csv": "\n".join(["id, prompt", *(f'1, "{text}"' for text in TEXTS)]),
    "padded alias.txt": "\n".join(["id; prompt", *(f"1; {text}" for text in TEXTS)]),
    "sparse columns.json": {"note": {"0": "a"}, "question": dict(enumerate(TEXTS))},
    "alias list.txt": "\n".join(["Prompt", *TEXTS]),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_parse_to_same_questions(tmp_path, name):
    questions = read_questions(write_file(tmp_path, name, LAYOUTS[name]))
    assert [q.text for q in questions] == TEXTS
    assert not any(q.conversation for q in questions)


SHAREGPT_ROLES = {"system": "system", "user": "human", "assistant": "gpt"}
CHATS = {
    "openai.jsonl": {"messages": CHAT},
    "bare list.json": CHAT,
    "list of lists.json": [CHAT],
    "trailing reply.json": [{"id": 1, "messages": [*CHAT, REPLY]}],
    "json cell.csv": [{"messages": json.dumps(CHAT)}],
    "python cell.csv": [{"id": 1, "messages": repr(CHAT)}],
    "prompt list.json": [{"prompt": CHAT}],
    "repeated question.json": [{"question": "Who won?", "messages": [*CHAT, REPLY]}],
    "repeated system.json": [{"system": "Be brief.", "messages": CHAT}],
    "earlier turns.json": [{"question": "Who won?", "messages": CHAT[:-1]}],
    "parts.json": [
        {"messages": [m | {"content": [{"type": "text", "text": m["content"]}]} for m in CHAT]}
    ],
    "sharegpt.json": [
        {
            "conversations": [
                {"from": SHAREGPT_ROLES[m["role"]], "value": m["content"]} for m in CHAT
            ]
        }
    ],
    "history.json": [
        {
            "query": "Who won?",
            "system_prompt": "Be brief.",
            "history": [["I saw a match.", "Nice."]],
        }
    ],
}


@pytest.mark.parametrize("name", CHATS)
def test_chat_formats_parse_to_same_conversation(tmp_path, name):
    [question] = read_questions(write_file(tmp_path, name, CHATS[name]), QUESTION_ONLY)
    assert question.text == "Who won?"
    assert question.conversation == Conversation("Be brief.", "", HISTORY)


@pytest.mark.parametrize("heading", ["context", "Passage"])
def test_context_is_read_for_each_row(tmp_path, heading):
    rows = [{"question": "Who won?", heading: c} for c in ("Ann won.", ["A b.", "C d."], None)]
    questions = read_questions(write_file(tmp_path, "q.json", rows))
    assert [q.conversation.context for q in questions] == ["Ann won.", "A b.\n\nC d.", ""]


def test_nested_column_is_listed_and_can_be_mapped(tmp_path):
    turn = {"question": "Who else?", "answer": "Bo"}
    row = {"story": "Ann won.", "turn": turn, "history_turns": [turn], "ambiguity": "ambiguous"}
    path = write_file(tmp_path, "q.json", {"data": [row]})
    with pytest.raises(TopovizError, match=r"'story', 'turn\.question'.*--column question=NAME"):
        read_questions(path)
    [question] = read_questions(path, {"question": "turn.question"})
    history = Message("user", "Who else?"), Message("assistant", "Bo")
    assert (question.text, question.ill_posed) == ("Who else?", True)
    assert question.conversation == Conversation("", "Ann won.", history)


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("vague", [True, False], [True, False]),
        ("answerable", [True, False], [False, True]),
        ("answerable", ["answerable", "unanswerable"], [False, True]),
        ("ambiguity", ["lexical", "scope"], [None, None]),
        ("label", [1, 0], [None, None]),
    ],
)
def test_label_alias_has_its_polarity(tmp_path, heading, cells, expected):
    rows = [record | {heading: cell} for record, cell in zip(RECORDS, cells, strict=True)]
    assert [q.ill_posed for q in read_questions(write_file(tmp_path, "q.json", rows))] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            [{"id": 1, "initial_request": "Find cranes.", "question": "do you mean birds"}],
            "'initial_request' or 'question'. The columns are 'id', .*--column question=NAME",
        ),
        ([{"instruction": "Translate it.", "input": "Le chat"}], "'instruction' or 'input'"),
        ([{"task": "question answering", "q": "Who won?"}], "'task' or 'q'"),
        ([{"prompt": "I saw a match.", "messages": CHAT}], "'prompt' or 'messages'"),
        ([{"question": "A?", "story": "A b.", "passage": "C d."}], "--column context=NAME"),
        ([{"question": "Why?", "messages": CHAT}], "row 1: 'question' differs from the last user"),
        ([{"prompt": ["Who won?"]}], "row 1: 'prompt' is not a string"),
        ([{"messages": CHAT}, {"messages": CHAT[:1]}], "row 2: messages has no user message"),
        ([{"messages": "Who won?"}], "row 1: messages must be a JSON list"),
        ([{"messages": [{"role": "tool", "content": "4"}]}], "row 1: .*'tool'"),
        ([{"messages": [{"role": "user", "content": [{"type": "image"}]}]}], "must be text"),
        ([{"question": "A?", "vague": cell} for cell in (1, 0, "n/a")], "row 3: unknown label"),
        ([{"history": CHAT}], "no column 'question'"),
        ({"train": RECORDS, "test": RECORDS}, r"several lists .*\('train', 'test'\)"),
    ],
)
def test_doubtful_file_raises_single_line_error(tmp_path, content, message):
    with pytest.raises(TopovizError, match=rf"^q\.json[^\n]*{message}[^\n]*$"):
        read_questions(write_file(tmp_path, "q.json", content))


def test_mapping_settles_conflict_and_can_ignore_field(tmp_path):
    row = {"initial_request": "Find cranes.", "question": "birds?", "system": "model-a"}
    path = write_file(tmp_path, "q.csv", [row])
    [(row, question)] = read_question_rows(path, {"question": "initial_request", "system": ""})
    assert (question.text, question.conversation) == ("Find cranes.", Conversation())
    assert merge_columns(row, {"question": question.text})["input_question"] == "birds?"


@pytest.mark.parametrize(
    "row", [{"messages": [*CHAT, REPLY]}, {"prompt": "Who won?", "completion": "Which match?"}]
)
def test_responses_come_from_aliases_or_messages(tmp_path, row):
    path = write_file(tmp_path, "r.json", [row])
    [(_, question, _)] = read_response_rows(path)
    assert question.conversation.messages == (HISTORY if "messages" in row else ())
    [parsed] = read_responses(path)
    assert (parsed["question"], parsed["response"]) == ("Who won?", "Which match?")
    assert list(merge_columns(parsed, {"label": "grounded"})) == ["label", *row]


@pytest.mark.parametrize(
    ("headings", "expected"),
    [
        (["ID", "Prompt", "Ill-posed"], {"question": "Prompt", "ill_posed": "Ill-posed"}),
        (["question", "text", "passage"], {"question": "question", "context": "passage"}),
        (["question", "initial_request", "label"], {}),
        (["task", "conversations"], {"messages": "conversations"}),
        (["query", "history"], {"question": "query", "messages": "history"}),
    ],
)
def test_suggest_columns_omits_doubtful_fields(headings, expected):
    assert suggest_columns(headings) == expected
