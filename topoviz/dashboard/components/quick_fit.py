"""What a page shows in place of a study: the model's existing studies, or a quick fit."""

from contextlib import suppress

import streamlit as st

from topoviz.dashboard import state
from topoviz.dashboard.components.job_list import show_job
from topoviz.dashboard.components.model_status import wait_for_model
from topoviz.dashboard.components.text import display_errors, show_caption, show_notice
from topoviz.dashboard.model import ModelSource, get_loader
from topoviz.dashboard.studies import list_study_settings
from topoviz.errors import TopovizError
from topoviz.jobs.job import Job, build_quick_request, list_jobs, submit_job
from topoviz.study import Study, list_studies, repository
from topoviz.study.contents import Settings
from topoviz.study.fitting.quick import estimate_quick_fit

POLL_INTERVAL_SECONDS = 1
NO_STUDY_NOTE = "No study: no verdict, and persistence is computed in the full hidden space."


def require_study(feature: str) -> Study:
    """Return the study. Without one, say that `feature` needs it and stop the script run."""
    if study := state.find_study():
        return study
    source = state.get_model_source()
    show_notice(f"{feature} needs a study, and {source.short_name} is shown without one.")
    if _find_matching_studies(source) or source.is_downloaded or wait_for_model():
        show_study_offer()
    st.stop()


def show_study_offer(note: str = "") -> None:
    """Show `note`, with the model's running quick fit, its studies or the button that fits one."""
    source = state.get_model_source()
    if job := _find_unfinished_job(source):
        if note:
            show_caption(note)
        _poll_job(job)
        return
    with st.container(horizontal=True, wrap=False, vertical_alignment="center"), display_errors():
        if studies := _find_matching_studies(source):
            _select_matching_study(source, studies)
            show_caption(f"{note} A study of this model is on this machine.".strip())
        elif source.is_downloaded:
            is_requested = st.button("Fit a quick study", type="primary")
            with st.container():  # it takes the remaining width, so that the caption wraps
                show_caption(f"{note} {_describe_cost(source.name)}".strip())
            if is_requested:
                name = repository.find_unused_name(f"{source.short_name}-quick")
                job = submit_job(
                    build_quick_request(name, source.name, source.device, source.dtype)
                )
                st.session_state.quick_job = job
                st.rerun()


def open_fitted_study() -> None:
    """Switch to the study of this session's quick fit once it is done, if its model is in view."""
    job: Job | None = st.session_state.get("quick_job")
    if job is None or job not in list_jobs() or job.status.state != "done":
        return
    del st.session_state.quick_job
    request = job.request
    with suppress(TopovizError):  # the page reports an invalid model name
        is_in_view = state.get_model_name() and state.get_model_source().name == request.model
        if is_in_view and request.name in list_studies():
            state.set_study(request.name)
            st.toast("The quick study is ready.", icon=":material/check:")


def _find_unfinished_job(source: ModelSource) -> Job | None:
    jobs = (job for job in list_jobs() if job.request.is_quick and job.request.model == source.name)
    return next((job for job in jobs if job.status.state != "done"), None)


def _poll_job(job: Job) -> None:
    st.session_state.quick_job = job  # also after a reload, which starts a new session
    initial_state = job.status.state
    if initial_state == "done":
        st.rerun()

    @st.fragment(run_every=POLL_INTERVAL_SECONDS if initial_state == "running" else None)
    def render_job() -> None:
        with display_errors(), st.container(border=True, gap="xsmall"):
            if job not in list_jobs() or job.status.state != initial_state:
                st.rerun()
            show_job(job)

    render_job()


def _find_matching_studies(source: ModelSource) -> dict[str, Settings]:
    """Match by fingerprint once the model has loaded, since a directory can move or change."""
    loader = get_loader(source)

    def is_match(settings: Settings) -> bool:
        if not (loader and loader.is_ready):
            return settings.model == source.name
        if settings.identity:
            return settings.identity == loader.identity
        return settings.model == source.name and settings.weights == loader.sampled_fingerprint

    return {name: value for name, value in list_study_settings().items() if is_match(value)}


def _select_matching_study(source: ModelSource, studies: dict[str, Settings]) -> None:
    def use_study(name: str) -> None:
        state.set_study(name, "" if studies[name].model == source.name else source.name)

    name = next(iter(studies))
    if len(studies) > 1:
        name = st.selectbox("Study to use", studies, label_visibility="collapsed", width=220)
    label = "Use this study" if len(studies) > 1 else "Use its study"
    st.button(label, "use_study", type="primary", on_click=use_study, args=[name])


@st.cache_data(max_entries=16, show_spinner=False)
def _describe_cost(model: str) -> str:
    cost = estimate_quick_fit(model)
    return f"A quick study is fitted on the starter set, in the background. {cost or ''}"
