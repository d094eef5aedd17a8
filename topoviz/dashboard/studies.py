"""The cache of open studies, shared by all sessions."""

from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

import streamlit as st

from topoviz.data import PUBLIC_DATASETS, is_available
from topoviz.errors import TopovizError
from topoviz.study import Study, list_studies, load_study
from topoviz.study.contents import Settings

type HashFunctions = dict[str | type, Callable[..., str]]

MAX_OPEN_STUDIES = 6


def open_study(
    name: str, model: str | None = None, device: str | None = None, dtype: str | None = None
) -> Study:
    """Open a listed study, never a path. A changed file or a new dataset invalidates the cache."""
    path = list_studies().get(name)
    if path is None:
        raise TopovizError(f"There is no study {name}.")
    stat = path.stat()
    version = (stat.st_mtime_ns, stat.st_size, *map(is_available, PUBLIC_DATASETS))
    study = _load_study_cached(path, version)
    return _apply_options(study, model, device, dtype) if model or device or dtype else study


@st.cache_resource(max_entries=MAX_OPEN_STUDIES, show_spinner=False)
def _load_study_cached(path: Path, version: tuple[int, ...]) -> Study:
    return load_study(path)


def get_study_key(study: Study) -> str:
    """Return a key unique to this instance. Unlike `id()`, no later study can reuse it."""
    return str(vars(study).setdefault("cache_key", uuid4().hex))


# Pass as `hash_funcs` to cache a function that takes a `Study`.
STUDY_HASH_FUNCTIONS: HashFunctions = {Study: get_study_key}


@st.cache_resource(
    max_entries=MAX_OPEN_STUDIES, hash_funcs=STUDY_HASH_FUNCTIONS, show_spinner=False
)
def _apply_options(study: Study, model: str | None, device: str | None, dtype: str | None) -> Study:
    return Study(study.name, study.contents, model, device, dtype)


def list_study_settings() -> dict[str, Settings]:
    """Return the settings of every listed study that opens, by name."""
    settings = {
        name: _read_settings(path, path.stat().st_mtime_ns) for name, path in list_studies().items()
    }
    return {name: value for name, value in settings.items() if value}


@st.cache_resource(max_entries=256, show_spinner=False)
def _read_settings(path: Path, modified_ns: int) -> Settings | None:
    try:
        return load_study(path).settings
    except TopovizError, OSError:  # the Studies page reports it
        return None
