"""The cell types of a result table. Each holds unrounded numbers and a display precision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan

from topoviz.stats import Rate


@dataclass(frozen=True)
class Number:
    value: float
    interval: tuple[float, float] | None = None  # 95% confidence interval
    format_spec: str = ".2f"


@dataclass(frozen=True)
class Proportion:
    """A fraction that is displayed as a percentage. A `Rate` cell displays its n as well."""

    value: float
    interval: tuple[float, float] | None = None  # 95% confidence interval
    decimal_places: int = 1


@dataclass(frozen=True)
class PValue:
    value: float


@dataclass(frozen=True)
class Composite:
    """Several values in one cell. `template` has a `str.format` field for each key of `parts`.

    In CSV each part has its own column, and the part named "value" takes the cell's column name.
    """

    template: str
    parts: Mapping[str, Cell]


# None is a missing value.
type Cell = Number | Proportion | Rate | PValue | Composite | str | bool | int | float | None
type Row = dict[str, Cell]
# Exporters also accept rows of other values, which they treat as plain text or numbers.
type Table = Sequence[Mapping[str, object]]


def build_number(value: float | None) -> Number | None:
    """Wrap `value`, or return None if it is None or NaN."""
    return None if value is None or isnan(value) else Number(float(value))


def build_proportion(value: float | None) -> Proportion | None:
    return None if value is None else Proportion(float(value))


def omit_empty_rate(rate: Rate | None) -> Rate | None:
    """Return `rate`, or None if its n is 0."""
    return rate if rate and rate.n else None


def drop_empty_columns(rows: Sequence[Row]) -> list[Row]:
    """Remove the columns in which every cell is None."""
    columns = {column for row in rows for column, cell in row.items() if cell is not None}
    return [{column: cell for column, cell in row.items() if column in columns} for row in rows]
