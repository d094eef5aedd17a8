"""Pin charts and answers to the board from any page."""

from collections.abc import Callable, Sequence
from html import escape

import streamlit as st

from topoviz.dashboard.components.text import show_notice
from topoviz.errors import TopovizError
from topoviz.figures.browser import View
from topoviz.figures.chart import Chart, Provenance
from topoviz.figures.sanitize import replace_surrogates, strip_judge_path
from topoviz.reporting.board import Pin, add_pin, build_answer_rows
from topoviz.study import Answer


def pin_chart(chart: Chart, provenance: Provenance, view: View | None = None) -> None:
    apply_board_change(_add_and_confirm_pin, Pin.from_chart(chart, provenance).replace_view(view))


def pin_answers(answers: Sequence[Answer], provenance: Provenance, judge_description: str) -> None:
    pin = Pin.from_answers(answers, provenance, judge_description)
    apply_board_change(_add_and_confirm_pin, pin)


def _add_and_confirm_pin(pin: Pin) -> None:
    add_pin(pin)
    st.toast("Pinned to the board.", icon=":material/keep:")


def render_answers(pin: Pin) -> str:
    """Render the question, the answers and the judge of `pin` as escaped HTML."""

    def render_text(tag: str, text: str, css_classes: str = "") -> str:
        # Newlines become entities, because `st.html` dedents its input.
        html = escape(replace_surrogates(text)).replace("\n", "&#10;")
        return f'<{tag} class="tv-text {css_classes}" dir="auto">{html}</{tag}>'

    parts = [render_text("header", pin.title, "tv-notice tv-info")]
    for row in build_answer_rows(pin.answers):
        label = render_text("div", row["Label"], "tv-note") if row["Label"] else ""
        answer = render_text("div", row["Answer"], "" if label else "tv-note")
        parts.append(f"<div>{render_text('div', row['Method'])}{label}</div>{answer}")
    parts.append(render_text("footer", strip_judge_path(pin.caption), "tv-note"))
    return f'<div class="tv-answers">{"".join(parts)}</div>'


def apply_board_change[*Args](change: Callable[[*Args], None], *arguments: *Args) -> None:
    """Call `change` and show its error, since no handler surrounds a widget callback."""
    try:
        change(*arguments)
    except TopovizError as error:
        show_notice(str(error), "error")
