"""The progress and outcome of background fit jobs."""

from dataclasses import replace

import streamlit as st

from topoviz.dashboard.components.text import display_errors, show_caption, show_notice, show_text
from topoviz.dashboard.navigation import run_script
from topoviz.dashboard.state import set_study
from topoviz.errors import reword_for_dashboard
from topoviz.jobs.job import Job, list_jobs, list_running_jobs
from topoviz.study import list_studies


def show_job_list() -> None:
    """Poll while any job runs. When one ends, rerun the whole page so that it lists the study."""
    running_jobs = list_running_jobs()

    @st.fragment(run_every=1 if running_jobs else None)
    def render_jobs() -> None:
        with display_errors():
            if list_running_jobs() != running_jobs:
                st.rerun()
            for job in list_jobs():
                if job.status.state == "done" and job.request.name not in list_studies():
                    continue  # the study was deleted outside the dashboard
                with st.container(border=True):
                    show_job(job)

    render_jobs()
    if st.session_state.pop("should_scroll_to_jobs", False):
        run_script("document.querySelector('[data-testid=stMain]').scrollTo(0, 0);")


def show_job(job: Job) -> None:
    request, status = job.request, job.status

    def show_button(label: str) -> bool:
        return st.button(label, key=f"{label}-{request.name}")

    if status.state == "running":
        message = f"Fitting {request.name}. {status.message}"
        if status.total > 1:
            message += f": {status.done:,} of {status.total:,}"
        if status.seconds_left and status.seconds_left >= 60:
            message += f", about {status.seconds_left / 60:.0f} min left in this step"
        with st.container(horizontal=True, vertical_alignment="center"):
            show_text(message)
            if show_button("Cancel"):
                job.cancel()
                st.rerun()
        st.progress(min(status.done / max(status.total, 1), 1.0))
        show_caption("The fit continues if you reload, change page or close this tab.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        if status.state == "done":
            show_text(f"{request.name} is ready. {reword_for_dashboard(status.message)}")
            if show_button("Open"):
                set_study(request.name)
                st.switch_page("pages/explore.py")
            if status.too_few_examples and show_button("Refit with induced examples"):
                job.start(replace(request, induce=True, overwrite=True))
                st.rerun()
        else:
            message = f"{request.name}: {status.message}"
            show_notice(message, "info" if status.state == "cancelled" else "error")
            if show_button("Resume"):
                job.start(request)
                st.rerun()
        if show_button("Dismiss"):
            job.remove()
            st.rerun()
