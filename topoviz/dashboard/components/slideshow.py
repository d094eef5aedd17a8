"""The Board's slide number, kept in the query parameter `slide`, and its buttons and keys."""

import streamlit as st

from topoviz.dashboard.assets import read_asset


def get_slide_index(slide_count: int) -> int:
    text = st.query_params.get("slide", "")[:6]
    return min(max(int(text), 1), slide_count) - 1 if text.isdecimal() else 0


def _set_slide_index(index: int) -> None:
    st.query_params["slide"] = str(index + 1)


def _store_requested_slide() -> None:
    if (index := st.session_state.slideshow.get("index")) is not None:
        _set_slide_index(index)


def show_slide_controls(index: int, slide_count: int) -> None:
    """Show Back and Next, and mount the script that handles keys and fits a slide's text."""
    st.button("Back", on_click=_set_slide_index, args=[index - 1], disabled=index == 0)
    st.text(f"{index + 1} of {slide_count}")
    is_last = index + 1 == slide_count
    st.button("Next", on_click=_set_slide_index, args=[index + 1], disabled=is_last)
    component = st.components.v2.component(
        "topoviz_slideshow", js=read_asset("slideshow.js"), isolate_styles=False
    )
    data = {"index": index, "count": slide_count}
    component(key="slideshow", data=data, on_index_change=_store_requested_slide)
