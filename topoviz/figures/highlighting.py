"""Render a question as HTML with a background colour for each word."""

from collections.abc import Sequence
from html import escape


def highlight_words(words: Sequence[str], backgrounds: Sequence[str]) -> str:
    """Escape each word and wrap it in a `<mark>` of the corresponding CSS colour."""
    marks = [
        f'<mark style="background:{colour}">{escape(word)}</mark>'
        for word, colour in zip(words, backgrounds, strict=True)
    ]
    return f'<div class="tv-words" dir="auto">{" ".join(marks)}</div>'
