"""JSON and JSON Lines."""

import io
import json
import math
from collections.abc import Iterator
from contextlib import suppress

from topoviz.data.cells import is_message_list
from topoviz.data.formats.json_layouts import extract_items
from topoviz.data.headings import normalize_field_name
from topoviz.data.rows import (
    Row,
    TableParseError,
    build_column_names,
    enforce_row_limit,
)


def parse_json(text: str) -> list[Row]:
    """Parse objects or question strings. The columns are the union of the objects' keys."""
    cells_by_number: dict[int, dict[str, str]] = {}
    headings_by_name: dict[str, str] = {}
    for number, item in enforce_row_limit(_enumerate_items(io.StringIO(text, newline=None))):
        record = _convert_to_record(item, number)
        cells = [_format_cell(value, number) for value in record.values()]
        if any(map(str.strip, cells)):
            names = build_column_names(record, number)
            cells_by_number[number] = dict(zip(names, cells, strict=True))
            for name, heading in zip(names, record, strict=True):
                headings_by_name.setdefault(name, heading)
    names, headings = list(headings_by_name), list(headings_by_name.values())
    return [
        Row(number, names, headings, [cells_by_name.get(name, "") for name in names])
        for number, cells_by_name in cells_by_number.items()
    ]


def _enumerate_items(stream: io.StringIO) -> Iterator[tuple[int, object]]:
    """Number the items of a JSON document, or the lines of JSON Lines, whatever the suffix."""
    line_number = 0
    try:
        try:
            yield from enumerate(extract_items(json.loads(stream.getvalue())), 1)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data" and stream.getvalue().strip():
                raise
            for line_number, line in enumerate(stream, 1):
                if line.strip():
                    yield line_number, json.loads(line)
    except json.JSONDecodeError as error:
        raise TableParseError(
            f"not valid JSON at line {line_number or error.lineno} ({error.msg})."
        ) from error
    except (ValueError, RecursionError) as error:
        raise TableParseError("the JSON is nested too deeply, or a number is too long.") from error


def _convert_to_record(item: object, row_number: int) -> dict[str, object]:
    if isinstance(item, str) and item.startswith('{"'):
        with suppress(ValueError, RecursionError):  # an object that was encoded twice
            item = json.loads(item)
    if isinstance(item, str):
        return {"question": item}
    if is_message_list(item):
        return {"messages": item}
    if not isinstance(item, dict):
        raise TableParseError("expected an object or a question string.", row_number)
    for key, value in item.items():
        if normalize_field_name(key) == "question" and isinstance(value, list | dict):
            raise TableParseError(
                "'question' is not a string. Save one object for each question.", row_number
            )
    return item


def _format_cell(value: object, row_number: int) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):  # pandas' missing value
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise TableParseError(
            "a \\u escape is an unpaired surrogate. Remove it.", row_number
        ) from error
    return text
