"""A heatmap of proportions with a label in each cell."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from topoviz.figures.formats import format_hover_text
from topoviz.figures.theme import BLUE, build_figure

# Maps (row, column) to (proportion, label, hover text).
type Cells = Mapping[tuple[int, int], tuple[float, str, str]]


def build_heatmap(
    cells: Cells,
    x_title: str,
    columns: Sequence[str],
    y_title: str,
    rows: Sequence[str],
    colourbar_title: str,
) -> go.Figure:
    """Plot `cells` on a fixed 0–100% colour scale, which does not exaggerate small differences.

    The axes use indices, because Plotly would parse a class named "2020" as a coordinate.
    """

    def build_matrix(field_index: int, default: str | None) -> list[list[object]]:
        return [
            [
                cells[row, column][field_index] if (row, column) in cells else default
                for column in range(len(columns))
            ]
            for row in range(len(rows))
        ]

    def build_axis(names: Sequence[str]) -> dict[str, object]:
        ticks = {
            "tickvals": list(range(len(names))),
            "ticktext": [format_hover_text(name, 18) for name in names],
        }
        return ticks | {"showgrid": False, "zeroline": False, "fixedrange": True}

    trace = go.Heatmap(
        z=build_matrix(0, None),
        text=build_matrix(1, ""),
        hovertext=build_matrix(2, ""),
        texttemplate="%{text}",
        hoverinfo="text",
        hoverongaps=False,
        zmin=0,
        zmax=1,
        xgap=2,
        ygap=2,
        colorscale=["#f1f7fc", BLUE],  # light enough throughout for black labels
        textfont={"color": "black"},
        colorbar={
            "title": {"text": colourbar_title, "side": "right"},
            "tickformat": ".0%",
            "thickness": 14,
        },
    )
    line_count = max((label.count("<br>") + 1 for _, label, _ in cells.values()), default=1)
    return build_figure(
        x_title,
        y_title,
        [trace],
        xaxis=build_axis(columns),
        yaxis=build_axis(rows) | {"autorange": "reversed"},
        height=max(130 + len(rows) * (14 + 18 * line_count), 300),
    )
