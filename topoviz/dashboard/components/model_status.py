"""Progress, errors and the download prompt of the model loader."""

from itertools import count

import streamlit as st

from topoviz.dashboard import state
from topoviz.dashboard.components.text import show_caption, show_notice
from topoviz.dashboard.model import ModelSource, get_loader, has_any_loader, start_loader
from topoviz.errors import TopovizError
from topoviz.llm import hub

POLL_INTERVAL_SECONDS = 2.5
SIZE_TTL_SECONDS = 3600  # Streamlit would import pandas to parse a string
STORED_RESULTS_NOTE = " The example questions and the study's own results work without it."


def require_model() -> None:
    """Call `wait_for_model`, and stop the script run if the model is unavailable."""
    if not wait_for_model():
        st.stop()


def wait_for_model() -> bool:
    """Show progress until the model has loaded. If it cannot load, say why and return False."""
    source = state.get_model_source()
    if get_loader(source) is None and source.is_downloaded:
        start_loader(source)
    loader = get_loader(source)
    if loader and loader.is_loading:
        progress_bar = st.empty()
        while loader.is_loading:
            progress_bar.progress(loader.progress, loader.message)
            loader.join(0.2)
        progress_bar.empty()
    if loader and loader.is_ready:
        return True
    if loader:
        show_notice(loader.error, "warning")
    if source.is_missing_directory:
        _show_missing_directory(source)
    elif source.is_downloaded:
        st.button("Try again", on_click=start_loader, args=[source])
    else:
        _show_download_prompt(source)
    if source.study and (source.is_missing_directory or state.get_model_directory()):
        input_model_directory("page_model_directory")
    return False


def _show_missing_directory(source: ModelSource) -> None:
    if source.study and not state.get_model_directory():
        show_notice(
            f"This needs the study's local model {source.short_name}, which was moved or saved "
            f"without its path. Enter its directory.{STORED_RESULTS_NOTE}"
        )
    else:
        show_notice(f"{source.name} is not a directory on this machine.", "warning")


def _show_download_prompt(source: ModelSource) -> None:
    note = STORED_RESULTS_NOTE if source.study else ""
    try:
        size = describe_download_size(source.name, source.revision)
    except TopovizError as error:
        show_notice(f"{error}{note}", "warning")
        st.button("Try again")
        return
    show_notice(f"This needs {source.name}, which is not on this machine.{note}")
    st.button(
        f"Download the model ({size})",
        icon=":material/download:",
        on_click=start_loader,
        args=[source],
    )


@st.cache_data(max_entries=32, ttl=SIZE_TTL_SECONDS, show_spinner="Requesting the download size")
def describe_download_size(name: str, revision: str | None = None) -> str:
    byte_count = hub.get_download_size(name, revision)
    return f"{byte_count / 1e9:.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.0f} MB"


def input_model_directory(key: str) -> None:
    st.session_state[key] = state.get_model_directory()
    st.text_input(
        "Directory of the study's model",
        key=key,
        placeholder="As stored in the study",
        help="For a model that has moved. It is verified against the study when it loads.",
        on_change=lambda: state.set_model_directory(st.session_state[key]),
    )


def show_model_status(source: ModelSource) -> None:
    """Show the loader's state, and preload the server's first model if it is on disk.

    Later models load only on demand, so that viewing another study evicts no cached model.
    """
    should_preload = not has_any_loader() and st.session_state.get("absent_model") != source.name
    loader = get_loader(source)
    # Without a study, the page starts the loader after this call.
    is_loading = loader.is_loading if loader else source.study is None
    run_counter = count()

    # Once the model has loaded, the next full run stops the timer.
    @st.fragment(run_every=POLL_INTERVAL_SECONDS if should_preload or is_loading else None)
    def render_status() -> None:
        # Importing torch slows the server, so skip the first run, which renders the page.
        if should_preload and next(run_counter) and not has_any_loader():
            if source.is_downloaded:
                start_loader(source)
            else:
                st.session_state.absent_model = source.name
        loader = get_loader(source)
        if loader is None:
            show_caption(f"{source.short_name}: not loaded")
        elif loader.is_loading:
            st.progress(loader.progress, loader.message)
        else:
            show_caption(f"{source.short_name}: ready" if loader.is_ready else loader.error)

    render_status()
