"""The printed size of a figure and of its text."""

import re
from dataclasses import dataclass, replace

from topoviz.errors import TopovizError

POINTS_PER_UNIT = {"in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4, "pt": 1}
NAMED_WIDTHS = {
    "column": "3.25in",
    "page": "6.75in",
    "acl": "77mm",
    "ieee": "3.5in",
    "neurips": "5.5in",
}
MAX_WIDTH_POINTS = 50 * 72
MAX_COLUMN_POINTS = 4 * 72  # of a two-column page
COLUMN_GAP_POINTS = 11  # within that of the common two-column templates
FONT_SIZE_RANGE = 4, 48
# Figures are laid out at the dashboard's font size, which their markers and lines suit, and scaled.
LAYOUT_FONT_PIXELS = 14
MIN_WIDTH_IN_FONT_SIZES = 20  # in less, tick labels leave no room for the data


def parse_width(width: str) -> float:
    """Convert a key of NAMED_WIDTHS, or a length such as "85mm", to points of 1/72 inch."""
    text = str(width).strip().lower()
    match = re.fullmatch(r"(\d*\.?\d+) *(in|cm|mm|pt)", NAMED_WIDTHS.get(text, text))
    if not match:
        raise TopovizError(
            f"The width {width!r} is neither a length in {', '.join(POINTS_PER_UNIT)} "
            f"(such as 85mm) nor one of {', '.join(NAMED_WIDTHS)}."
        )
    return float(match[1]) * POINTS_PER_UNIT[match[2]]


@dataclass(frozen=True)
class PaperStyle:
    width: str = "column"  # see `parse_width`
    font_size: float = 8  # in points

    def __post_init__(self) -> None:
        low, high = FONT_SIZE_RANGE
        if not isinstance(self.font_size, int | float) or not low <= self.font_size <= high:
            raise TopovizError(
                f"The font size must be from {low} to {high} points, not {self.font_size!r}."
            )
        min_width = MIN_WIDTH_IN_FONT_SIZES * self.font_size
        if not min_width <= self.width_points <= MAX_WIDTH_POINTS:
            raise TopovizError(
                f"With {self.font_size:g}pt text, the width must be from {min_width:g}pt to "
                f"{MAX_WIDTH_POINTS}pt, not {self.width_points:.0f}pt ({self.width})."
            )

    @property
    def width_points(self) -> float:
        return parse_width(self.width)

    @property
    def points_per_pixel(self) -> float:
        return self.font_size / LAYOUT_FONT_PIXELS


def derive_page_style(column: PaperStyle) -> PaperStyle:
    """Return the style that spans two such columns, or `column` if two do not fit on a page."""
    if column.width_points > MAX_COLUMN_POINTS:
        return column
    return replace(column, width=f"{2 * column.width_points + COLUMN_GAP_POINTS:.2f}pt")
