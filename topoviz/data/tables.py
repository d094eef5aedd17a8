"""Reading of a table file with the parser for its suffix."""

import re
from collections.abc import Callable
from pathlib import Path

from topoviz.data.decoding import decode_text
from topoviz.data.formats.delimited import parse_delimited, parse_plain_text
from topoviz.data.formats.json_records import parse_json
from topoviz.data.formats.workbook import parse_workbook
from topoviz.data.rows import Row, TableParseError, check_file_size
from topoviz.errors import TopovizError

_TEXT_PARSERS: dict[str, Callable[[str], list[Row]]] = {
    ".csv": parse_delimited,
    ".tsv": parse_delimited,
    ".json": parse_json,
    ".jsonl": parse_json,
    ".ndjson": parse_json,
    ".txt": parse_plain_text,
    "": parse_plain_text,
}


def read_table(path: str | Path) -> list[Row]:
    """Read the non-empty rows in order. There is at least one, and all have the same columns."""
    path = Path(path)
    try:
        check_file_size(path.stat().st_size)
        if rows := _parse_file(path):
            return rows
        raise TableParseError("the file has no rows.")
    except OSError as error:
        raise TopovizError(f"Cannot read {path}: {error.strerror}.") from error
    except TableParseError as error:
        raise TopovizError(f"{path.name}{error}") from error


def _parse_file(path: Path) -> list[Row]:
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return parse_workbook(path.read_bytes())
    if suffix not in _TEXT_PARSERS:
        raise TableParseError(
            f"unsupported file type {suffix!r}. Save it as CSV, TSV, XLSX, JSON, JSONL or TXT."
        )
    return _TEXT_PARSERS[suffix](_strip_code_fence(decode_text(path.read_bytes(), path.name)))


def _strip_code_fence(text: str) -> str:
    """Remove an enclosing Markdown code fence without changing the row numbers."""
    opening_fence = re.match(r"```\w*(?=[\r\n])", text)
    if opening_fence and text.rstrip().endswith(("\n```", "\r```")):
        return text[opening_fence.end() :].rstrip().removesuffix("```")
    return text
