"""Reading of user files of questions or responses."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from topoviz.data.cells import (
    decode_container,
    get_cell,
    parse_chat,
    parse_context,
    parse_label,
    split_chat,
)
from topoviz.data.columns import (
    build_missing_column_error,
    is_full_chat,
    resolve_columns,
    suggest_columns,
)
from topoviz.data.conversation import Conversation, Message
from topoviz.data.datasets import DATASETS
from topoviz.data.headings import (
    CONVERSATION_FIELDS,
    FIELDS,
    INVERTED_LABEL_HEADINGS,
    TEXT_FIELDS,
    normalize_field_name,
)
from topoviz.data.question import Question
from topoviz.data.rows import Row, TableParseError, normalize_cell
from topoviz.data.splits import SPLITS
from topoviz.data.tables import read_table
from topoviz.errors import Remedy, TopovizError

# A `columns` argument that ignores every field but the question and its conversation.
QUESTION_ONLY = {field: "" for field in FIELDS if field not in ("question", *CONVERSATION_FIELDS)}

_SPLIT_ALIASES = {
    **{split: split for split in ("", *SPLITS)},
    **dict.fromkeys(["dev", "val", "valid"], "validation"),
}


def read_questions(path: str | Path, columns: Mapping[str, str] | None = None) -> list[Question]:
    """Read the questions of a file in order. Labels are optional.

    `columns` maps a field to the file's column, or to "" to ignore the field. Other fields
    are matched by name.
    """
    return [question for _, question in read_question_rows(path, columns)]


def read_question_rows(
    path: str | Path, columns: Mapping[str, str] | None = None
) -> list[tuple[Row, Question]]:
    """Return each row with its question. `columns` is as in `read_questions`.

    With `columns=QUESTION_ONLY`, labels and other annotations are not parsed or validated.
    """
    path = Path(path)
    # Studies identify datasets by `source`, so a file's must not equal a dataset name.
    source = path.name if path.stem in DATASETS else path.stem
    question_rows = []
    for row in _read_mapped_rows(path, FIELDS, columns or {}):
        with _locate_errors(path, row):
            question_rows.append((row, _parse_question(row, source)))
    return question_rows


def read_responses(path: str | Path) -> list[Row]:
    """Read rows with a `question` and a `response`, which may be empty. Other columns are kept."""
    response_rows = read_response_rows(path)
    for row, question, response in response_rows:
        row.update(question=question.text, response=response)
    return [row for row, _, _ in response_rows]


def read_response_rows(
    path: str | Path, columns: Mapping[str, str] | None = None
) -> list[tuple[Row, Question, str]]:
    """Return each row with its question and response, by default the reply in `messages`."""
    path = Path(path)
    rows = _read_mapped_rows(path, (*TEXT_FIELDS, *CONVERSATION_FIELDS), columns or {})
    has_response_column = "response" in rows[0].field_columns
    response_rows = []
    for row in rows:
        with _locate_errors(path, row):
            response = _get_field(row, "response") if has_response_column else _parse_turns(row)[2]
            response_rows.append((row, _parse_question(row, ""), response))
    if not has_response_column and not any(response for _, _, response in response_rows):
        raise TopovizError(f"{path.name}{build_missing_column_error('response', rows[0])}")
    return response_rows


def read_messages(path: Path) -> tuple[Message, ...]:
    """Read one chat from a JSON list of messages, or from an object that has such a list."""
    rows = read_table(path)
    with _locate_errors(path):
        column = suggest_columns(rows[0]).get("messages")
        if not column or len(rows) > 1:
            raise TopovizError("expected one JSON list of messages, each with role and content.")
        return parse_chat(rows[0][column])


def _read_mapped_rows(path: Path, fields: Sequence[str], overrides: Mapping[str, str]) -> list[Row]:
    if unknown := [field for field in overrides if field not in fields]:
        raise TopovizError(f"There is no field {unknown[0]!r}. Choose from {', '.join(fields)}.")
    rows = _promote_heading(read_table(path), overrides.get("question", ""))
    with _locate_errors(path):
        field_columns = resolve_columns(rows, fields, overrides)
    for row in rows:
        row.field_columns = field_columns
    return rows


@contextmanager
def _locate_errors(path: Path, row: Row | None = None) -> Iterator[None]:
    """Prefix an error's message with the file name and the row number."""
    try:
        yield
    except TableParseError as error:
        raise TopovizError(f"{path.name}{error}") from error
    except TopovizError as error:
        location = f"{path.name}, row {row.number}" if row else path.name
        raise TopovizError(f"{location}: {error}") from error


def _promote_heading(rows: list[Row], heading: str) -> list[Row]:
    """Use the first cell of a single column as its header if the caller names it as `heading`."""
    first_row, *body = rows
    name = normalize_cell(heading).lower()
    if not body or name in first_row or [cell.lower() for cell in first_row.values()] != [name]:
        return rows
    return [Row(row.number, [name], first_row.raw_cells, row.raw_cells) for row in body]


def _get_field(row: Row, field: str) -> str:
    return get_cell(row, row.field_columns[field]) if field in row.field_columns else ""


def _parse_turns(row: Row) -> tuple[tuple[Message, ...], str, str]:
    """Return the messages before the question, the question, and any reply in `messages`."""
    text, column = _get_field(row, "question"), row.field_columns.get("question")
    if column != "question" and decode_container(text):
        raise TopovizError(
            f"{column!r} is not a string. {Remedy.CHOOSE_COLUMN.format('question')}."
        )
    messages = parse_chat(_get_field(row, "messages"))
    history, last_user_text, reply = split_chat(messages)
    includes_question = is_full_chat(row.field_columns.get("messages", ""))
    is_unanswered = bool(messages) and messages[-1].role == "user"
    if last_user_text and last_user_text == (text or last_user_text):
        if includes_question or is_unanswered:
            return history, last_user_text, reply
    elif text and is_unanswered and includes_question:
        raise TopovizError(
            f"{column!r} differs from the last user message. "
            f"{Remedy.IGNORE_QUESTION_OR_MESSAGES.format()}."
        )
    if not text:
        cause = "the question is empty" if column else "messages has no user message with text"
        raise TopovizError(f"{cause}. Fill it in or remove the row.")
    return messages, text, ""


def _parse_question(row: Row, source: str) -> Question:
    history, text, _ = _parse_turns(row)
    cells = {field: _get_field(row, field) for field in FIELDS}
    label_heading = normalize_field_name(row.field_columns.get("ill_posed", ""))
    ill_posed = parse_label(cells["ill_posed"], label_heading in INVERTED_LABEL_HEADINGS)
    if (split := normalize_field_name(cells["split"])) not in _SPLIT_ALIASES:
        raise TopovizError(f"unknown split {cells['split'][:40]!r}. Use train, validation or test.")
    # Some files repeat the system message of `messages` in a column.
    system = "" if Message("system", cells["system"]) in history else cells["system"]
    return Question(
        text,
        ill_posed=ill_posed,
        subtype=cells["subtype"],
        pair=cells["pair"],
        clarification=cells["clarification"],
        marked=cells["marked"],
        source=source,
        split=_SPLIT_ALIASES[split],
        conversation=Conversation.parse(system, parse_context(cells["context"]), history),
    )
