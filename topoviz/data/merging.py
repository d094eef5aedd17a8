"""Output rows that join computed results to the columns of an input file."""

from collections.abc import Mapping

from topoviz.data.headings import TEXT_FIELDS
from topoviz.data.rows import Row, normalize_cell


def merge_columns(row: Row, results: Mapping[str, object]) -> dict[str, object]:
    """Return `results`, followed by every cell of `row` with its original heading and text.

    A heading that matches a key of `results` or an earlier heading, ignoring case, is prefixed
    with `input_` until it is unique. The exception is a `question` or `response` column that was
    parsed as that field, which appears once. The keys never depend on the cells' values.
    """
    merged = dict(results)
    used_names = {_normalize_heading(name) for name in results}
    input_names = {_normalize_heading(heading) for heading in row.headings}
    # `read_responses` may append keys that are not columns of the file.
    for column, heading, cell in zip(row, row.headings, row.raw_cells, strict=False):
        if column in TEXT_FIELDS and column in results and row.field_columns.get(column) == column:
            merged[column] = cell
            continue
        if _normalize_heading(heading) in used_names:
            heading = heading.strip()
            while _normalize_heading(heading) in used_names | input_names:
                heading = f"input_{heading}"
        used_names.add(_normalize_heading(heading))
        merged[heading] = cell
    return merged


def _normalize_heading(heading: str) -> str:
    return normalize_cell(heading).casefold()
