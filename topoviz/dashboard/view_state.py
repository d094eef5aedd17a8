"""The view of each figure, kept in the query parameter `view-KEY`.

The URL is the only store, so a link, a reload and Back restore a view in the same way. A link is
untrusted input: a view reaches the browser only if it has the fields below and no others.
figures/web/view.js describes the fields, and applies them.
"""

from typing import Annotated, Literal

import msgspec
import streamlit as st

from topoviz.figures.browser import View

MAX_VIEWS_LENGTH = 4000  # characters of one parameter

type Number = Annotated[float, msgspec.Meta(ge=-1e15, le=1e15)]
type Index = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
type AxisName = Annotated[str, msgspec.Meta(pattern=r"^[xy]axis([2-9]|[1-9][0-9])?\Z")]
type PanelName = Literal["chart", "cloud", "barcode", "trajectory"]


class StrictStruct(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A JSON object that rejects unknown keys."""


class Vector(StrictStruct):
    x: Number
    y: Number
    z: Number


class Camera(StrictStruct):
    eye: Vector
    center: Vector
    up: Vector


class Outline(StrictStruct):
    xref: Annotated[str, msgspec.Meta(pattern=r"^x([2-9]|[1-9][0-9])?\Z")]
    yref: Annotated[str, msgspec.Meta(pattern=r"^y([2-9]|[1-9][0-9])?\Z")]
    vertices: Annotated[list[tuple[Number, Number]], msgspec.Meta(min_length=1)]


class FigureView(StrictStruct):
    visibility: dict[str, bool] = {}
    ranges: dict[AxisName, tuple[Number, Number]] = {}
    camera: Camera | None = None
    scope: Index | None = None
    outlines: list[Outline] = []
    point: Annotated[list[Index], msgspec.Meta(max_length=3)] = []


class ViewsEvent(StrictStruct):
    revision: int  # distinguishes a new change from the component value that every run repeats
    views: dict[PanelName, FigureView]


def validate_view(value: object) -> View | None:
    """Return `value` if it is a valid view, and otherwise None."""
    try:
        return _to_view(msgspec.convert(value, FigureView))
    except msgspec.ValidationError:
        return None


def get_views(key: str) -> dict[str, View]:
    """Return the view of each panel of the figure `key`, or none if the parameter is invalid."""
    text = st.query_params.get(f"view-{key}", "{}")
    try:
        views = msgspec.json.decode(text[:MAX_VIEWS_LENGTH], type=dict[PanelName, FigureView])
    except msgspec.DecodeError:
        return {}
    return {name: _to_view(view) for name, view in views.items()}


def store_views(key: str, component_value: object) -> None:
    """Write the views in `component_value` to the URL, once per change in the browser."""
    try:
        event = msgspec.convert(component_value, ViewsEvent)
    except msgspec.ValidationError:
        return
    revisions = st.session_state.setdefault("view_revisions", {})
    if revisions.get(key) == event.revision:
        return
    text = msgspec.json.encode(event.views).decode()
    if event.views and len(text) <= MAX_VIEWS_LENGTH:
        st.query_params[f"view-{key}"] = text
    else:
        st.query_params.pop(f"view-{key}", None)
    revisions[key] = event.revision


def _to_view(view: FigureView) -> View:
    """Convert `view` to JSON values, which compare equal to those of a stored pin."""
    return msgspec.json.decode(msgspec.json.encode(view), type=View)
