"""The sidebar's choice of study, model, device and dtype."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import streamlit as st

from topoviz.dashboard import state
from topoviz.dashboard.components.model_status import input_model_directory, show_model_status
from topoviz.errors import TopovizError
from topoviz.llm import DEFAULT_MODEL, PRESETS
from topoviz.study import list_studies

NO_STUDY = "(no study)"  # not a valid study name
MODEL_HELP = "Or type any Hugging Face id, or a directory on this machine."
MODEL_OPTIONS = {  # name: (label, choices, tooltip)
    "device": (
        "Device",
        ["cpu", "cuda", "mps", "auto"],
        "The default is the fastest one. “auto” shards over all GPUs. Or type one, as cuda:1.",
    ),
    "dtype": (
        "Dtype",
        ["float32", "bfloat16", "float16"],
        "By default a study's model uses the dtype of its fit. Any other uses bfloat16 on a GPU "
        "and float32 on a CPU.",
    ),
}


def show_sidebar() -> None:
    model_name = find_model_name()
    with st.container(gap="xsmall"):
        _select_study(model_name)
        _select_model(model_name)
        with st.popover(_format_options_label(), type="tertiary", key="model_options"):
            for name in MODEL_OPTIONS:
                key = f"{name}_box"
                st.session_state[key] = state.get_model_option(name)
                select_model_option(name, key, partial(_store_option, name, key))
            if state.get_study_name():
                input_model_directory("model_directory_box")
        with suppress(TopovizError):  # the page reports a missing or damaged study
            show_model_status(state.get_model_source())


def find_model_name() -> str | None:
    """Return the current model's name, or None if there is no model or the study is damaged."""
    try:
        return state.get_model_name() or state.get_model_source().name
    except TopovizError:
        return None


def list_model_names(current_name: str | None) -> list[str]:
    return list(dict.fromkeys(filter(None, [DEFAULT_MODEL, *PRESETS.values(), current_name])))


def select_model_option(name: str, key: str, on_change: Callable[[], None] | None = None) -> str:
    """Show the selectbox of "device" or "dtype". Its initial value is the sidebar's."""
    label, choices, tooltip = MODEL_OPTIONS[name]
    current = state.get_model_option(name)
    st.session_state.setdefault(key, current)
    selected = st.selectbox(
        label,
        list(dict.fromkeys([state.DEFAULT_OPTION, *choices, current])),
        key=key,
        help=tooltip,
        accept_new_options=name == "device",
        on_change=on_change,
    )
    return selected or state.DEFAULT_OPTION


def _store_option(name: str, key: str) -> None:
    state.set_model_option(name, st.session_state[key] or state.DEFAULT_OPTION)


def _format_options_label() -> str:
    values = map(state.get_model_option, MODEL_OPTIONS)
    is_set = any(value != state.DEFAULT_OPTION for value in values) or state.get_model_directory()
    return "Device and dtype" + " (changed)" * bool(is_set)


def _select_study(model_name: str | None) -> None:
    def store_study() -> None:
        if (name := st.session_state.study_box) == NO_STUDY:
            state.set_model_name(model_name or DEFAULT_MODEL)
        else:
            state.set_study(name)

    st.session_state.study_box = state.get_study_name() or NO_STUDY
    st.selectbox(
        "Study",
        [*list_studies(), NO_STUDY],
        key="study_box",
        help="The linear probes and steering vectors fitted for one model on one set of questions.",
        on_change=store_study,
    )


def _select_model(model_name: str | None) -> None:
    def store_model() -> None:
        if name := (st.session_state.model_box or "").strip():
            state.set_model_name(name)

    st.session_state.model_box = model_name
    st.selectbox(
        "Model",
        list_model_names(model_name),
        key="model_box",
        accept_new_options=True,
        help=f"Choose a model to view without a study. {MODEL_HELP}",
        on_change=store_model,
    )
