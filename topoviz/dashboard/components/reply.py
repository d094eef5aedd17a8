"""The Reply tab: answer the model's clarifying question, and compare before and after."""

from dataclasses import replace

import streamlit as st

from topoviz.dashboard.components.answers import show_answers
from topoviz.dashboard.components.controls import select_layer
from topoviz.dashboard.components.model_status import require_model
from topoviz.dashboard.components.provenance import show_question_chart
from topoviz.dashboard.components.questions import analyze_question
from topoviz.dashboard.components.spaces import select_space
from topoviz.dashboard.components.steering import format_method_name, list_available_methods
from topoviz.dashboard.components.text import show_caption
from topoviz.dashboard.components.topology import to_selected_space
from topoviz.dashboard.components.verdict import show_verdict_banner
from topoviz.dashboard.studies import STUDY_HASH_FUNCTIONS
from topoviz.data import Question
from topoviz.figures.persistence.comparison import Comparison, ComparisonSide, plot_barcode_pair
from topoviz.figures.persistence.isolation import get_isolated_token
from topoviz.steering import GenerationRequest, Method
from topoviz.storage.hashing import compute_digest
from topoviz.study import Answer, Study
from topoviz.study.experiment import build_follow_up
from topoviz.study.study import DEFAULT_NEW_TOKENS

PREFERRED_METHODS = (Method.LEARNED, Method.INSTRUCTION)  # the likeliest to ask a question


def show_reply(study: Study, question: Question) -> None:
    require_model()
    methods = list_available_methods(study)
    with st.container(horizontal=True):
        method = st.selectbox(
            "First answer from",
            methods,
            next(methods.index(name) for name in PREFERRED_METHODS if name in methods),
            format_func=format_method_name,
            key="asker",
            bind="query-params",
            persist_state="page",
            width=200,
        )
        answer = generate_first_answer(study, question, method)
        key = f"asked-{compute_digest(question, answer.response)}"
        response = st.text_area("The model's turn, which you can edit", answer.response, key=key)
        reply = st.text_area("Your reply", key="reply", bind="query-params", persist_state="page")
    if not reply.strip():
        show_caption("Reply to see the next answer, and the verdict and barcode before and after.")
        return
    follow_up = build_follow_up(replace(answer, response=response), reply)
    show_caption("The model reads both turns, your reply, and then the question again.")
    request = GenerationRequest(
        question.text, Method.NONE.value, conversation=follow_up.conversation
    )
    show_answers(study, [request], DEFAULT_NEW_TOKENS)
    show_before_and_after(study, question, follow_up)


@st.cache_resource(max_entries=16, hash_funcs=STUDY_HASH_FUNCTIONS, show_spinner="Answering")
def generate_first_answer(study: Study, question: Question, method: str) -> Answer:
    return study.steer(question, method)[0]


def show_before_and_after(study: Study, before: Question, after: Question) -> None:
    analyses = {"before": analyze_question(study, before), "after": analyze_question(study, after)}
    for column, (name, analysis) in zip(st.columns(2), analyses.items(), strict=True):
        with column:
            st.markdown(f"**{name.capitalize()} your reply**")
            show_verdict_banner(study, analysis.verdict)
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        space, layer = select_space(), select_layer(study.settings.depth)
    first, second = (
        ComparisonSide(name, view.tokens, view.clouds, get_isolated_token(view))
        for name, view in zip(analyses, map(to_selected_space, analyses.values()), strict=True)
    )
    chart = plot_barcode_pair(Comparison((first, second), space), layer)
    show_question_chart(after, chart, "reply-barcodes", layer)
