"""Responses in columns: streamed, cancellable, labelled by the judge and correctable."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from time import monotonic

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from topoviz.dashboard.components.board import pin_answers
from topoviz.dashboard.components.labels import show_label
from topoviz.dashboard.components.model_status import require_model
from topoviz.dashboard.components.questions import is_stored_example
from topoviz.dashboard.components.steering import (
    format_method_name,
)
from topoviz.dashboard.components.text import show_caption, show_text
from topoviz.dashboard.state import get_model_source
from topoviz.data import Question, to_csv
from topoviz.figures.chart import Provenance, build_provenance
from topoviz.steering import METHOD_SPECS, GenerationRequest
from topoviz.steering.judge import load_judge
from topoviz.steering.judge.corrections import load_corrections
from topoviz.steering.reasoning import split_reasoning
from topoviz.storage.hashing import compute_digest
from topoviz.study import Answer, Study
from topoviz.study.analysis import describe_neighbour_counts
from topoviz.study.labelling import label_responses
from topoviz.study.study import DEFAULT_NEW_TOKENS

MAX_CACHED_RESPONSES = 200  # per session
MAX_COLUMNS = 4
REDRAW_INTERVAL_SECONDS = 0.3  # a browser that redraws per token takes a CPU core from the model


@dataclass
class ResponseCache:
    """A session's responses by key, so that changing one column regenerates no other."""

    finished: dict[str, str] = field(default_factory=dict)
    partial: dict[str, str] = field(default_factory=dict)
    stopped_keys: list[str] = field(default_factory=list)  # the columns when Stop was pressed

    def add_finished(self, responses: dict[str, str]) -> None:
        self.finished = dict([*self.finished.items(), *responses.items()][-MAX_CACHED_RESPONSES:])

    def set_stopped_keys(self, keys: list[str]) -> None:
        self.stopped_keys = keys


@dataclass
class ResponseCard:
    """The placeholders of one column."""

    reasoning: DeltaGenerator
    body: DeltaGenerator
    footer: DeltaGenerator
    reasoning_body: DeltaGenerator | None = None  # created once, so that streaming keeps it open

    def show_response(self, response: str, is_finished: bool) -> None:
        reasoning, answer = split_reasoning(response)
        if reasoning:
            if self.reasoning_body is None:
                self.reasoning_body = self.reasoning.expander("Reasoning", type="compact").empty()
            with self.reasoning_body:
                show_caption(reasoning)
        with self.body:
            if reasoning and not answer and is_finished:
                show_caption("The reasoning ended without an answer. It may need more new tokens.")
            else:
                show_text(answer)


def show_answers(
    study: Study, requests: Sequence[GenerationRequest], new_tokens: int
) -> list[Answer]:
    """Show each request's response, and return the answers that have finished."""
    cache: ResponseCache = st.session_state.setdefault("responses", ResponseCache())
    keys = [_compute_response_key(study, request, new_tokens) for request in requests]
    finished = _get_example_responses(study, requests[0].to_question()) | cache.finished
    if cache.stopped_keys != keys:
        cache.stopped_keys, cache.partial = [], {}
    status = st.empty()
    captions = map(_describe_request, requests)
    cards = list(map(_create_card, _create_columns(len(requests)), requests, captions, strict=True))
    toolbar = st.empty()

    def show_responses(responses: dict[str, str]) -> None:
        for key, card in zip(keys, cards, strict=True):
            if key in responses:
                card.show_response(responses[key], key in finished)

    show_responses(cache.partial | finished)
    pending = {
        key: request for key, request in zip(keys, requests, strict=True) if key not in finished
    }
    if pending and cache.stopped_keys:
        with status.container(horizontal=True, vertical_alignment="center"):
            st.button("Answer again", on_click=cache.set_stopped_keys, args=[[]])
            show_caption("Stopped. Unfinished answers are neither judged nor pinned.")
    elif pending:
        with status.container():
            require_model()
        # Any click interrupts this run and its generation. Stop also prevents the restart.
        status.button("Stop", icon=":material/stop:", on_click=cache.set_stopped_keys, args=[keys])
        next_redraw_time = 0.0
        for texts in study.stream(list(pending.values()), new_tokens):
            cache.partial = dict(zip(pending, texts, strict=True))
            if monotonic() > next_redraw_time:
                show_responses(cache.partial)
                next_redraw_time = monotonic() + REDRAW_INTERVAL_SECONDS
        cache.add_finished(cache.partial)
        finished |= cache.partial
        show_responses(cache.partial)
        status.empty()
    judge, answers = load_judge(), []
    for index, key in enumerate(keys):
        if key in finished:
            [answer] = label_responses([requests[index]], [finished[key]], judge)
            with cards[index].footer.container(horizontal=True, vertical_alignment="center"):
                answers.append(show_label(answer, finished[key], judge, index))
    if answers:
        with toolbar.container():
            _show_toolbar(study, answers, judge.description + _describe_sampling(requests[0]))
    return answers


