"""Pinned figures and answers: annotate, reorder, present and export them."""

import streamlit as st

from topoviz.dashboard.components.board import apply_board_change, render_answers
from topoviz.dashboard.components.charts import mount_figure
from topoviz.dashboard.components.deck import show_deck_dialog
from topoviz.dashboard.components.download import download_file
from topoviz.dashboard.components.slideshow import get_slide_index, show_slide_controls
from topoviz.dashboard.components.text import show_caption, show_notice, show_text
from topoviz.dashboard.state import is_presenting
from topoviz.dashboard.view_state import get_views
from topoviz.figures.sanitize import replace_surrogates
from topoviz.reporting import board
from topoviz.reporting.board import Pin
from topoviz.reporting.document import render_board


def show_pin(pin: Pin) -> None:
    if pin.chart:
        payload = pin.build_payload(is_presenting())
        mount_figure(payload, f"pin-{pin.id}", pin.provenance, is_pinnable=False)
    else:
        st.html(render_answers(pin))
    show_caption(str(pin.provenance))


def apply_current_views(pins: list[Pin]) -> list[Pin]:
    """Return `pins` with the views that their figures now have on this page."""
    return [pin.replace_view(get_views(f"pin-{pin.id}").get("chart")) for pin in pins]


def save_notes() -> None:
    """Store every note that was edited in this tab since it was last stored or loaded.

    Every run calls this: a click just after an edit interrupts the edit's `on_change` callback,
    and Streamlit does not repeat it.
    """
    stored_notes = st.session_state.setdefault("stored_notes", {})
    for pin_id, stored_note in list(stored_notes.items()):
        if (text := st.session_state.get(f"note-{pin_id}", stored_note)) != stored_note:
            board.set_pin_note(pin_id, text)
            stored_notes[pin_id] = text


def show_pin_editor(pin: Pin, is_first: bool, is_last: bool) -> None:
    key, stored_notes = f"note-{pin.id}", st.session_state.stored_notes
    if key not in st.session_state or stored_notes.get(pin.id) != pin.note:  # edited in another tab
        st.session_state[key] = pin.note
        stored_notes[pin.id] = pin.note
    with st.container(horizontal=True, vertical_alignment="center"):
        st.text_area(
            "Note",
            key=key,
            placeholder="Add a note",
            height="content",
            label_visibility="collapsed",
            # The callback runs even if the next click leaves the page.
            on_change=lambda: apply_board_change(save_notes),
        )
        for label, offset, is_disabled in ("Up", -1, is_first), ("Down", 1, is_last):
            arguments = board.move_pin, pin.id, offset
            st.button(
                label,
                f"{label}-{pin.id}",
                on_click=apply_board_change,
                args=arguments,
                disabled=is_disabled,
            )
        with st.popover("Remove", key=f"ask-{pin.id}"):
            st.button(
                "Remove it and its note",
                f"Remove-{pin.id}",
                on_click=apply_board_change,
                args=(board.remove_pin, pin.id),
            )


apply_board_change(save_notes)
pins = board.load_pins()
if not pins:
    st.title("Board")
    show_notice(
        "Nothing is pinned yet. Press Pin on any figure, or on the Steering page's answers. "
        "Here you can add notes, present the pins, and export them as HTML or PowerPoint."
    )
elif is_presenting():
    slide_index = get_slide_index(len(pins))
    with st.container(key="slide", gap="xsmall"):
        with st.container(key="slide-body", gap="xsmall"):
            show_pin(pins[slide_index])
        with st.container(horizontal=True, vertical_alignment="bottom", key="slide-footer"):
            show_text(pins[slide_index].note)
            show_slide_controls(slide_index, len(pins))
else:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title("Board", anchor=False)
        is_html_requested = st.button("Offline HTML", icon=":material/download:")
        is_deck_requested = st.button("PowerPoint deck", icon=":material/slideshow:")
    show_caption(
        "The board survives a restart. Present shows it one pin at a time, with the arrow keys, "
        "Page Down, Page Up or Space."
    )
    for pin in pins:
        with st.container(border=True, key=f"card-{pin.id}"):
            show_pin(pin)
            show_pin_editor(pin, pin is pins[0], pin is pins[-1])
    if is_html_requested:
        html = replace_surrogates(render_board(apply_current_views(pins)))
        download_file(html.encode(), "topoviz-board.html", "text/html")
    if is_deck_requested:
        show_deck_dialog(apply_current_views(pins))
