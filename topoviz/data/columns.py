"""The choice of a column for each field: as the user maps it, or else by its heading."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from topoviz.data.cells import (
    decode_container,
    get_cell,
    get_nested_cells,
    is_label,
    is_message_list,
    parse_chat,
    split_chat,
)
from topoviz.data.headings import (
    ALIASES,
    CONFLICTING_QUESTION_HEADINGS,
    FIELDS,
    HISTORY_HEADINGS,
    normalize_field_name,
)
from topoviz.data.rows import Row, TableParseError, normalize_cell
from topoviz.errors import Remedy

MAX_LISTED_COLUMNS = 20


def suggest_columns(headings: Iterable[str]) -> dict[str, str]:
    """Map each field to its heading. A field with no candidate, or with several, is omitted.

    `question` is also omitted if it comes from `messages`.
    """
    headings = list(headings)
    columns = {
        field: candidates[0]
        for field in FIELDS
        if len(candidates := _find_candidates(field, headings)) == 1
    }
    if is_full_chat(columns.get("messages", "")) and not _is_named(
        columns.get("question", ""), ["question"]
    ):
        columns.pop("question", None)
    return columns


def resolve_columns(
    rows: Sequence[Row], fields: Sequence[str], overrides: Mapping[str, str]
) -> dict[str, str]:
    """Map `fields` to columns of `rows`. The result has `question`, `messages` or both."""
    columns = {field: normalize_cell(column).lower() for field, column in overrides.items()}
    for column in filter(None, columns.values()):
        if column not in rows[0] and not any(get_cell(row, column) for row in rows):
            raise TableParseError(f"no column {column!r}. {describe_columns(rows[0])}")
    unmapped_columns = [column for column in rows[0] if column not in columns.values()]
    for field in fields:
        if field not in columns:
            columns[field] = _choose_column(rows, field, unmapped_columns)
    if columns["question"] and "question" not in overrides:
        _check_question_alias(rows, columns)
    # Chat datasets often keep their message lists under `prompt`.
    if is_message_list(decode_container(get_cell(rows[0], columns["question"]))):
        columns |= {"messages": columns["question"], "question": ""}
    if not columns["question"] and not is_full_chat(columns["messages"]):
        raise build_missing_column_error("question", rows[0])
    return {field: column for field, column in columns.items() if column}


def build_missing_column_error(field: str, row: Row) -> TableParseError:
    return TableParseError(
        f"no column {field!r}. {describe_columns(row)} "
        f"{Remedy.CHOOSE_COLUMN.format(field)}, or add a header row."
    )


def describe_columns(row: Row) -> str:
    """List the columns in a sentence, with a JSON object's string values as `column.key`."""
    columns = [
        name
        for column, cell in row.items()
        for name in [f"{column}.{key}" for key in get_nested_cells(cell)] or [column]
    ]
    listed_columns = ", ".join(repr(name[:40]) for name in columns[:MAX_LISTED_COLUMNS])
    remaining_count = len(columns) - MAX_LISTED_COLUMNS
    suffix = f" and {remaining_count} more" if remaining_count > 0 else ""
    return f"The columns are {listed_columns}{suffix}."


def _find_candidates(field: str, headings: Sequence[str]) -> list[str]:
    """Find the headings that may hold `field`. Its own name takes precedence over its aliases."""
    aliases = ALIASES.get(field, ())
    if any(_is_named(heading, [field]) for heading in headings):
        aliases = CONFLICTING_QUESTION_HEADINGS if field == "question" else ()
    return [heading for heading in headings if _is_named(heading, [field, *aliases])]


def _choose_column(rows: Sequence[Row], field: str, columns: Sequence[str]) -> str:
    if sum(_is_named(heading, [field]) for heading in rows[0].headings) > 1:
        raise TableParseError(f"two columns are named {field!r}. Rename one.")
    # Columns with equal cells are one candidate, as in the output of `score`.
    columns_by_cells: dict[tuple[str, ...], str] = {}
    for column in _find_candidates(field, columns):
        cells = tuple(row[column] for row in rows)
        if _is_named(column, [field]) or _has_plausible_cells(field, cells):
            columns_by_cells.setdefault(cells, column)
    if len(candidates := list(columns_by_cells.values())) > 1:
        raise _build_ambiguity_error(field, candidates, rows[0])
    return candidates[0] if candidates else ""


def _has_plausible_cells(field: str, cells: Sequence[str]) -> bool:
    """Test an alias's cells, because a column such as `task` or `story` may hold identifiers."""
    match field:
        case "ill_posed":
            return any(cells) and fmean(is_label(cell) for cell in cells if cell) > 0.5
        case "messages":
            return any(cell.startswith("[") for cell in cells)
        case "question" | "context" | "system":
            return any(" " in cell or "?" in cell or not cell.isascii() for cell in cells)
    return any(cells)


def _check_question_alias(rows: Sequence[Row], columns: Mapping[str, str]) -> None:
    """Reject an alias of `question` if another column is as likely to hold the questions."""
    alias, chat_column = columns["question"], columns["messages"]
    if _is_named(alias, ["question"]):
        return
    if is_full_chat(chat_column) and any(
        split_chat(parse_chat(get_cell(row, chat_column)))[1] != row[alias] for row in rows
    ):
        raise _build_ambiguity_error("question", [alias, chat_column], rows[0])
    interrogative_columns = [
        column
        for column in rows[0]
        if not _is_named(column, ["response", "clarification", *ALIASES["clarification"]])
        and fmean(row[column].endswith("?") for row in rows) > 0.5
    ]
    if interrogative_columns and not any(row[alias].endswith("?") for row in rows):
        raise _build_ambiguity_error("question", [alias, *interrogative_columns], rows[0])


def _build_ambiguity_error(field: str, candidates: Sequence[str], row: Row) -> TableParseError:
    return TableParseError(
        f"the field {field} may be the column {' or '.join(map(repr, candidates))}. "
        f"{describe_columns(row)} {Remedy.CHOOSE_COLUMN.format(field)}."
    )


def is_full_chat(column: str) -> bool:
    """Test whether the messages in `column` include the question."""
    return bool(column) and not _is_named(column, HISTORY_HEADINGS)


def _is_named(heading: str, names: Sequence[str]) -> bool:
    return normalize_field_name(heading) in names
