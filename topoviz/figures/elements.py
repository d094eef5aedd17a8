"""Axes, error bars and reference lines that several figures share."""

from collections.abc import Sequence

from topoviz.figures.aliases import PlotlySpec
from topoviz.figures.theme import GREY


def build_labelled_axis(labels: Sequence[str]) -> PlotlySpec:
    """Label the categories "0", "1", …. Plotly omits overlapping labels until the user zooms."""
    categories = [str(index) for index in range(len(labels))]
    return {
        "type": "category",
        "categoryarray": categories,
        "labelalias": dict(zip(categories, labels, strict=True)),
        "range": [-0.6, max(len(labels), 1) - 0.4],
        "showgrid": False,
    }


def build_category_axis(labels: Sequence[str]) -> PlotlySpec:
    """Label the y values 0, 1, … from top to bottom, omitting none."""
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": labels,
        "range": [len(labels) - 0.5, -0.5],
        "zeroline": False,
    }


def build_error_bars(
    estimates: Sequence[tuple[float, tuple[float, float]]], colour: str
) -> PlotlySpec:
    """Convert (value, (low, high)) pairs to asymmetric error bars."""
    return {
        "array": [high - value for value, (_, high) in estimates],
        "arrayminus": [value - low for value, (low, _) in estimates],
        "color": colour,
    }


def build_reference_line(x: float | None = None, y: float | None = None) -> PlotlySpec:
    """Build a dotted line across the figure: vertical at `x`, or horizontal at `y`."""
    line = {"type": "line", "line": {"dash": "dot", "width": 1.5, "color": GREY}}
    if y is None:
        return line | {"x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper"}
    return line | {"y0": y, "y1": y, "x0": 0, "x1": 1, "xref": "paper"}
