import pytest

from topoviz.data import QUESTION_ONLY, merge_columns, read_question_rows, read_responses


def write_file(directory, name, text):
    (directory / name).write_bytes(text.encode())
    return directory / name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.csv", "ID,Question,ill_posed,Split,Note\n007,Who won?,maybe,fold 2,a\xa0b \n"),
        (
            "q.jsonl",
            '{"ID": "007", "Question": "Who won?", "ill_posed": "maybe", "Split": "fold 2", '
            '"Note": "a\xa0b "}',
        ),
    ],
)
def test_unused_columns_are_returned_unchanged(tmp_path, name, text):
    [(row, question)] = read_question_rows(write_file(tmp_path, name, text), QUESTION_ONLY)
    assert list(merge_columns(row, {"question": question.text, "score": 0.5}).items()) == [
        ("question", "Who won?"),
        ("score", 0.5),
        ("ID", "007"),
        ("ill_posed", "maybe"),
        ("Split", "fold 2"),
        ("Note", "a\xa0b "),
    ]


@pytest.mark.parametrize(
    ("question_column", "expected"),
    [
        ("question", ["question", "response", "rewrite", "input_response"]),
        ("rewrite", ["question", "response", "input_question", "rewrite", "input_response"]),
    ],
)
def test_columns_do_not_depend_on_cell_values(tmp_path, question_column, expected):
    text = "question,rewrite,response\nWho?,Who?,Ann.\nWhy?,Why not?,Bo.\n"
    inputs = read_question_rows(write_file(tmp_path, "q.csv", text), {"question": question_column})
    rows = [merge_columns(row, {"question": q.text, "response": "Ann."}) for row, q in inputs]
    assert [list(row) for row in rows] == [expected, expected]
    assert [row["input_response"] for row in rows] == ["Ann.", "Bo."]


def test_prefixed_column_name_is_unique(tmp_path):
    text = "question,Response,Label,input_label\nWho?,Ann.,mine,earlier\n"
    [row] = read_responses(write_file(tmp_path, "r.csv", text))
    assert merge_columns(row, {"label": "generic", "question": "Who?", "response": "Ann."}) == {
        "label": "generic",
        "question": "Who?",
        "response": "Ann.",
        "input_input_Label": "mine",
        "input_label": "earlier",
    }


def test_unmapped_question_column_is_prefixed(tmp_path):
    path = write_file(tmp_path, "q.csv", "question,rewrite\nWho?,Who won?\n")
    [(row, question)] = read_question_rows(path, {"question": "rewrite"})
    assert merge_columns(row, {"question": question.text}) == {
        "question": "Who won?",
        "input_question": "Who?",
        "rewrite": "Who won?",
    }
