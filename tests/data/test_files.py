import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from topoviz.data import (
    MAX_BYTES,
    MAX_ROWS,
    Question,
    read_questions,
    read_responses,
    read_table,
    to_csv,
)
from topoviz.errors import TopovizError

REFERENCE_CSV = (
    'question,ill_posed\nWho won?,1\n"Is Zürich, or Bern, bigger?",0\nNA,1\n007,0\nNone,1\n'
)
TEXTS = ["Who won?", "Is Zürich, or Bern, bigger?", "NA", "007", "None"]
LABELS = [True, False, True, False, True]
ROWS = [[text, label] for text, label in zip(TEXTS, LABELS, strict=True)]
RECORDS = [{"question": text, "ill_posed": label} for text, label in ROWS]
JSON_LINES = "\n".join(map(json.dumps, RECORDS))


def format_delimited(delimiter: str, true_label: str = "1", false_label: str = "0") -> str:
    rows = [f"{text}{delimiter}{true_label if label else false_label}" for text, label in ROWS]
    return "\n".join([f"question{delimiter}ill_posed", *rows])


def build_workbook(**sheets: list[list[object]]) -> bytes:
    workbook = Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(content := io.BytesIO())
    return content.getvalue()


def write_file(directory: Path, name: str, content: str | bytes) -> Path:
    path = directory / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


FORMAT_VARIANTS: dict[str, str | bytes] = {
    "clean.csv": REFERENCE_CSV,
    "upper-case suffix.CSV": REFERENCE_CSV,
    "semicolons.csv": format_delimited(";"),
    "bars.csv": format_delimited("|"),
    "tabs.tsv": format_delimited("\t"),
    "tabs.txt": format_delimited("\t"),
    "byte-order mark.csv": "\ufeff" + REFERENCE_CSV,
    "crlf.csv": REFERENCE_CSV.replace("\n", "\r\n"),
    "cr.csv": REFERENCE_CSV.replace("\n", "\r"),
    "title.csv": "Our questions, from May, checked\n\n" + format_delimited(";"),
    "padded title.csv": "Our questions,\nExported,May\n,\n" + REFERENCE_CSV,
    "separator line.csv": "sep=;\n" + format_delimited(";"),
    "empty rows.csv": REFERENCE_CSV.replace("\n", "\n\n , \n"),
    "trailing separators.csv": REFERENCE_CSV.replace("\n", ",,\n"),
    "index column.csv": "".join(
        f"{n or ''},{x}\n" for n, x in enumerate(REFERENCE_CSV.splitlines())
    ),
    "loose header.csv": REFERENCE_CSV.replace("question,ill_posed", " QUESTION , Ill-Posed "),
    "no-break space.csv": REFERENCE_CSV.replace(" ", "\xa0"),
    "true false.csv": format_delimited(";", "TRUE", "false"),
    "yes no.csv": format_delimited(";", "Yes", "no"),
    "words.csv": format_delimited(";", "ambiguous", "Clear"),
    "decimals.csv": format_delimited(";", "1.0", "0.0"),
    "two decimals.csv": format_delimited(";", "1.00", "0.00"),
    "decimal commas.csv": format_delimited(";", "1,0", "0,0"),
    "exponents.csv": format_delimited(";", "1.00E+00", "0E+00"),
    "code fence.csv": f"```csv\n{REFERENCE_CSV}```\n",
    "code fence.jsonl": f"```json\n{JSON_LINES}\n```",
    "windows-1252.csv": REFERENCE_CSV.encode("cp1252"),
    "utf-16.txt": format_delimited("\t").encode("utf-16"),
    "utf-16-le.csv": REFERENCE_CSV.encode("utf-16-le"),
    "utf-16-be.csv": REFERENCE_CSV.encode("utf-16-be"),
    "padded cells.csv": "id, question, ill_posed\n"
    + "".join(f"1, {x}\n" for x in REFERENCE_CSV.splitlines()[1:]),
    "question as title.csv": "Which of these are vague?\n" + REFERENCE_CSV,
    "repeated heading.csv": REFERENCE_CSV.replace("ill_posed", "ill_posed,note,note"),
    "list.json": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "lines.jsonl": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "lines.json": JSON_LINES,
    "book.xlsx": build_workbook(
        notes=[["Read me"]], data=[["Our questions"], [], ["Question", "ill posed"], *ROWS]
    ),
}


