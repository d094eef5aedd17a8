"""Escaped text. Streamlit's labels and alerts render Markdown, which can fetch remote images."""

from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from typing import Literal

import streamlit as st

from topoviz.errors import TopovizError, reword_for_dashboard
from topoviz.figures.sanitize import replace_surrogates


def show_text(text: str) -> None:
    """Show untrusted text, such as a question or a model's response."""
    _render_escaped(text, "tv-text")


def show_caption(text: str) -> None:
    """Show a message, which may quote untrusted text, in the style of `st.caption`."""
    _render_escaped(reword_for_dashboard(text), "tv-text tv-note")


def show_notice(text: str, kind: Literal["info", "warning", "error"] = "info") -> None:
    """Show a message, which may quote untrusted text, in the style of `st.info`."""
    _render_escaped(reword_for_dashboard(text), f"tv-text tv-notice tv-{kind}")


@contextmanager
def display_errors() -> Iterator[None]:
    """Show a `TopovizError` or `OSError` inline, and continue with the rest of the page."""
    try:
        yield
    except (TopovizError, OSError) as error:
        show_notice(str(error), "error")


def _render_escaped(text: str, css_classes: str) -> None:
    # Newlines become entities, because `st.html` dedents its input.
    html = escape(replace_surrogates(text)).replace("\n", "&#10;")
    st.html(f'<div class="{css_classes}" dir="auto">{html}</div>')
