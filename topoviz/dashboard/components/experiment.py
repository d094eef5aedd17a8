"""The Experiment tab: the user's own intervention beside the unsteered model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import streamlit as st

from topoviz.dashboard.components.answers import show_answers
from topoviz.dashboard.components.controls import select_option
from topoviz.dashboard.components.model_status import require_model
from topoviz.dashboard.components.steering import (
    MAX_ALPHA,
    input_new_tokens,
    list_available_methods,
)
from topoviz.dashboard.components.tables import show_table
from topoviz.dashboard.components.text import show_caption, show_notice
from topoviz.dashboard.studies import STUDY_HASH_FUNCTIONS
from topoviz.data import Question
from topoviz.llm import Intervention
from topoviz.llm.intervention import NAMED_POSITIONS
from topoviz.reporting.tables.steering import build_sample_table
from topoviz.steering import METHOD_SPECS, GenerationRequest, InterventionSpec
from topoviz.steering.intervention_spec import format_indices, parse_indices
from topoviz.steering.vector_files import (
    VECTOR_FORMATS,
    get_export_error,
    read_vector_file,
    write_vector_file,
)
from topoviz.study import Experiment, Study
from topoviz.study.experiment import list_samplings

MAX_SAMPLES = 32  # each is a card
CHOSEN_TOKENS = "chosen tokens"
LINKED: dict[str, Any] = {"bind": "query-params", "persist_state": "page"}

type SpecFields = dict[str, Any]


def show_experiment(study: Study, question: Question) -> None:
    require_model()
    with st.container(key="controls"):
        spec = input_spec(study, question)
        with (toolbar := st.container(horizontal=True, vertical_alignment="bottom")):
            temperature = st.number_input(
                "Temperature", 0.0, 5.0, 0.0, 0.1, "%g", key="temperature", width=140, **LINKED
            )
            samples, seed = 1, 0
            if temperature:
                samples = st.number_input(
                    "Samples", 1, MAX_SAMPLES, 4, 4, key="samples", width=140, **LINKED
                )
                seed = st.number_input("Seed", 0, key="seed", width=140, **LINKED)
            with st.popover("Options"):
                new_tokens = input_new_tokens()
    if spec is None:
        return
    steered = plan_request(study, question, spec)
    if steered.intervention and steered.intervention.is_plain:
        with toolbar.popover("Export vector"):
            show_export_buttons(steered.intervention)
    requests = [
        replace(request, sampling=sampling)
        for request in (plan_request(study, question, InterventionSpec()), steered)
        for sampling in list_samplings(samples, temperature, seed)
    ]
    rates_container = st.container()
    answers = show_answers(study, requests, new_tokens)
    # After Stop, the finished answers are the short ones, whose rates would be biased.
    if len(answers) == len(requests):
        with rates_container:
            caption = "The share of this question's samples, with Wilson's 95% interval."
            show_table(
                study, "What the answers do", build_sample_table(answers), "samples", caption
            )


def input_spec(study: Study, question: Question) -> InterventionSpec | None:
    """Show the inputs of an intervention. Return None while its source is incomplete."""
    methods = [name for name in list_available_methods(study) if METHOD_SPECS[name].intervenes]
    inputs: dict[str, Callable[[], SpecFields]] = {
        **({"Method": partial(input_method, methods)} if methods else {}),
        "Neurons": partial(input_neurons, study),
        "Your prompts": input_prompts,
        "Vector file": input_vector_file,
    }
    source = select_option("Source", list(inputs), "source")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        fields = inputs[source]()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        layer = st.number_input(
            "Layer",
            1,
            study.settings.depth,
            None,
            placeholder="default",
            key="steered_layer",
            width=140,
            **LINKED,
        )
        positions = input_positions(study, question)
        options = {} if source == "Neurons" else input_vector_options()
    if not fields or not positions:
        show_notice("Complete the inputs above to see the answers.")
        return None
    return InterventionSpec(**fields, **options, layer=layer, positions=positions)


def input_method(methods: Sequence[str]) -> SpecFields:
    return {"method": st.selectbox("Method", methods, key="base_method", width=220, **LINKED)}


def input_neurons(study: Study) -> SpecFields:
    text = st.text_input(
        "Neurons",
        placeholder="3, 17",
        help=f"Coordinates of the residual stream, from 0 to {study.settings.width - 1}.",
        key="neurons",
        width=300,
        **LINKED,
    )
    value = st.number_input(
        "Clamp to",
        value=0.0,
        step=1.0,
        format="%g",
        help="0 ablates them.",
        key="clamp",
        width=140,
        **LINKED,
    )
    neurons = parse_indices("Neurons", text)
    return {"neurons": neurons, "value": value} if neurons else {}


def input_prompts() -> SpecFields:
    fields = {}
    for name, label in ("positive", "Steer towards"), ("negative", "Steer away from"):
        text = st.text_area(label, placeholder="One prompt a line", key=name, persist_state="page")
        fields[name] = [line for line in text.splitlines() if line.strip()]
    return fields if all(fields.values()) else {}


def input_vector_file() -> SpecFields:
    upload = st.file_uploader("A safetensors or GGUF vector", list(VECTOR_FORMATS))
    if upload is None:
        return {}
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        path = Path(directory, "upload").with_suffix(Path(upload.name).suffix)
        path.write_bytes(upload.getvalue())
        return {"vector": read_vector_file(path)}


def input_positions(study: Study, question: Question) -> str | list[int]:
    name = st.selectbox(
        "Token positions",
        [*NAMED_POSITIONS, CHOSEN_TOKENS],
        format_func=lambda name: NAMED_POSITIONS.get(name, name),
        key="positions",
        width=280,
        **LINKED,
    )
    if name != CHOSEN_TOKENS:
        return name
    model, span = study.load_model(), study.settings.span
    tokens = model.encode(question.text, span, conversation=question.conversation).tokens
    return st.multiselect(
        "Tokens",
        range(len(tokens)),
        format_func=lambda index: f"{index} {tokens[index].strip()}",
        key="steered_tokens",
        width=320,
        **LINKED,
    )


def input_vector_options() -> SpecFields:
    alpha_container = st.container(width=140)
    project = st.toggle(
        "Project out",
        help="Remove the vector's direction instead of adding it.",
        key="project",
        **LINKED,
    )
    alpha = alpha_container.number_input(
        "α",
        -MAX_ALPHA,
        MAX_ALPHA,
        None,
        0.5,
        "%g",
        placeholder="default",
        key="alpha",
        disabled=project,
        **LINKED,
    )
    return {"project": project, "alpha": None if project else alpha}


def hash_spec(spec: InterventionSpec) -> str:
    return repr(vars(spec) | {"vector": getattr(spec.vector, "key", None)})


@st.cache_resource(
    max_entries=16,
    hash_funcs=STUDY_HASH_FUNCTIONS | {InterventionSpec: hash_spec},
    show_spinner="Building the intervention",
)
def plan_request(study: Study, question: Question, spec: InterventionSpec) -> GenerationRequest:
    return Experiment(study).plan(question, spec)[0]


def show_export_buttons(intervention: Intervention) -> None:
    layers = format_indices(intervention.layers)
    show_caption(f"The vector times α, for layer {layers}. A file holds no token positions.")
    for suffix in VECTOR_FORMATS:
        error = get_export_error(intervention, suffix)
        st.download_button(
            f"vector{suffix}",
            partial(encode_vector, intervention, suffix),
            f"vector{suffix}",
            help=error or None,
            disabled=bool(error),
            on_click="ignore",
            icon=":material/download:",
        )


def encode_vector(intervention: Intervention, suffix: str) -> bytes:
    with TemporaryDirectory() as directory:
        write_vector_file(intervention, path := Path(directory, f"vector{suffix}"))
        return path.read_bytes()
