"""The space switch, which all pages share, and the isolated word of the trained metric."""

import streamlit as st

from topoviz.dashboard import state
from topoviz.dashboard.components.text import show_caption
from topoviz.figures.highlighting import highlight_words
from topoviz.figures.persistence.isolation import describe_isolated_word, describe_isolation_score
from topoviz.figures.theme import GREY, apply_opacity
from topoviz.study import Analysis
from topoviz.study.contents import Contents
from topoviz.topology import Space

SPACE_LABELS = {
    Space.METRIC: "Trained metric",
    Space.UNIT: "Unit length",
    Space.PAPER: "Paper's space",
}
NO_METRIC_NOTE = "Fit this study again to add the trained metric."


def select_space() -> Space:
    """Show the switch, or a note if the study has only one space. Return the selected space."""
    spaces, space = state.list_spaces(), state.get_space()
    if len(spaces) == 1:
        with st.container(key="space_note", width=160):
            show_caption(NO_METRIC_NOTE)
        return space
    st.session_state.space_switch = space
    st.segmented_control(
        "Space",
        spaces,
        format_func=SPACE_LABELS.__getitem__,
        required=True,
        key="space_switch",
        on_change=lambda: state.set_space(st.session_state.space_switch),
        label_visibility="collapsed",
    )
    return space


def show_isolated_word(contents: Contents, analysis: Analysis) -> None:
    """Show the question with its isolated word marked, and the word's measured hit rate."""
    if not (analysis.isolated and contents.metric_space):
        return
    words, marked_index = analysis.question.split(), analysis.isolated.word_index
    backgrounds = [apply_opacity(GREY, 0.45 * (i == marked_index)) for i in range(len(words))]
    st.html(highlight_words(words, backgrounds))
    hit_rate = describe_isolation_score(contents.metric_space.isolation)
    show_caption(f"{describe_isolated_word(analysis)} {hit_rate}")
