"""One colour-blind-safe theme, based on the palettes of Okabe and Ito and of Paul Tol.

Every colour is legible on light and dark backgrounds. A figure sets no font size, text colour or
background: the browser applies `build_template` for the page's theme and presentation mode.
"""

from collections.abc import Iterable
from html import escape
from itertools import cycle

import plotly.graph_objects as go

from topoviz.data import CLEAR_SUBTYPE
from topoviz.figures.aliases import PlotlySpec

BLUE, VERMILION, GREEN, ORANGE = "#2b83c6", "#d55e00", "#009e73", "#e69f00"
PINK, SKY, PURPLE, OLIVE = "#cc79a7", "#56b4e9", "#9a5fd0", "#999933"
TEAL, BROWN, GREY = "#44aa99", "#a9744f", "#8a8f98"
CRIMSON, LIME = "#c2185b", "#8fd14f"
INK = "#1f2430"  # for emphasised traces; the browser lightens it in the dark theme
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PINK, SKY, PURPLE, OLIVE, BROWN, TEAL)
DASHES = ("solid", "dash", "dot", "dashdot")  # to distinguish lines of similar colour
SEQUENTIAL_SCALE = "Viridis"

VERDICT_COLOURS = {"clear": BLUE, "ill-posed": VERMILION, "unsure": GREY}
LABEL_COLOURS = {
    "grounded": GREEN,
    "generic": SKY,
    "unacceptable": GREY,  # a direct answer, which is right if the question is clear
    "neither": ORANGE,
    "unparsable": PINK,
}
SUBTYPE_COLOURS = {
    CLEAR_SUBTYPE: BLUE,
    "polysemy": VERMILION,
    "co-reference": GREEN,
    "what": ORANGE,
    "when": PINK,
    "where": SKY,
    "whom": PURPLE,
    "contradiction": OLIVE,
    "unknown entity": BROWN,
    "false premise": CRIMSON,
    "missing data": LIME,
}
FONT = "Helvetica, Arial, sans-serif"  # not the page's web font, which an export would lack
PLOTLY_CONFIG = {
    "displaylogo": False,
    "showSendToCloud": False,
    # Plotly's own image export would lack the provenance.
    "modeBarButtonsToRemove": ["toImage", "autoScale2d", "zoomIn2d", "zoomOut2d"],
}


def assign_subtype_colours(names: Iterable[str]) -> dict[str, str]:
    """Map the built-in subtypes to their fixed colours, and other subtypes to unused ones."""
    names = sorted(set(names))
    known = {name: SUBTYPE_COLOURS[name] for name in names if name in SUBTYPE_COLOURS}
    unused = cycle([colour for colour in PALETTE[1:] if colour not in known.values()])
    return {name: known.get(name) or next(unused) for name in names}


def apply_opacity(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity:.3g})"


def escape_markup(text: str) -> str:
    """Escape text from a user or a model. Plotly would parse `<s>` as a tag."""
    return escape(text, quote=False)


def build_figure(
    x_title: str, y_title: str, traces: Iterable[object] = (), **layout: object
) -> go.Figure:
    """Build a figure with titled axes and no template."""
    titles = {
        "xaxis": {"title": {"text": x_title}},
        "yaxis": {"title": {"text": y_title}},
        "template": {},
    }
    return go.Figure(list(traces), titles).update_layout(**layout)


def build_template(dark: bool = False, large: bool = False) -> PlotlySpec:
    """Build the Plotly template. `large` increases the font size for presentation mode."""
    foreground, background, grid = (
        ("#e8eaed", "#12151b", "#2c323c") if dark else (INK, "#ffffff", "#e6e8ec")
    )
    font_size = 20 if large else 14
    line_colours = {"gridcolor": grid, "zerolinecolor": grid, "linecolor": GREY}
    title = {"standoff": 8, "font": {"size": font_size + 1}}
    axis = line_colours | {"automargin": True, "ticklabelstandoff": 4, "title": title}
    scene_axis = line_colours | {
        "showbackground": False,
        "showspikes": False,
        "title": {"font": title["font"]},
    }
    return {
        "layout": {
            "font": {"family": FONT, "size": font_size, "color": foreground},
            "paper_bgcolor": background,
            "plot_bgcolor": background,
            "colorway": PALETTE,
            "margin": {"l": 10, "r": 16, "t": 24, "b": 10},
            "xaxis": axis,
            "yaxis": axis,
            "scene": {"xaxis": scene_axis, "yaxis": scene_axis, "zaxis": scene_axis},
            "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
            "hovermode": "closest",
            "hoverlabel": {"font": {"size": font_size}, "align": "left", "namelength": -1},
            "modebar": {"bgcolor": "rgba(0,0,0,0)", "color": GREY, "activecolor": foreground},
            "shapedefaults": {"line": {"color": GREY}},
        }
    }
