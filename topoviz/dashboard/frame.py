"""The layout around every page: styles, the sidebar and the `TopovizError` handler."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from topoviz.dashboard import navigation, state
from topoviz.dashboard.assets import read_asset
from topoviz.dashboard.components.quick_fit import open_fitted_study
from topoviz.dashboard.components.sidebar import show_sidebar
from topoviz.dashboard.components.text import show_notice
from topoviz.dashboard.question_state import get_draft
from topoviz.errors import TopovizError
from topoviz.figures.browser import read_stylesheet


@contextmanager
def render_frame() -> Iterator[None]:
    navigation.restore_history_entry()
    state.initialize_state()
    get_draft().write_link()
    open_fitted_study()
    st.toggle("Present", key="present", bind="query-params")
    stylesheets = ["app.css", "presenting.css"] if state.is_presenting() else ["app.css"]
    styles = read_stylesheet() + "".join(map(read_asset, stylesheets))
    st.html(f"<style>{styles}</style>")
    with st.sidebar:
        show_sidebar()
    navigation.coalesce_history_entries()
    if missing_name := state.get_missing_study():
        fallback = f" This is {name} instead." if (name := state.get_study_name()) else ""
        show_notice(f"There is no study {missing_name[:80]} on this machine.{fallback}", "warning")
    try:
        yield
    except TopovizError as error:
        show_notice(str(error), "warning")