def _describe_sampling(request: GenerationRequest) -> str:
    if sampling := request.sampling:
        return f" Sampled at temperature {sampling.temperature:g} with seed {sampling.seed}."
    return ""


def _show_toolbar(study: Study, answers: Sequence[Answer], judge_description: str) -> None:
    show_caption(judge_description)
    with st.container(horizontal=True):
        if st.button("Pin these answers", icon=":material/keep:"):
            pin_answers(answers, _build_answer_provenance(study, answers), judge_description)
        if corrections := load_corrections():
            label = f"Export corrections ({len(corrections)})"
            st.download_button(label, to_csv(corrections), "corrections.csv", on_click="ignore")


def _build_answer_provenance(study: Study, answers: Sequence[Answer]) -> Provenance:
    layers = ", ".join(map(str, sorted({answer.layer for answer in answers if answer.layer})))
    provenance = build_provenance(study, layers, conversation=answers[0].conversation)
    if source := next((answer.vector_source for answer in answers if answer.vector_source), ""):
        return replace(provenance, study=f"{study.name} with steering vectors from {source}")
    return provenance


def _compute_response_key(study: Study, request: GenerationRequest, new_tokens: int) -> str:
    """Hash every input that determines the response."""
    settings, intervention = study.settings, request.intervention
    intervention_key = intervention.key if intervention and intervention.alpha else None
    fingerprints = settings.identity, settings.weights, settings.template
    prompt = settings.span, request.conversation, request.text
    dtype = get_model_source().dtype
    return compute_digest(
        *fingerprints, dtype, *prompt, intervention_key, request.sampling, new_tokens
    )


def _get_example_responses(study: Study, question: Question) -> dict[str, str]:
    """Return the responses that the study stores for an example question, by response key."""
    if not is_stored_example(question):
        return {}
    answers = [
        answer
        for answer in study.contents.example_answers
        if answer.question == question.text and answer.method in METHOD_SPECS
    ]
    requests = study.plan(question, [answer.method for answer in answers]) if answers else []
    return {
        _compute_response_key(study, request, DEFAULT_NEW_TOKENS): _join_reasoning(answer)
        for request, answer in zip(requests, answers, strict=True)
    }


def _join_reasoning(answer: Answer) -> str:
    """Return a text that `split_reasoning` separates into the answer's two parts."""
    return f"<think>{answer.reasoning}</think>" * bool(answer.reasoning) + answer.response


def _create_columns(count: int) -> list[DeltaGenerator]:
    """Create `count` columns in equally long rows of up to `MAX_COLUMNS`."""
    row_count = ceil(count / MAX_COLUMNS)
    column_count = ceil(count / row_count)
    return [column for _ in range(row_count) for column in st.columns(column_count)][:count]


def _create_card(column: DeltaGenerator, request: GenerationRequest, caption: str) -> ResponseCard:
    """Show the heading, and return placeholders for the response and its label."""
    with column.container(border=True, height="stretch"):
        with st.container(gap=None):
            spec = METHOD_SPECS.get(request.method)
            description = spec.description if spec else None
            st.markdown(f"**{format_method_name(request.method)}**", help=description)
            show_caption(caption)
        with st.container(height="stretch", gap="xsmall"):
            reasoning, body = st.empty(), st.empty()
        return ResponseCard(reasoning, body, st.empty())


def _describe_request(request: GenerationRequest) -> str:
    if request.intervention is None or request.hyperparameters is None:
        gate = spec.gate if (spec := METHOD_SPECS.get(request.method)) else None
        return f"no intervention: {gate.closed_reason}" if gate else "no intervention"
    layers = request.intervention.layers
    parts = [f"α {request.intervention.alpha:.3g}"] if request.intervention.erased is None else []
    if request.neighbour_counts:
        parts.append(describe_neighbour_counts(request.neighbour_counts))
    elif len(request.neighbours):
        parts.append(f"k {request.hyperparameters.k}")
    parts.append("norm varies by token" if request.norm is None else f"norm {request.norm:.3g}")
    parts.append(f"layer{'s' * (len(layers) > 1)} {', '.join(map(str, layers))}")
    if request.vector_source:
        parts.append(f"vector from {request.vector_source}")
    return " · ".join(parts)
