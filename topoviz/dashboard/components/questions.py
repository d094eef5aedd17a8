"""The question input and the question's cached analysis."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

import topoviz
from topoviz.dashboard import state
from topoviz.dashboard.components.conversation import input_conversation, store_edits
from topoviz.dashboard.components.model_status import wait_for_model
from topoviz.dashboard.components.text import show_caption, show_notice
from topoviz.dashboard.model import ModelSource
from topoviz.dashboard.question_state import QuestionDraft, get_draft, get_second_draft
from topoviz.dashboard.studies import STUDY_HASH_FUNCTIONS
from topoviz.data import Question
from topoviz.llm import MAX_QUESTION_TOKENS
from topoviz.llm.prompt import validate_question
from topoviz.study import Analysis, Study
from topoviz.study.analysis import TopologyAnalysis
from topoviz.study.fitting.examples import CLARIFIED_EXAMPLES, CLEAR_EXAMPLES

EXAMPLES_BY_CLASS = {"Ill-posed": tuple(CLARIFIED_EXAMPLES), "Clear": CLEAR_EXAMPLES}
SPINNER_TEXT = "Extracting hidden states"


def input_question(label: str = "Question", toolbar: DeltaGenerator | None = None) -> Question:
    """Show the inputs and the sidebar's examples. `toolbar` holds the question's text input."""
    draft = get_draft()
    with st.sidebar.container(key="examples", gap=None):
        for class_name, examples in EXAMPLES_BY_CLASS.items():
            st.caption(f"{class_name} examples")
            for text in examples:
                st.button(text, type="tertiary", on_click=draft.set_question, args=[Question(text)])
    placeholder = f"Type a question of up to {MAX_QUESTION_TOKENS:,} tokens, and press Enter"
    return _input_draft(draft, label, "question", placeholder, toolbar)


def input_second_question(get_default_text: Callable[[], str]) -> Question:
    """Show Compare's second inputs. The default text may depend on the edited conversation."""
    draft = get_second_draft()
    store_edits(draft)
    default_text = "" if draft.link_error else get_default_text()
    placeholder = default_text or "The same question, made clear"
    question = _input_draft(draft, "Second question", "versus", placeholder)
    return replace(question, text=question.text or default_text)


def _input_draft(
    draft: QuestionDraft,
    label: str,
    key: str,
    placeholder: str,
    toolbar: DeltaGenerator | None = None,
) -> Question:
    container = toolbar or st.container()
    st.session_state[key] = draft.text
    # A single-line input would drop the line breaks of a linked question or a table's.
    is_multiline = "\n" in draft.text or "\r" in draft.text
    (container.text_area if is_multiline else container.text_input)(
        label,
        key=key,
        placeholder=placeholder,
        label_visibility="collapsed" if label == "Question" else "visible",
        on_change=lambda: draft.set_text(st.session_state[key]),
    )
    with st.container(key=f"{key}-conversation", gap="xsmall"):
        if draft.conversation or not state.is_presenting():
            input_conversation(draft)
        if draft.link_error:
            show_notice(f"{draft.link_error} Enter the question again.", "warning")
        elif not draft.fits_in_link:
            show_caption("This question is too long for a link. A link or a reload will omit it.")
    return draft.to_question()


def is_stored_example(question: Question) -> bool:
    """Return whether the study holds the question's analysis, so that it needs no model."""
    study = state.find_study()
    if study is None or question.conversation or state.get_model_directory():
        return False
    stored_texts = {example.question for example in study.contents.examples}
    return question.text in stored_texts and state.get_model_source().dtype == study.settings.dtype


def can_analyze(question: Question) -> bool:
    """Return True at once for a stored example. For any other question, wait for the model."""
    if not question.text and get_draft().link_error:  # `input_question` has shown the cause
        return False
    validate_question(question.text)
    return is_stored_example(question) or wait_for_model()


def analyze_question(study: Study, question: Question) -> Analysis:
    """Return the analysis, or stop the script run if it needs a model that is unavailable."""
    if not can_analyze(question):
        st.stop()
    if is_stored_example(question):
        return study.analyze(question)
    return _analyze_with_study(study, question)


def analyze_topology(question: Question) -> TopologyAnalysis:
    """Like `analyze_question`, but in the full hidden space if there is no study."""
    if study := state.find_study():
        return analyze_question(study, question)
    if not can_analyze(question):
        st.stop()
    return _analyze_without_study(state.get_model_source(), question)


@st.cache_resource(max_entries=32, hash_funcs=STUDY_HASH_FUNCTIONS, show_spinner=SPINNER_TEXT)
def _analyze_with_study(study: Study, question: Question) -> Analysis:
    return study.analyzer.analyze_question(study.load_model(), question)


@st.cache_resource(
    max_entries=8,
    hash_funcs={ModelSource: lambda source: repr(source.key)},
    show_spinner=SPINNER_TEXT,
)
def _analyze_without_study(source: ModelSource, question: Question) -> TopologyAnalysis:
    return topoviz.analyze_question(question, source.name, device=source.device, dtype=source.dtype)
