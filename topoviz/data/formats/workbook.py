"""XLSX workbooks."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Protocol
from zipfile import ZipFile

from topoviz.data.formats.headers import (
    HEADER_SEARCH_LINES,
    build_rows,
    find_header_index,
    has_question_alias,
    has_question_heading,
)
from topoviz.data.rows import (
    Line,
    Row,
    TableParseError,
    check_file_size,
    enforce_row_limit,
    enumerate_lines,
)


class _Worksheet(Protocol):
    values: Iterable[tuple[object, ...]]

    def reset_dimensions(self) -> None: ...


def parse_workbook(content: bytes) -> list[Row]:
    """Parse the only sheet with a `question` column, or else the only non-empty sheet."""
    try:
        sheets = {title: lines for title, lines in _read_sheets(content).items() if lines}
    except TableParseError:
        raise
    except Exception as error:  # openpyxl propagates whatever its zip and XML parsers raise
        raise TableParseError(
            "not a readable workbook. Save it as XLSX, with no password."
        ) from error
    headers = {title: lines[find_header_index(lines)] for title, lines in sheets.items()}
    titles = (
        [title for title, header in headers.items() if has_question_heading(header)]
        or [title for title, header in headers.items() if has_question_alias(header)]
        or list(sheets)
    )
    if len(titles) > 1:
        raise TableParseError(
            f"several sheets may contain the questions ({', '.join(titles)}). Keep one."
        )
    return build_rows(sheets[titles[0]]) if titles else []


def _read_sheets(content: bytes) -> dict[str, list[Line]]:
    from openpyxl import load_workbook

    with ZipFile(io.BytesIO(content)) as archive:
        check_file_size(sum(member.file_size for member in archive.infolist()))
    sheets = {}
    with (
        warnings.catch_warnings(action="ignore"),  # they concern styles and extensions, not cells
        closing(load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as values,
        closing(load_workbook(io.BytesIO(content), read_only=True)) as formulas,
    ):
        for sheet in values.worksheets:
            lines = enumerate_lines(_read_records(sheet, formulas[sheet.title]))
            sheets[sheet.title] = list(enforce_row_limit(lines, HEADER_SEARCH_LINES))
    return sheets


def _read_records(value_sheet: _Worksheet, formula_sheet: _Worksheet) -> Iterator[list[str]]:
    """Yield each row's cached values, falling back to the formula where a cell has none.

    Text that starts with "=" may be stored as a formula with no value.
    """
    for sheet in value_sheet, formula_sheet:
        sheet.reset_dimensions()  # some writers declare too few rows
    for rows in zip(value_sheet.values, formula_sheet.values, strict=True):
        yield [
            next((_unescape_cell(str(cell)) for cell in cells if cell is not None), "")
            for cells in zip(*rows, strict=True)
        ]


def _unescape_cell(cell: str) -> str:
    """Decode `_x000D_` escapes, which openpyxl does not, and join escaped surrogate pairs."""
    from openpyxl.utils.escape import unescape

    return str(unescape(cell)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