@pytest.mark.parametrize("name", FORMAT_VARIANTS)
def test_format_variants_parse_to_same_questions(tmp_path: Path, name: str) -> None:
    questions = read_questions(write_file(tmp_path, name, FORMAT_VARIANTS[name]))
    assert [[q.text, q.ill_posed] for q in questions] == ROWS


UNLABELLED_FILES: dict[str, str | bytes] = {
    "plain.txt": "\r\n\r\n".join(TEXTS),
    "headed.txt": "\n".join(["Question", *TEXTS]),
    "bare commas.csv": "\n".join(["question", *TEXTS]),
    "titled.csv": "\n".join(["Our questions", "question", *TEXTS]),
    "no header.csv": "\n".join(TEXTS),
    "no header.xlsx": build_workbook(data=[[text] for text in TEXTS]),
    "strings.json": json.dumps(TEXTS),
}


@pytest.mark.parametrize("name", UNLABELLED_FILES)
def test_labels_are_optional(tmp_path: Path, name: str) -> None:
    questions = read_questions(write_file(tmp_path, name, UNLABELLED_FILES[name]))
    assert [replace(q, source="") for q in questions] == [Question(text) for text in TEXTS]


INVALID_FILES: dict[str, tuple[str | bytes, str]] = {
    "label.csv": ("Title\n\nquestion,ill_posed\nA?,1\nB?,maybe", "row 5: unknown label 'maybe'"),
    "split.csv": ("question,split\nA?,later", "row 2: unknown split 'later'"),
    "binary.csv": (bytes(range(256)) * 4, "not recognised as UTF-8"),
    "two labels.csv": ("question,ill_posed,Ill-posed\nA?,1,0", "two columns are named 'ill_posed'"),
    "fraction.csv": ("question;ill_posed\nWho won?;0,5", "row 2: unknown label '0,5'"),
    "no text.csv": ("question,ill_posed\nA?,1\n,0", "row 3: the question is empty"),
    "no text.jsonl": ('{"question": "A?"}\n\n{"id": 2}', "row 3: the question is empty"),
    "no column.csv": ("line,label\nA?,1", "no column 'question'. The columns are 'line', 'label'"),
    "twice.csv": ("question,Question\nA?,B?", "row 1: two columns are named 'question'"),
    "bare comma.csv": ("question,ill_posed\nA, or B?,1", "row 2: '1' is beyond the last column"),
    "open quote.csv": ('question,ill_posed\n"A?,1\nB?,0', "row 2: a quote is unterminated"),
    "empty.csv": ("", "no rows"),
    "empty.json": ("", "no rows"),
    "header only.csv": ("question,ill_posed\n", "no rows"),
    "broken.jsonl": ('{"question": "A?"}\n{"question"', "not valid JSON at line 2"),
    "numbers.json": ("[1, 2]", "row 1: expected an object"),
    "question list.json": ('[{"question": ["A?", "B?"]}]', "one object for each question"),
    "surrogate.json": (r'["\ud83d"]', "row 1: .* unpaired surrogate"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "not a book.xlsx": (REFERENCE_CSV, "not a readable workbook"),
    "sheets.xlsx": (
        build_workbook(a=[["question"], ["A?"]], b=[["question"], ["B?"]]),
        r"\(a, b\)",
    ),
    "label.xlsx": (
        build_workbook(a=[[], ["question", "ill_posed"], ["A?", 2]]),
        "row 3: unknown label",
    ),
    "paper.pdf": ("%PDF", "unsupported file type '.pdf'"),
    "long.txt": ("A?\n" * (MAX_ROWS + 1), "limit of 200,000 rows"),
    "long.csv": ("question\n" + "A?\n" * (MAX_ROWS + 100), "limit of 200,000 rows"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_raises_single_line_error(tmp_path: Path, name: str) -> None:
    content, message = INVALID_FILES[name]
    with pytest.raises(TopovizError, match=message) as exception_info:
        read_questions(write_file(tmp_path, name, content))
    assert str(exception_info.value).startswith(name)
    assert "\n" not in str(exception_info.value)


def test_read_table_rejects_missing_or_oversized_file(tmp_path: Path) -> None:
    with pytest.raises(TopovizError, match="Cannot read"):
        read_table(tmp_path / "big.csv")
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(TopovizError, match="limit of 200 MB"):
        read_table(tmp_path / "big.csv")


def test_quoted_newline_does_not_split_row(tmp_path: Path) -> None:
    rows = read_table(
        write_file(tmp_path, "q.csv", 'question,id\r\n"Ann met Bo.\r\nWho left?",1\r\nB?,2')
    )
    assert [(row.number, row["question"]) for row in rows] == [
        (2, "Ann met Bo.\nWho left?"),
        (3, "B?"),
    ]


def test_workbook_formula_without_value_is_read_as_text(tmp_path: Path) -> None:
    path = write_file(tmp_path, "q.xlsx", build_workbook(a=[["question"], ["=2+2 is what?"], [42]]))
    assert [q.text for q in read_questions(path)] == ["=2+2 is what?", "42"]


def test_workbook_escapes_are_decoded(tmp_path: Path) -> None:
    cells = [["question"], ["Ann met Bo._x000D_\nWho left?"], ["Why _xD83D__xDE00_?"]]
    questions = read_questions(write_file(tmp_path, "q.xlsx", build_workbook(a=cells)))
    assert [q.text for q in questions] == ["Ann met Bo.\nWho left?", "Why 😀?"]


def test_long_response_is_not_truncated(tmp_path: Path) -> None:
    response = " Nobody knows.\r\n" * 10_000
    path = write_file(tmp_path, "r.csv", to_csv([{"question": "Who won?", "response": response}]))
    assert read_responses(path)[0].raw_cells == ["Who won?", response]


def test_columns_can_be_previewed_and_then_mapped(tmp_path: Path) -> None:
    content = "Survey\nText;Vague;Split\nA, B, or C?;yes;question\nDo D.;no;order\n"
    path = write_file(tmp_path, "q.csv", content)
    assert read_table(path)[0] == {"text": "A, B, or C?", "vague": "yes", "split": "question"}
    questions = read_questions(path, {"question": "Text", "ill_posed": "vague", "split": ""})
    assert [(q.text, q.ill_posed) for q in questions] == [("A, B, or C?", True), ("Do D.", False)]
    with pytest.raises(TopovizError, match="no column 'prompt'"):
        read_questions(path, {"question": "prompt"})


def test_responses_may_be_empty_and_keep_other_columns(tmp_path: Path) -> None:
    assert read_responses(
        write_file(tmp_path, "r.csv", "Question,Response,Model\nA?,,small\nB?,No.")
    ) == [
        {"question": "A?", "response": "", "model": "small"},
        {"question": "B?", "response": "No.", "model": ""},
    ]
    with pytest.raises(TopovizError, match="no column 'response'"):
        read_responses(write_file(tmp_path, "q.csv", REFERENCE_CSV))


def test_to_csv_escapes_formulas_and_preserves_numbers() -> None:
    cells = ["=1+1", "+x", "-x", "@x", "-1+1", "a=b", -0.5, "-0.5", None]
    content = to_csv([*({"=cell": cell} for cell in cells), {"late": "é"}])
    rows = list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))
    expected = ["'=cell", "'=1+1", "'+x", "'-x", "'@x", "'-1+1", "a=b", "-0.5", "-0.5", "", ""]
    assert [row[0] for row in rows] == expected
    assert (rows[0][1], rows[-1][1]) == ("late", "é")


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(
        st.tuples(st.text("aé0 ,;|\t\n\"'?").map(str.strip).filter(bool), st.booleans()), min_size=1
    ),
    st.sampled_from(",;\t"),
)
def test_csv_writer_output_round_trips(
    tmp_path_factory: pytest.TempPathFactory, rows: list[tuple[str, bool]], delimiter: str
) -> None:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("question", "ill_posed"), *rows])
    path = write_file(tmp_path_factory.getbasetemp(), "written.csv", text.getvalue())
    assert [(q.text, q.ill_posed) for q in read_questions(path)] == rows


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    st.binary() | st.lists(st.sampled_from(["question", *'[]{}":,;\n\t\0a1 '])).map("".join),
    st.sampled_from(["csv", "txt", "json", "xlsx"]),
)
def test_arbitrary_content_parses_or_raises_topoviz_error(
    tmp_path_factory: pytest.TempPathFactory, content: bytes | str, suffix: str
) -> None:
    try:
        questions = read_questions(
            write_file(tmp_path_factory.getbasetemp(), f"any.{suffix}", content)
        )
    except TopovizError as error:
        assert "\n" not in str(error)
    else:
        assert questions
        assert all(question.text for question in questions)
