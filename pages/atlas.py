"""A 2D projection of all of a study's questions, with the current question marked."""

import numpy as np
import streamlit as st

from topoviz.dashboard.components.charts import show_chart
from topoviz.dashboard.components.controls import select_option
from topoviz.dashboard.components.overview import defer_analysis, get_question_atlas
from topoviz.dashboard.components.provenance import build_question_provenance
from topoviz.dashboard.components.questions import input_question
from topoviz.dashboard.components.quick_fit import require_study
from topoviz.dashboard.components.spaces import select_space
from topoviz.dashboard.components.tables import show_missing_text_notice, show_questions
from topoviz.dashboard.components.text import show_caption
from topoviz.figures.detection import atlas
from topoviz.topology import Space

study = require_study("The atlas")
question = input_question()

with st.container(horizontal=True, vertical_alignment="center", key="controls"):
    space = select_space()
    question_atlas = get_question_atlas(study, space)
    colour_mode = select_option("Colour by", atlas.COLOUR_MODES, "colour")
    query = st.text_input(
        "Search",
        placeholder="Search the study's questions",
        icon=":material/search:",
        label_visibility="collapsed",
        key="search",
        bind="query-params",
    )
    with st.popover("Filter"):
        filters = {
            name: st.multiselect(
                name.capitalize(),
                np.unique(question_atlas.get_column(name)).tolist(),
                key=f"only-{name}",
                bind="query-params",
                width=300,
            )
            for name in ("subtype", "outcome", "split", "source")
        }
    has_outliers = bool(question_atlas.outlier_mask.any()) and st.toggle(
        "Outliers",
        help="Extend the axes to include the outliers.",
        key="outliers",
        bind="query-params",
    )
visible_mask = question_atlas.filter_questions(query, **filters)
is_text_missing = not all(question.text for question in study.questions)
if query.strip() and is_text_missing:
    show_missing_text_notice(study, "The search skips the questions whose text is missing.")

with defer_analysis(study, question) as analysis:
    chart = atlas.plot_atlas(question_atlas, colour_mode, visible_mask, analysis, has_outliers)
    provenance = build_question_provenance(question, "all") if analysis else None
    # A lasso is stored in coordinates, so each space has its own view.
    key = f"atlas-{study.name}" + f"-{space}" * (space != Space.PAPER)
    points = show_chart(chart, key, layer="all", provenance=provenance, is_selectable=True)
    selected_rows = atlas.get_selected_rows(points, visible_mask)
    if len(selected_rows):
        title, rows = f"{len(selected_rows):,} selected", selected_rows
    elif analysis and visible_mask.all():
        title, rows = (
            "Nearest neighbours of this question",
            atlas.find_neighbours(question_atlas, analysis, visible_mask),
        )
    else:
        title, rows = f"{visible_mask.sum():,} on the map", np.flatnonzero(visible_mask)
    if len(rows) or not (query.strip() and is_text_missing):
        caption = (
            "The probability is the combined detector's. "
            "It was fitted on all but the test questions."
        )
        table = question_atlas.get_rows(rows)
        show_questions(study, title, table, rows, "atlas-questions", caption)
    show_caption("Click a point or draw a lasso to list other questions; double-click to deselect.")
