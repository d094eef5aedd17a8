"""Format table cells as plain text, for the dashboard and HTML reports."""

from topoviz.figures.formats import MISSING_VALUE
from topoviz.reporting.tables.cells import Composite, Number, Proportion, PValue

MIN_DISPLAYED_P = 0.001


def format_cell(cell: object) -> str:
    """Round `cell` to its display precision. The result is not escaped."""
    match cell:
        case None:
            return MISSING_VALUE
        case bool():
            return "yes" if cell else "no"
        case Number(value, interval, format_spec):
            return f"{value:{format_spec}}{_format_interval(interval, 1, format_spec)}"
        case Proportion(value, interval, decimal_places):
            bounds = _format_interval(interval, 100, f".{decimal_places}f")
            return f"{value:.{decimal_places}%}{bounds}"
        case PValue(value):
            return f"p < {MIN_DISPLAYED_P}" if value < MIN_DISPLAYED_P else f"p = {value:.3f}"
        case Composite(template, parts):
            return template.format_map({name: format_cell(part) for name, part in parts.items()})
        case _:  # includes `Rate`, which formats itself
            return str(cell)


def _format_interval(interval: tuple[float, float] | None, scale: float, format_spec: str) -> str:
    if interval is None:
        return ""
    low, high = (format(scale * bound, format_spec) for bound in interval)
    return f" ({low}–{high})"
