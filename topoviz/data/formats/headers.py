"""Classification of a table's first lines as title, header or data."""

import re
from collections.abc import Iterable, Sequence
from statistics import median_low

from topoviz.data.headings import FIELDS, is_question_heading, normalize_field_name
from topoviz.data.rows import (
    Line,
    Row,
    TableParseError,
    build_column_names,
    enforce_row_limit,
    normalize_cell,
)

HEADER_SEARCH_LINES = 50

_KNOWN_HEADINGS = {*FIELDS, "response"}
_MAX_TITLE_LINES = 10
_MAX_SINGLE_COLUMN_TITLE_LINES = 3
_MAX_HEADING_WORDS = 3
_QUESTION_END = re.compile(r"""[?？؟]["'”’)]*\s*$""")
_SENTENCE_END = re.compile(r"""[?？؟.。!！]["'”’)]*\s*$""")
_QUESTION_START = re.compile(
    r"\s*(who|whom|whose|what|when|where|which|why|how|is|are|was|were|do|does|did|can)[ '’]",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\s*\d+([.,]\d+)?\s*")


def find_header_index(lines: Sequence[Line]) -> int:
    """Find the header. Lines above it are titles, which have fewer columns than the table."""
    column_counts = [_count_columns(line) for line in lines[:HEADER_SEARCH_LINES]]
    for index, line in enumerate(lines[:HEADER_SEARCH_LINES]):
        # "question" may also be a cell value, below a header with other names.
        is_first_multicolumn_line = all(
            column_count < max(2, column_counts[index]) for column_count in column_counts[:index]
        )
        if has_question_heading(line) and (
            is_first_multicolumn_line or has_multiple_field_headings(line)
        ):
            return index
    indices = [
        index
        for index, column_count in enumerate(column_counts)
        if column_count >= median_low(column_counts)
    ]
    # An alias is an ordinary word, so it marks a header only directly below titles.
    return next(
        (
            index
            for index in range(min(len(column_counts), _MAX_SINGLE_COLUMN_TITLE_LINES + 1))
            if has_question_alias(lines[index])
            and all(count == 1 for count in column_counts[:index])
            and (index in indices or (index == 0 and not has_question_alias(lines[indices[0]])))
        ),
        indices[0],
    )


def has_question_alias(line: Line) -> bool:
    return any(map(is_question_heading, line.cells))


def is_identifier_header(line: Line) -> bool:
    """Test whether `line` has a question's heading, and every cell is one word, unlike prose."""
    return has_question_alias(line) and all(cell.strip().isidentifier() for cell in line.cells)


def has_question_heading(line: Line) -> bool:
    return "question" in map(normalize_field_name, line.cells)


def has_multiple_field_headings(line: Line) -> bool:
    return len(_KNOWN_HEADINGS.intersection(map(normalize_field_name, line.cells))) > 1


def is_table(lines: Sequence[Line], header_index: int, is_padded: bool) -> bool:
    """Test whether the delimiter that split `lines` separates columns, and is not punctuation.

    `is_padded` means that a space follows each delimiter of the header, as it does in a sentence.
    """
    header, body = lines[header_index], lines[header_index + 1 :]
    headings = header.cells
    if len(headings) < 2:
        return False
    if has_multiple_field_headings(header):
        return True
    if is_identifier_header(header) and all(len(cells) > 1 for _, cells in body):
        return True
    is_sentence = bool(_SENTENCE_END.search(headings[-1]))
    if has_question_heading(header) and not is_padded and not is_sentence:
        return True
    if _find_data_above_header(lines, header_index):
        return False
    if is_sentence and _QUESTION_START.match(headings[0]) and not _QUESTION_END.search(headings[0]):
        return False

    def is_record(cells: list[str]) -> bool:
        if not is_padded or any(map(_QUESTION_END.search, cells[:-1])):
            return len(cells) > 1
        return len(cells) > 1 and not is_sentence and not _SENTENCE_END.search(cells[-1])

    return 2 * sum(is_record(cells) for _, cells in body) > len(body)


def build_rows(lines: Iterable[Line]) -> list[Row]:
    """Build a row from each line below the header, or from every line if there is no header."""
    lines = list(enforce_row_limit(lines, extra_row_count=HEADER_SEARCH_LINES))
    if not lines:
        return []
    index = find_header_index(lines)
    header, body = lines[index], lines[index + 1 :]
    if _is_data_row(header, body[:HEADER_SEARCH_LINES]):
        column_count = max(map(_count_columns, lines))
        headings = [f"column {number}" for number in range(1, column_count + 1)]
        headings, body = headings if column_count > 1 else ["question"], lines
    elif line := _find_data_above_header(lines, index):
        raise TableParseError(
            f"{' '.join(line.cells).strip()[:40]!r} is above the header in row {header.number}, "
            "and may be data. Move the header to the first row, or delete the title.",
            line.number,
        )
    else:
        headings = header.cells[: _count_columns(header)]
    names = build_column_names(headings, header.number)
    rows = []
    for number, cells in enforce_row_limit(body):
        if excess_cell := next(filter(None, map(normalize_cell, cells[len(names) :])), ""):
            raise TableParseError(
                f"{excess_cell[:40]!r} is beyond the last column. "
                "Name its column, or put quotes around text that contains the delimiter.",
                number,
            )
        rows.append(Row(number, names, headings, (cells + [""] * len(names))[: len(names)]))
    return rows


def _is_data_row(header: Line, body: Sequence[Line]) -> bool:
    """Test whether the candidate `header` is the first row of a table that has no header."""
    cells = header.cells
    if has_question_heading(header):
        return False
    if _count_columns(header) == 1:
        return len(cells[0].split()) > 1 or _is_sentence(cells[0])
    has_value = any(map(_NUMBER.fullmatch, cells)) or _has_recurring_value(header, body)
    return has_value and any(map(_is_sentence, cells))


def _find_data_above_header(lines: Sequence[Line], header_index: int) -> Line | None:
    """Find the first line above the header that cannot safely be skipped as a title."""
    has_columns = _count_columns(lines[header_index]) > 1
    if header_index > (_MAX_TITLE_LINES if has_columns else _MAX_SINGLE_COLUMN_TITLE_LINES):
        return lines[0]
    for index, line in enumerate(lines[:header_index]):
        if _count_columns(line) > 1 and _has_recurring_value(
            line, lines[header_index + 1 : HEADER_SEARCH_LINES]
        ):
            return line
        # A single first cell above a header of several columns is a title, even as a question.
        is_single_cell_title = (
            has_columns
            and index == 0
            and _count_columns(line) == 1
            and has_multiple_field_headings(lines[header_index])
        )
        if not is_single_cell_title and any(map(_is_question, line.cells)):
            return line
    return None


def _has_recurring_value(line: Line, body: Sequence[Line]) -> bool:
    """Test whether a cell of `line` recurs in its column, as labels do and headings do not."""
    return any(
        cell.strip() and cell.strip() == body_cell.strip()
        for _, cells in body
        for cell, body_cell in zip(line.cells, cells, strict=False)
    )


def _is_question(cell: str) -> bool:
    return bool(_QUESTION_END.search(cell) or _QUESTION_START.match(cell))


def _is_sentence(cell: str) -> bool:
    is_long = len(cell.split()) > _MAX_HEADING_WORDS
    return is_long or _is_question(cell) or bool(_SENTENCE_END.search(cell))


def _count_columns(line: Line) -> int:
    """Count the cells up to the last non-empty one."""
    return max(column_number for column_number, cell in enumerate(line.cells, 1) if cell.strip())
