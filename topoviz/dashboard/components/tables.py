"""Score tables and question tables, with CSV and LaTeX downloads that include their provenance."""

from collections.abc import Iterable
from html import escape

import streamlit as st

from topoviz.dashboard.assets import read_asset
from topoviz.dashboard.components.text import show_caption, show_notice
from topoviz.dashboard.navigation import open_question
from topoviz.dashboard.question_state import format_conversation
from topoviz.data import Question
from topoviz.errors import TopovizError
from topoviz.figures.chart import build_provenance
from topoviz.figures.detection.atlas import MISSING_TEXT
from topoviz.reporting.tables.cells import Table
from topoviz.reporting.tables.csv import render_csv
from topoviz.reporting.tables.latex import render_latex_table
from topoviz.reporting.tables.text import format_cell
from topoviz.study import Study

STYLESHEET = read_asset("tables.css")
WIDE_COLUMNS = ("question", "response", "unsteered answer")


def show_table(study: Study, title: str, table: Table, key: str, caption: str = "") -> None:
    """Show a short table as HTML, so that its text wraps and scales in presentation mode."""
    if not table:
        return
    _show_header(study, title, table, key, caption)
    header = "".join(f"<th>{escape(column)}</th>" for column in table[0])
    rows = (
        "".join(f"<td>{escape(format_cell(cell))}</td>" for cell in row.values()) for row in table
    )
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    st.html(f'<div class="tv-table"><table><tr>{header}</tr>{body}</table></div>')


def show_questions(
    study: Study,
    title: str,
    table: Table,
    rows: Iterable[int],
    key: str,
    caption: str = "",
    detector: str = "",
) -> None:
    """Show a sortable table of scalar cells, in which each `question` opens in Explore.

    `rows` holds the index into `study.questions` of each table row. Explore shows the verdict
    of `detector`, or by default the combined detector's.
    """
    questions = [study.questions[row] for row, _ in zip(rows, table, strict=False)]
    table = _add_conversation_columns(table, questions)
    _show_header(study, title, table, key, caption)
    if not table:
        show_caption("There are none.")
        return
    if any(row["question"] == MISSING_TEXT for row in table):
        show_missing_text_notice(study, "Some questions cannot be shown.")
    button_key = f"{key}-open"
    st.dataframe(
        [{"open": None if row["question"] == MISSING_TEXT else "Explore", **row} for row in table],
        key=key,
        column_config={
            "open": st.column_config.ButtonColumn("", type="tertiary", width=70, key=button_key),
            **{column: st.column_config.TextColumn(width=380) for column in WIDE_COLUMNS},
            **({"label": None} if "behaviour" in table[0] else {}),  # only the CSV needs both
        },
    )
    if click := st.session_state.get(button_key):
        open_question(questions[click["row"]], **({"detector": detector} if detector else {}))


def _add_conversation_columns(table: Table, questions: list[Question]) -> Table:
    """Append each conversation field that any question has, so that equal texts differ."""
    fields = [format_conversation(question.conversation) for question in questions]
    names = dict.fromkeys(name for row_fields in fields for name in row_fields)
    return [
        {**row, **{name: row_fields.get(name, "") for name in names}}
        for row, row_fields in zip(table, fields, strict=True)
    ]


def show_missing_text_notice(study: Study, consequence: str) -> None:
    """If the study lacks any question's text, show `consequence` and how to restore it."""
    try:
        study.require_text()
    except TopovizError as error:
        show_notice(f"{consequence} {error}")


def _show_header(study: Study, title: str, table: Table, key: str, caption: str) -> None:
    provenance = build_provenance(study)
    st.html(f"<style>{STYLESHEET}</style>")
    with st.container(gap=None):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.html(f'<span class="tv-title">{escape(title)}</span>')
            st.download_button(
                "CSV",
                lambda: render_csv(table, provenance.to_dict()),
                f"{key}.csv",
                "text/csv",
                key=f"{key}-csv",
                on_click="ignore",
                type="tertiary",
            )
            latex_caption = " ".join(filter(None, [f"{title}.", caption, str(provenance)]))
            st.download_button(
                "LaTeX",
                lambda: render_latex_table(table, latex_caption, f"tab:{key}"),
                f"{key}.tex",
                "application/x-tex",
                key=f"{key}-latex",
                on_click="ignore",
                type="tertiary",
                disabled=not table,
            )
        if caption:
            show_caption(caption)
