"""The study, model, space, layer and selection: shared by all pages and mirrored in the URL.

A page's other widgets join the URL through Streamlit's `bind="query-params"`.
"""

import os
from collections.abc import Mapping

import streamlit as st

from topoviz.dashboard.compat import disable_pages_directory
from topoviz.dashboard.model import ModelSource, resolve_model_name
from topoviz.dashboard.studies import open_study
from topoviz.errors import TopovizError
from topoviz.study import Study, list_studies
from topoviz.study.fitting.pipeline import get_default_layer
from topoviz.topology import Space

MAX_PARAMETER_LENGTH = 4000  # characters; servers reject much longer URLs
# The linked views' filtration value, selected bar and selected token.
SELECTION_PARAMETERS = ("reach", "bar", "token")
# `model` is viewed without a study. `model_directory` relocates the model of `study`.
MODEL_PARAMETERS = ("study", "model", "model_directory", "device", "dtype")
DEFAULT_OPTION = "default"  # the device or dtype that `load_model` chooses


def initialize_state() -> None:
    """Read the query parameters on a session's first run, and write them on every run."""
    if "view" not in st.session_state:
        read_query_parameters()
    _sync_query_parameters()


def read_query_parameters() -> None:
    """Read the state from the link, with defaults from the options of `topoviz app`."""
    names = ("layer", "space", *MODEL_PARAMETERS, *SELECTION_PARAMETERS)
    parameters = {name: st.query_params[name] for name in names if name in st.query_params}
    option_names = ("device", "dtype") if "study" in parameters else ("model", "device", "dtype")
    defaults = {name: os.environ.get(f"TOPOVIZ_{name.upper()}", "") for name in option_names}
    st.session_state.view = defaults | parameters


def _get_parameters() -> dict[str, str]:
    """Return the session's parameters as unvalidated strings."""
    if "view" not in st.session_state:  # Streamlit ran the page without app.py
        disable_pages_directory()
        initialize_state()
        st.rerun()
    return st.session_state.view


def _set_parameters(**values: str) -> None:
    _get_parameters().update(values)
    _sync_query_parameters()


def _sync_query_parameters() -> None:
    for name, value in _get_parameters().items():
        write_query_parameter(name, value if len(value) <= MAX_PARAMETER_LENGTH else "")


def write_query_parameter(name: str, value: str) -> None:
    """Set a parameter of the URL, or remove it if `value` is empty."""
    if not value:
        st.query_params.pop(name, None)
    elif st.query_params.get(name) != value:
        st.query_params[name] = value


def get_study_name() -> str | None:
    """Return the selected study's name if it is listed, and otherwise the first listed name.

    Return None while a model is viewed without a study.
    """
    if get_model_name():
        return None
    names = list_studies()
    return name if (name := _get_parameters().get("study")) in names else next(iter(names), None)


def get_missing_study() -> str | None:
    """Return the `study` parameter if it names no listed study."""
    name = _get_parameters().get("study")
    return name if name and not get_model_name() and name != get_study_name() else None


def find_study() -> Study | None:
    if (name := get_study_name()) is None:
        return None
    return open_study(name, get_model_directory() or None, *map(_get_option, ("device", "dtype")))


def get_study() -> Study:
    if study := find_study():
        return study
    raise TopovizError("This needs a study. Choose one in the sidebar, or fit or import one.")


def set_study(name: str, model_directory: str = "") -> None:
    _set_parameters(study=name, model="", model_directory=model_directory)


def get_model_name() -> str:
    """Return the model that is viewed without a study, or "" if there is none."""
    return _get_parameters().get("model", "").strip()


def set_model_name(name: str) -> None:
    """View the model `name` without a study."""
    _set_parameters(study="", model=name, model_directory="")
    clear_selection()


def get_model_directory() -> str:
    """Return the location that overrides the study's stored model, or "" if there is none."""
    return "" if get_missing_study() else _get_parameters().get("model_directory", "").strip()


def set_model_directory(directory: str) -> None:
    set_study(get_study_name() or "", directory)


def get_model_option(name: str) -> str:
    """Return the selected "device" or "dtype"."""
    return _get_parameters().get(name) or DEFAULT_OPTION


def set_model_option(name: str, value: str) -> None:
    _set_parameters(**{name: value})


def _get_option(name: str) -> str | None:
    return None if (value := get_model_option(name)) == DEFAULT_OPTION else value


def get_model_source() -> ModelSource:
    """Return the model that the pages run: the study's, or the one viewed without a study."""
    device, dtype = _get_option("device"), _get_option("dtype")
    if study := find_study():
        return ModelSource.from_study(study, get_model_directory(), device, dtype)
    if name := get_model_name():
        return ModelSource(resolve_model_name(name), device, dtype)
    raise TopovizError("There is no study yet. Choose a model in the sidebar, or import a study.")


def list_spaces() -> list[Space]:
    """List the spaces of the study, or of a model without one, the default first."""
    study = find_study()
    return study.contents.spaces if study else [Space.UNIT, Space.PAPER]


def get_space() -> Space:
    """Return the selected space if it is listed, and otherwise the first listed one."""
    spaces, name = list_spaces(), _get_parameters().get("space", "")
    return Space(name) if name in spaces else spaces[0]


def set_space(space: str) -> None:
    _set_parameters(space=str(space))


def get_layer(layer_count: int) -> int:
    """Return the selected layer, counted from 1, or else the probe layer."""
    study = find_study()
    default = study.settings.layer if study else get_default_layer(layer_count)
    layers = {str(layer): layer for layer in range(1, layer_count + 1)}
    return layers.get(_get_parameters().get("layer", ""), default)


def set_layer(layer: int) -> None:
    _set_parameters(layer=str(layer))


def get_selection() -> dict[str, str]:
    return {name: _get_parameters().get(name, "") for name in SELECTION_PARAMETERS}


def set_selection(selection: Mapping[str, object]) -> None:
    names = ("layer", *SELECTION_PARAMETERS)
    _set_parameters(**{name: str(selection.get(name, "")) for name in names})


def clear_selection() -> None:
    _set_parameters(**dict.fromkeys(SELECTION_PARAMETERS, ""))


def is_presenting() -> bool:
    return bool(st.session_state.get("present"))
