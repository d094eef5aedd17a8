"""Render figures, tables and answers as a self-contained, interactive HTML file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment
from plotly.offline import get_plotlyjs

from topoviz.figures import browser
from topoviz.figures.sanitize import replace_surrogates
from topoviz.figures.theme import FONT
from topoviz.reporting.board import Pin, build_answer_rows
from topoviz.reporting.tables.cells import Table
from topoviz.reporting.tables.text import format_cell

TEMPLATE_PATH = Path(__file__).with_name("document.html")


@dataclass(frozen=True)
class FigureItem:
    payload: str  # JSON from `figures.browser`, safe inside a script element


type Item = str | Table | FigureItem | Pin  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    heading: str
    items: list[Item]


def render_document(title: str, sections: Sequence[Section]) -> str:
    """Render `sections` with all text escaped, under a CSP that blocks every network request."""
    source = TEMPLATE_PATH.read_text("utf-8")
    template = Environment(autoescape=True, trim_blocks=True).from_string(source)
    html = template.render(
        title=title,
        sections=sections,
        build_answer_rows=build_answer_rows,
        format_cell=format_cell,
        font=FONT,
        stylesheet=browser.read_stylesheet(),
        scripts=[get_plotlyjs(), browser.read_script()],
    )
    return str(replace_surrogates(html))


def render_board(pins: Sequence[Pin]) -> str:
    return render_document("topoviz board", [Section("", [pin]) for pin in pins])
