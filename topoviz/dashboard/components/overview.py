"""Components shared by the pages that show a whole study."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from topoviz.dashboard.components.model_status import require_model
from topoviz.dashboard.components.questions import analyze_question, is_stored_example
from topoviz.dashboard.components.text import show_notice
from topoviz.dashboard.model import is_model_ready
from topoviz.dashboard.state import get_model_source
from topoviz.dashboard.studies import MAX_OPEN_STUDIES, STUDY_HASH_FUNCTIONS, open_study
from topoviz.data import Question
from topoviz.errors import TopovizError
from topoviz.figures.detection.atlas import QuestionAtlas
from topoviz.study import Analysis, Study, list_studies
from topoviz.topology import Space


@st.cache_resource(max_entries=4, hash_funcs=STUDY_HASH_FUNCTIONS, show_spinner=False)
def get_question_atlas(study: Study, space: str = Space.PAPER) -> QuestionAtlas:
    return QuestionAtlas(study, space=space)


@contextmanager
def defer_analysis(study: Study, question: Question) -> Iterator[Analysis | None]:
    """Yield the question's analysis if it is available without waiting for the model.

    Otherwise yield None, so that the body renders at once, then wait for the model and rerun.
    """
    status, analysis = st.container(), None
    is_available = is_stored_example(question) or is_model_ready(get_model_source())
    must_wait = bool(question.text) and not is_available
    if question.text and is_available:
        with status:
            try:
                analysis = analyze_question(study, question)
            except TopovizError as error:
                show_notice(str(error), "warning")
    yield analysis
    if must_wait:
        with status:
            require_model()
        st.rerun()


def select_other_studies(study: Study) -> list[Study]:
    """Return the studies that the user selects for comparison with `study`."""
    names = [name for name in list_studies() if name != study.name]
    if not names:
        return []
    selected_names = st.multiselect(
        "Beside",
        names,
        names[:3],
        max_selections=MAX_OPEN_STUDIES - 1,
        key=f"beside-{study.name}",
        bind="query-params",
        persist_state="page",
    )
    other_studies = []
    for name in selected_names:
        try:
            other_studies.append(open_study(name))
        except TopovizError as error:
            show_notice(str(error), "warning")
    return other_studies


def show_finding(text: str, passes_control: bool) -> None:
    show_notice(text, "info" if passes_control else "warning")


def describe_evaluation(button_label: str) -> str:
    """Return the location of a button of `show_evaluation_form`, for use in a message."""
    return f"“{button_label}” under Studies › Evaluate"
