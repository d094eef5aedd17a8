"""Serialise figures for the JavaScript in web/, which renders them in the dashboard and reports.

A page needs plotly.js, `read_stylesheet()`, and `read_script()` in a script element. Then

    mount(document.getElementById("figure"), PAYLOAD)

renders the title, caption, figure and export buttons in that element, choosing the light or dark
theme from its text colour. PAYLOAD comes from `build_chart_payload`, or from
`build_linked_payload` for the linked views. It is JSON with `<` escaped, safe inside a script.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import msgspec

from topoviz.figures.chart import Chart, Provenance
from topoviz.figures.sanitize import replace_surrogates
from topoviz.figures.theme import PLOTLY_CONFIG, build_template

type View = dict[str, object]  # the zoom, hidden curves and selection; see web/view.js

WEB_DIRECTORY = Path(__file__).parent / "web"
SCRIPT_NAMES = (
    "labels.js",
    "save.js",
    "sizing.js",
    "view.js",
    "panel.js",
    "filtration.js",
    "linked.js",
)


@cache
def read_script() -> str:
    return "\n".join((WEB_DIRECTORY / name).read_text("utf-8") for name in SCRIPT_NAMES)


@cache
def read_stylesheet() -> str:
    return (WEB_DIRECTORY / "figures.css").read_text("utf-8")


def build_chart_payload(
    chart: Chart, provenance: Provenance, large: bool = False, with_rows: bool = True
) -> str:
    content = serialize_chart(chart) | ({} if with_rows else {"rows": None})
    return build_payload({"chart": content}, provenance.with_space(chart.space), large)


def serialize_chart(chart: Chart) -> dict[str, object]:
    figure = chart.figure.to_dict()
    figure["layout"].pop("template", None)
    return {"title": chart.title, "caption": chart.caption, "figure": figure, "rows": chart.rows}


def build_payload(content: Mapping[str, object], provenance: Provenance, large: bool) -> str:
    templates = {"light": build_template(False, large), "dark": build_template(True, large)}
    appearance = {"templates": templates, "config": PLOTLY_CONFIG, "large": large}
    source = {"provenance": provenance.to_dict(), "footer": provenance.to_footer_dict()}
    return encode_script_json({**content, **appearance, **source})


def encode_script_json(value: object) -> str:
    return encode_json(value).decode().replace("<", "\\u003c")


def encode_json(value: object) -> bytes:
    """Encode `value`, replacing each lone surrogate (as in an undecodable path) with U+FFFD."""
    builtins = msgspec.to_builtins(value, enc_hook=lambda numpy_value: numpy_value.tolist())
    try:
        return msgspec.json.encode(builtins)
    except UnicodeEncodeError:  # scanning every payload first would slow large figures
        return msgspec.json.encode(replace_surrogates(builtins))
