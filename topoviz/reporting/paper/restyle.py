"""Restyle a serialised Plotly figure for print: vector traces that stay distinct in greyscale."""

from base64 import b64decode
from collections import Counter
from collections.abc import Mapping
from itertools import cycle

import msgspec
import numpy as np
from plotly.colors import hex_to_rgb, label_rgb, sample_colorscale

from topoviz.figures.aliases import PlotlySpec
from topoviz.figures.browser import encode_json
from topoviz.figures.theme import INK, apply_opacity
from topoviz.reporting.paper.projection import project_scene

SYMBOLS = (
    "circle",
    "square",
    "triangle-up",
    "diamond",
    "x",
    "triangle-down",
    "cross",
    "star",
    "hourglass",
    "pentagon",
    "triangle-left",
    "triangle-right",
)
SYMBOLS_PER_LINE = 6
# Chromium rasterises hatch patterns in a PDF, so series of bars differ in lightness instead.
BAR_OPACITIES = (1, 0.25, 0.6)
CELL_HALF_SIZE = 0.49


def restyle_figure(figure: Mapping[str, object]) -> list[PlotlySpec]:
    """Return a restyled copy of each subplot of `figure`, as a figure of its own."""
    copy: PlotlySpec = msgspec.json.decode(encode_json(figure))
    traces = [decode_arrays(trace) for trace in copy["data"] if trace.get("visible", True) is True]
    layout = copy["layout"]
    if any(trace.get("type") == "scatter3d" for trace in traces):
        layout = project_scene(traces, layout)
    for trace in traces:
        if trace.get("type", "scatter") == "scattergl":
            trace["type"] = "scatter"
        if trace.get("type") == "heatmap":
            layout["shapes"] = [*build_cell_shapes(trace), *layout.get("shapes", [])]
    series = group_series(traces)
    distinguish_lines(series)
    distinguish_markers(series, traces)
    distinguish_bars(series)
    return split_subplots(traces, layout)


def decode_arrays(spec: PlotlySpec) -> PlotlySpec:
    """Replace Plotly's base64-encoded arrays with lists, in which NaN is None."""

    def decode_value(value: object) -> object:
        if not isinstance(value, dict):
            return value
        if "bdata" not in value:
            return decode_arrays(value)
        shape = [int(size) for size in value.get("shape", "-1").split(",")]
        array = np.frombuffer(b64decode(value["bdata"]), value["dtype"]).reshape(shape)
        return msgspec.json.decode(msgspec.json.encode(array.tolist()))

    return {name: decode_value(value) for name, value in spec.items()}


def build_cell_shapes(heatmap: PlotlySpec) -> list[PlotlySpec]:
    """Build a rectangle for each cell, to replace the bitmap that Plotly draws."""
    scale = [[stop, label_rgb(hex_to_rgb(colour))] for stop, colour in heatmap["colorscale"]]
    low, high = heatmap["zmin"], heatmap["zmax"]
    return [
        {
            "type": "rect",
            "layer": "below",
            "line": {"width": 0},
            "fillcolor": sample_colorscale(scale, float((value - low) / (high - low)))[0],
            "x0": column - CELL_HALF_SIZE,
            "x1": column + CELL_HALF_SIZE,
            "y0": row - CELL_HALF_SIZE,
            "y1": row + CELL_HALF_SIZE,
        }
        for row, values in enumerate(heatmap["z"])
        for column, value in enumerate(values)
        if value is not None
    ]


def group_series(traces: list[PlotlySpec]) -> list[list[PlotlySpec]]:
    """Group the traces of each legend entry, across subplots."""
    series: dict[str, list[PlotlySpec]] = {}
    for trace in traces:
        if trace.get("name"):
            series.setdefault(trace["name"], []).append(trace)
    return [group for group in series.values() if any(t.get("showlegend", True) for t in group)]


def distinguish_lines(series: list[list[PlotlySpec]]) -> None:
    """Add a marker symbol to each line whose dash another line shares."""
    lines = [group for group in series if group[0].get("mode") == "lines"]
    dashes = [group[0].get("line", {}).get("dash", "solid") for group in lines]
    symbols = cycle(SYMBOLS)
    for group, dash in zip(lines, dashes, strict=True):
        is_emphasised = group[0].get("line", {}).get("color") == INK  # distinct by its darkness
        if dashes.count(dash) > 1 and not is_emphasised:
            marker = {"symbol": next(symbols), "size": 8, "maxdisplayed": SYMBOLS_PER_LINE}
            for trace in group:
                trace.update(mode="lines+markers", marker=marker)


def distinguish_markers(series: list[list[PlotlySpec]], traces: list[PlotlySpec]) -> None:
    """Give each series of default markers its own symbol, also in traces coloured by category."""
    groups = [group for group in series if group[0].get("mode", "").startswith("markers")]
    taken = Counter(group[0].get("marker", {}).get("symbol") for group in groups)
    symbols = cycle([symbol for symbol in SYMBOLS if symbol not in taken] or SYMBOLS)
    symbols_by_colour = {}
    for group in groups:
        marker = group[0].get("marker", {})
        if "symbol" not in marker and isinstance(marker.get("color"), str):
            symbols_by_colour[marker["color"]] = symbol = next(symbols)
            for trace in group:
                trace["marker"]["symbol"] = symbol
    for trace in traces:
        marker = trace.get("marker", {})
        if "colorscale" in marker and "colorbar" not in marker:  # `color` indexes the stops
            colours = [colour for _, colour in marker["colorscale"]]
            marker["symbol"] = [
                symbols_by_colour.get(colours[int(code)], SYMBOLS[0]) for code in marker["color"]
            ]


def distinguish_bars(series: list[list[PlotlySpec]]) -> None:
    bars = [group for group in series if group[0].get("type") == "bar"]
    for group, opacity in zip(bars, cycle(BAR_OPACITIES)):
        for trace in group:
            colour = trace.get("marker", {}).get("color")
            if isinstance(colour, str) and colour.startswith("#"):
                outline = {"color": colour, "width": 1}
                trace["marker"] |= {"color": apply_opacity(colour, opacity), "line": outline}
            if "error_x" in trace:
                trace["error_x"] |= {"color": INK, "thickness": 1, "width": 2}


def split_subplots(traces: list[PlotlySpec], layout: PlotlySpec) -> list[PlotlySpec]:
    """Separate the subplots, so that they can be arranged in as many columns as fit."""
    suffixes = sorted({trace.get("xaxis", "x")[1:] for trace in traces}, key=lambda s: int(s or 1))
    shared = {
        name: value
        for name, value in layout.items()
        if not name.startswith(("xaxis", "yaxis"))
        and name not in ("grid", "margin", "width", "height", "legend", "template", "selections")
    }

    def build_subplot(suffix: str) -> PlotlySpec:
        axes = {
            name: layout.get(name + suffix, {}) | {"domain": [0, 1], "anchor": None}
            for name in ("xaxis", "yaxis")
        }
        data = [
            trace | {"xaxis": "x", "yaxis": "y"}
            for trace in traces
            if trace.get("xaxis", "x") == f"x{suffix}"
        ]
        return {"data": data, "layout": shared | axes}

    return [build_subplot(suffix) for suffix in suffixes or [""]]
