import csv
import io
import random

import pytest

from topoviz.data import load_dataset, read_questions, read_table
from topoviz.errors import TopovizError

HEADER_LIKE_QUESTIONS = [
    "Question, who won?",
    "Question; who won?",
    "Question | who won?",
    "Hello, question, and what else?",
    "Question, tell me about it.",
    "Is 1,000 a lot?",
    "Well, is it red, green or blue?",
    'He said, "go", but where?',
    "who won the final",
    "谁赢了这场比赛？",
    "Où est le café ?",
]


def write_file(directory, name, text):
    (directory / name).write_bytes(text.encode())
    return directory / name


def format_csv(texts):
    csv.writer(buffer := io.StringIO()).writerows([text] for text in texts)
    return buffer.getvalue()


@pytest.mark.parametrize("header", [[], ["question"]])
@pytest.mark.parametrize(
    ("name", "format_lines"), [("q.txt", "\n".join), ("q.csv", "\n".join), ("q.csv", format_csv)]
)
def test_question_lists_round_trip(tmp_path, name, format_lines, header):
    generator = random.Random(0)
    starter_texts = [
        question.text for question in load_dataset("starter") if question.text[0] != '"'
    ]
    for _ in range(200):
        texts = generator.choices(HEADER_LIKE_QUESTIONS, k=generator.randint(1, 4))
        texts += generator.choices(starter_texts, k=generator.choice([0, 1, 5, 60]))
        generator.shuffle(texts)
        path = write_file(tmp_path, name, format_lines(header + texts))
        assert [question.text for question in read_questions(path)] == texts


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("q.csv", "Who won?\nquestion\nWho lost?", r"row 1: 'Who won\?' is above the header"),
        ("q.csv", "name a city,1\nquestion,ill_posed\nWhy?,1", "row 1: .* header in row 2"),
        ("q.txt", "Who won?\t0\nquestion\till_posed\nWhy?\t1", "row 1: .* header in row 2"),
        ("q.txt", "Question, name a city\nok, name a river", "may be a header or a question"),
        ("q.csv", "Hello\nWho won?", "The columns are 'hello'. .* add a header row"),
    ],
)
def test_ambiguous_header_raises_error(tmp_path, name, text, message):
    with pytest.raises(TopovizError, match=message):
        read_questions(write_file(tmp_path, name, text))


@pytest.mark.parametrize("labels", [["1", "0", "0"], ["yes", "no", "yes"]])
def test_headerless_table_keeps_first_row(tmp_path, labels):
    texts = ["Who won?", "Who lost?", "Why?"]
    text = "\n".join(map(",".join, zip(texts, labels, strict=True)))
    rows = read_table(write_file(tmp_path, "q.csv", text))
    assert [row["column 1"] for row in rows] == texts
    assert [row["column 2"] for row in rows] == labels


@pytest.mark.parametrize("name", ["q.csv", "q.txt"])
def test_heading_may_end_with_question_mark(tmp_path, name):
    path = write_file(tmp_path, name, "Survey\n\nquestion,Is it vague?\nWho won?,yes\nWhy?,no")
    questions = read_questions(path, {"ill_posed": "Is it vague?"})
    assert [(q.text, q.ill_posed) for q in questions] == [("Who won?", True), ("Why?", False)]


@pytest.mark.parametrize("heading", ["Prompt", "User prompt", "What would you ask?"])
def test_mapped_single_column_heading_is_not_parsed_as_data(tmp_path, heading):
    path = write_file(tmp_path, "q.csv", f"{heading}\nWho won?\nWhy?")
    assert [q.text for q in read_questions(path, {"question": heading})] == ["Who won?", "Why?"]
