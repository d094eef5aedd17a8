"""Browser history: one entry for each user action, which Back and Forward restore."""

import json
from urllib.parse import urlencode
from uuid import uuid4

import streamlit as st

from topoviz.dashboard import compat, state
from topoviz.dashboard.assets import read_asset
from topoviz.dashboard.question_state import get_draft
from topoviz.data import Question


def restore_history_entry() -> None:
    """After Back, Forward or `open_question`, take the study and the question from the URL."""
    if not compat.reload_history_parameters():
        return
    state.read_query_parameters()
    draft = get_draft()
    if question := st.session_state.pop("opened_question", None):
        draft.set_question(question)
    elif "omitted" not in st.query_params or draft.fits_in_link:
        draft.revision += 1  # resets the conversation's widgets
        draft.link_error = ""
        draft.read_link()


def coalesce_history_entries() -> None:
    st.sidebar.html(f"<script>{read_asset('history.js')}</script>", unsafe_allow_javascript=True)


def open_question(question: Question, **parameters: str) -> None:
    """Open `question` in Explore, with the query `parameters`.

    The browser navigates, because `st.switch_page` first strips this page's history entry.
    """
    st.session_state.opened_question = question  # it may be too long for a URL
    names = (*state.MODEL_PARAMETERS, "space", "layer", "present")
    shared = {name: st.query_params[name] for name in names if name in st.query_params}
    url = json.dumps(f"./?{urlencode(shared | parameters)}")
    run_script(f'history.pushState({{}}, "", {url}); dispatchEvent(new PopStateEvent("popstate"));')


def run_script(script: str) -> None:
    """Run trusted JavaScript once. The random comment makes a repeated call run it again."""
    st.html(f"<script>{script} /* {uuid4().hex} */</script>", unsafe_allow_javascript=True)
