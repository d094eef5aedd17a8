"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from itertools import chain

_FORMULA_PREFIX = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?([eE][+-]?\d+)?")  # a number that was read from a file


def to_csv(rows: Iterable[Mapping[str, object]]) -> bytes:
    """Encode the union of the rows' columns as UTF-8, with the byte-order mark that Excel needs."""
    rows = list(rows)
    columns = list(dict.fromkeys(chain.from_iterable(rows)))
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_escape_formula, columns))
    writer.writerows([_escape_formula(row.get(column)) for column in columns] for row in rows)
    return buffer.getvalue().encode("utf-8-sig")


def _escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    is_formula = (
        isinstance(cell, str)
        and _FORMULA_PREFIX.match(cell)
        and not _NEGATIVE_NUMBER.fullmatch(cell)
    )
    return f"'{cell}" if is_formula else cell
