"""Export a table as CSV, with one unrounded number in each field and proportions as fractions."""

from collections.abc import Mapping

from topoviz.data import to_csv
from topoviz.reporting.tables.cells import Composite, Number, Proportion, PValue, Table
from topoviz.stats import Rate


def render_csv(table: Table, provenance: Mapping[str, object]) -> bytes:
    """Encode `table`, followed by each field of `provenance` that is not one of its columns."""
    rows = flatten_table(table)
    return to_csv(
        row | {name: value for name, value in provenance.items() if name not in row} for row in rows
    )


def flatten_table(table: Table) -> list[dict[str, object]]:
    """Expand each column into adjacent scalar columns, which are the same in every row."""
    rows: list[dict[str, object]] = [{} for _ in table]
    for column in dict.fromkeys(column for row in table for column in row):
        cells = [flatten_cell(column, row.get(column)) for row in table]
        names = dict.fromkeys(name for fields in cells for name in fields) or [column]
        for row, fields in zip(rows, cells, strict=True):
            row.update({name: fields.get(name) for name in names})
    return rows


def flatten_cell(column: str, cell: object) -> dict[str, object]:
    """Map `column` to the cell's value, and "`column`: FIELD" to each of its other fields."""
    match cell:
        case None | Rate(n=0):
            return {}
        case Rate(value=value, interval=interval, n=n):
            return flatten_cell(column, Proportion(value, interval)) | {f"{column}: n": n}
        case Number(value, (low, high)) | Proportion(value, (low, high)):
            return {column: value, f"{column}: low": low, f"{column}: high": high}
        case Number(value) | Proportion(value) | PValue(value):
            return {column: value}
        case Composite(parts=parts):
            fields: dict[str, object] = {}
            for name, part in parts.items():
                fields |= flatten_cell(column if name == "value" else f"{column}: {name}", part)
            return fields
        case _:
            return {column: cell}
