"""Score a file of questions with the current study."""

from collections import Counter
from collections.abc import Mapping

import streamlit as st

from topoviz.dashboard.components.model_status import require_model
from topoviz.dashboard.components.quick_fit import require_study
from topoviz.dashboard.components.text import show_caption, show_notice, show_text
from topoviz.dashboard.components.uploads import Upload, upload_table, write_temporary_file
from topoviz.dashboard.studies import get_study_key
from topoviz.data import (
    CONVERSATION_FIELDS,
    QUESTION_ONLY,
    merge_columns,
    read_question_rows,
    to_csv,
)
from topoviz.detection import DETECTOR_SPECS
from topoviz.figures.chart import build_provenance
from topoviz.figures.detection.scores import index_scores
from topoviz.figures.detection.verdict import describe_accuracy
from topoviz.reporting.tables.latex import render_latex_table
from topoviz.study import Study
from topoviz.study.analysis import build_verdict_row

MAX_DISPLAYED_ROWS = 2000
LATEX_COLUMNS = ("question", "verdict", "p_ill_posed", "unfamiliar")


def show_score_form() -> None:
    study = require_study("Scoring")
    detectors = study.contents.detectors.names
    detector = st.selectbox(
        "Detector",
        detectors,
        width=360,
        key="scored_by",
        bind="query-params",
        persist_state="session",
    )
    accuracy = describe_accuracy(index_scores(study.contents.results["binary"])[detector])
    show_caption(
        f"{DETECTOR_SPECS[detector].description} "
        f"In the study {study.name}, its test accuracy is {accuracy}."
    )
    fields = ["question", *CONVERSATION_FIELDS]
    upload = upload_table("Questions to score; they need no labels", "score_file", fields)
    if upload is None:
        return
    inputs_key = get_study_key(study), detector, upload.cache_key
    if st.button("Score", type="primary"):
        st.session_state.scored = inputs_key, _score_upload(study, detector, upload)
    scored_key, rows = st.session_state.get("scored", (None, []))
    if scored_key == inputs_key:
        _show_scores(rows)


def _score_upload(study: Study, detector: str, upload: Upload) -> list[Mapping[str, object]]:
    """Return each row's verdict and provenance, followed by its input columns."""
    with write_temporary_file(upload.file) as path:
        question_rows = read_question_rows(path, QUESTION_ONLY | upload.columns)
    questions = [question for _, question in question_rows]
    require_model()
    progress_bar = st.progress(0.0)

    def update_progress(stage: str, done: int, total: int) -> None:
        progress_bar.progress(min(done / max(total, 1), 1.0), f"{done:,} of {total:,}")

    try:
        verdicts = study.score(questions, detector, update_progress)
    finally:
        progress_bar.empty()
    metadata = {"detector": detector, "provenance": str(build_provenance(study))}
    return [
        merge_columns(row, {**build_verdict_row(question.text, verdict), **metadata})
        for (row, question), verdict in zip(question_rows, verdicts, strict=True)
    ]


def _render_latex(rows: list[Mapping[str, object]]) -> str:
    caption = f"Verdicts of the {rows[0]['detector']} detector. {rows[0]['provenance']}"
    table = [{column: row[column] for column in LATEX_COLUMNS} for row in rows]
    return render_latex_table(table, caption, "tab:verdicts")


def _show_scores(rows: list[Mapping[str, object]]) -> None:
    counts = Counter(row["verdict"] for row in rows)
    labels = ("ill-posed", "clear", "unsure")
    show_text(", ".join(f"{counts[label]:,} {label}" for label in labels) + ".")
    if unfamiliar_count := sum(bool(row["unfamiliar"]) for row in rows):
        show_notice(
            f"{unfamiliar_count:,} of {len(rows):,} are borderline or out of distribution, "
            "so their verdicts are unreliable. "
            "The column “unfamiliar” marks them.",
            "warning",
        )
    with st.container(horizontal=True):
        st.download_button(
            "Save as CSV", lambda: to_csv(rows), "scores.csv", "text/csv", on_click="ignore"
        )
        st.download_button(
            "Save as LaTeX", lambda: _render_latex(rows), "scores.tex", on_click="ignore"
        )
    st.dataframe(
        rows[:MAX_DISPLAYED_ROWS],
        hide_index=True,
        column_config={"detector": None, "provenance": None},
    )
    if len(rows) > MAX_DISPLAYED_ROWS:
        show_caption(f"The first {MAX_DISPLAYED_ROWS:,} rows. The CSV has all {len(rows):,}.")
