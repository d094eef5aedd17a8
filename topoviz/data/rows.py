"""Table rows, the normalisation of cells and column names, and the file size limits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from topoviz.data.headings import TEXT_FIELDS

MAX_BYTES = 200_000_000
MAX_ROWS = 200_000


class Line(NamedTuple):
    """A non-empty row before the header is identified."""

    number: int  # 1-based, counting empty rows
    cells: list[str]


class Row(dict[str, str]):
    """A row's normalised cells by lower-case column name, with its 1-based number in the file.

    `headings` and `raw_cells` hold the same columns verbatim. `field_columns` maps each field
    that was parsed from the row to its column.
    """

    def __init__(
        self, number: int, names: Sequence[str], headings: Sequence[str], raw_cells: Sequence[str]
    ) -> None:
        super().__init__(zip(names, map(normalize_cell, raw_cells), strict=True))
        self.number = number
        self.headings = headings
        self.raw_cells = raw_cells
        self.field_columns: Mapping[str, str] = {}


class TableParseError(Exception):
    """A parse error, whose message `read_table` appends to the file name."""

    def __init__(self, cause: str, row_number: int | None = None) -> None:
        super().__init__(f", row {row_number}: {cause}" if row_number else f": {cause}")


def normalize_cell(cell: str) -> str:
    """Strip `cell`, and normalise line endings and no-break spaces, which alter tokenisation."""
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return cell.replace("\N{NO-BREAK SPACE}", " ").strip()


def check_file_size(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise TableParseError(f"over the limit of {MAX_BYTES // 10**6} MB. Split the file.")


def enforce_row_limit[T](rows: Iterable[T], extra_row_count: int = 0) -> Iterator[T]:
    """Yield `rows` lazily, and raise once they exceed `MAX_ROWS + extra_row_count`."""
    for row_count, row in enumerate(rows, 1):
        if row_count > MAX_ROWS + extra_row_count:
            raise TableParseError(f"over the limit of {MAX_ROWS:,} rows. Split the file.")
        yield row


def enumerate_lines(records: Iterable[list[str]]) -> Iterator[Line]:
    """Number `records` from 1, and yield the non-empty ones."""
    for number, cells in enumerate(records, 1):
        if any(map(str.strip, cells)):
            yield Line(number, cells)


def build_column_names(headings: Iterable[str], row_number: int) -> list[str]:
    """Build unique lower-case names. A duplicate gets its column number, as in `note (3)`."""
    names: dict[str, None] = {}
    for column_number, heading in enumerate(headings, 1):
        name = normalize_cell(heading).lower() or f"column {column_number}"
        if name in names and name in TEXT_FIELDS:
            raise TableParseError(f"two columns are named {name!r}. Rename one.", row_number)
        while name in names:
            name = f"{name} ({column_number})"
        names[name] = None
    return list(names)
