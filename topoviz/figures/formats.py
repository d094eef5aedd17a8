"""Format scores and text for tables, captions and hover labels."""

from collections.abc import Iterable
from textwrap import wrap

from topoviz.figures.theme import escape_markup

Table = list[dict[str, object]]  # one dict per row, by column name
MISSING_VALUE = "–"


def format_percent(value: float | None) -> str:
    return MISSING_VALUE if value is None else f"{value:.1%}"


def format_interval(value: float, interval: tuple[float, float]) -> str:
    return f"{value:.1%} ({100 * interval[0]:.1f}–{100 * interval[1]:.1f})"


def format_list(names: Iterable[object]) -> str:
    *others, last = map(str, names)
    return f"{', '.join(others)} and {last}" if others else last


def format_hover_text(text: str, width: int = 60, max_lines: int = 4) -> str:
    """Wrap, truncate and escape `text`. Plotly does not wrap hover labels."""
    lines = (
        [text] if len(text) <= width else wrap(text, width, max_lines=max_lines, placeholder="…")
    )
    return "<br>".join(map(escape_markup, lines))
