"""The component that renders every figure."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any
from uuid import uuid4

import streamlit as st

from topoviz.dashboard import plotly_js, view_state
from topoviz.dashboard.assets import read_asset
from topoviz.dashboard.components.board import pin_chart
from topoviz.dashboard.components.paper import PaperRequest, request_paper_dialog, show_paper_dialog
from topoviz.dashboard.state import get_study, is_presenting
from topoviz.data.conversation import NO_CONVERSATION, Conversation
from topoviz.figures import browser
from topoviz.figures.chart import Chart, Provenance, build_provenance
from topoviz.study.analysis import TopologyAnalysis

type ComponentValues = dict[str, Any]  # JSON from the browser

MAX_INLINE_ROWS = 1000  # a longer table is sent only when its CSV is requested


def show_chart(
    chart: Chart,
    key: str,
    *,
    layer: int | str | None = None,
    question: str = "",
    conversation: Conversation = NO_CONVERSATION,
    provenance: Provenance | None = None,
    is_selectable: bool = False,
) -> list[ComponentValues]:
    """Show the title, caption and figure, with buttons for SVG, PNG, CSV, a paper and the board.

    Exports record `provenance`, which defaults to the current study, `layer` (a number or "all";
    by default the study's) `question` and `conversation`. Without a study, pass `provenance`.

    The figure's view (hidden curves, zoom, camera and selection) is kept in the URL under `key`,
    and in every pin and export.

    If `is_selectable`, return the points or heat map cell that the figure highlights after a click,
    a box or a lasso. Each has `trace`, `index`, `x`, `y` and any `customdata`.
    """
    provenance = provenance or build_provenance(get_study(), layer, question, conversation)
    provenance = provenance.with_space(chart.space)
    has_inline_rows = len(chart.rows) <= MAX_INLINE_ROWS
    payload = browser.build_chart_payload(chart, provenance, is_presenting(), has_inline_rows)
    deferred_rows = None if has_inline_rows else chart.rows
    events = mount_figure(
        payload, key, provenance, is_selectable=is_selectable, deferred_rows=deferred_rows
    )
    if (pinned := events.get("pin")) is not None:
        pin_chart(chart, provenance, view_state.validate_view(pinned.get("view")))
    return list(events.get("points") or [])


def _ignore_event() -> None:
    """Do nothing. Streamlit forwards only the events that have a callback."""


def mount_figure(
    payload: str,
    key: str,
    provenance: Provenance,
    *,
    analysis: TopologyAnalysis | None = None,
    is_selectable: bool = False,
    is_pinnable: bool = True,
    on_view_change: Callable[[], None] = _ignore_event,
    deferred_rows: object = None,
) -> ComponentValues:
    """Mount the component and return its events. `deferred_rows` are sent on request.

    `on_view_change` follows a change of the linked views' layer, filtration value or selection.
    `analysis` is that of the linked views, which can be saved as animations.
    """
    component_key = key.replace("__", "_")  # reserved by Streamlit
    # Read before mounting, so that `data` already holds the views that caused this run.
    values = st.session_state.get(component_key) or {}
    view_state.store_views(key, values.get("views"))
    data = {
        "payload": payload,
        "plotly": plotly_js.get_script_url(),
        "views": view_state.get_views(key),
        "select": is_selectable,
        "has_points": bool(values.get("points")),
        "pin": is_pinnable,
    }
    request_key = f"{key}-rows-requested"
    if st.session_state.pop(request_key, False):
        # Streamlit runs the script only if `data` changes, even for a second request.
        data |= {"rows": browser.encode_script_json(deferred_rows), "response_id": uuid4().hex}
    component = st.components.v2.component(
        "topoviz_figure",
        js=_build_script(),
        isolate_styles=False,  # Plotly keeps its styles in the document's head
    )
    events: ComponentValues = component(
        key=component_key,
        data=data,
        on_paper_change=_ignore_event,
        on_pin_change=_ignore_event,
        on_points_change=_ignore_event,
        on_rows_change=lambda: st.session_state.update({request_key: True}),
        on_view_change=on_view_change,
        on_views_change=_ignore_event,
    )
    if chart := events.get("paper"):
        source = replace(provenance, layer=chart["layer"]) if analysis else provenance
        request_paper_dialog(PaperRequest(key, chart, source, analysis))
    if not is_presenting():
        show_paper_dialog(key)
    return events


@cache
def _build_script() -> str:
    scripts = map(read_asset, ("presenting.js", "bridge.js"))
    return "\n".join([browser.read_script(), plotly_js.LOADER_SCRIPT, *scripts])
