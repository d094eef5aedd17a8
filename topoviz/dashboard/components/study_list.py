"""List, export, delete and import the studies on this machine."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import streamlit as st

from topoviz.dashboard.components.text import display_errors, show_caption, show_notice, show_text
from topoviz.dashboard.components.uploads import (
    discard_upload,
    get_safe_file_name,
    upload_file,
    write_temporary_file,
)
from topoviz.dashboard.state import get_study_name, set_study
from topoviz.errors import TopovizError
from topoviz.figures.detection.verdict import describe_reliability
from topoviz.jobs.job import list_jobs
from topoviz.study import Study, list_studies, load_study, repository


class StudySummary(NamedTuple):
    description: str = ""
    next_step: str = ""
    error: str = ""  # why the file does not open


def show_study_list() -> None:
    studies = list_studies()
    if not studies:
        show_caption("There is no study yet. Fit or import one.")
    for name, path in studies.items():
        with st.container(border=True, gap="xsmall"):
            _show_study(name, path)


def _show_study(name: str, path: Path) -> None:
    stat, is_bundled = path.stat(), path.parent == repository.BUNDLED_DIRECTORY
    summary = _summarize_study(path, stat.st_mtime_ns)
    with st.container(horizontal=True, vertical_alignment="center"):
        origin = "bundled" if is_bundled else "yours"
        usage = ", in use" if name == get_study_name() else ""
        show_text(f"{name} ({origin}{usage}, {stat.st_size / 1e6:.1f} MB)")
        if not summary.error:
            st.button("Use", f"use-{name}", on_click=set_study, args=[name])
            _show_export_menu(name)
        if not is_bundled:
            _show_delete_menu(name)
    if summary.error:
        show_notice(summary.error, "error")
    for text in filter(None, (summary.description, summary.next_step)):
        show_caption(text)


@st.cache_resource(max_entries=256, show_spinner=False)
def _summarize_study(path: Path, modified_ns: int) -> StudySummary:
    try:
        study = load_study(path)
    except (TopovizError, OSError) as error:
        return StudySummary(error=str(error))
    settings = study.settings
    description = (
        f"{settings.model} on {len(study.contents.ids):,} questions from "
        f"{', '.join(settings.sources)}; span {settings.span}, layer {settings.layer}, "
        f"{settings.protocol} protocol.\n"
        f"{describe_reliability(study.contents)}"
    )
    return StudySummary(description, _describe_next_step(study))


def _describe_next_step(study: Study) -> str:
    """Return how to complete the study's steering, or "" if it is complete."""
    artifacts = study.contents.steering
    if artifacts is None:
        return "No steering: fit it again with “Fit steering too”."
    if shortage := artifacts.examples.shortage_message:
        return shortage
    if study.contents.sweep is None:
        return "Steering is untuned: use this study, then “Tune steering” under Evaluate."
    return ""


def _show_export_menu(name: str) -> None:
    with st.popover("Export", key=f"export-{name}"):
        for label, has_text in ("With the questions' text", True), ("Without the text", False):
            st.download_button(
                label,
                partial(_export_study, name, has_text),
                f"{name}{repository.STUDY_SUFFIX}",
                key=f"export-{has_text}-{name}",
                on_click="ignore",
                width="stretch",
            )
        show_caption(
            "Without the text, a file still holds each question's hash, subtype and numbers."
        )


def _export_study(name: str, has_text: bool) -> bytes:
    return repository.encode_study(load_study(name).contents, has_text)


def _show_delete_menu(name: str) -> None:
    with st.popover("Delete", key=f"ask-{name}"), display_errors():
        show_text(f"Deleting {name} cannot be undone.")
        if st.button("Delete it", f"delete-{name}", type="primary"):
            was_selected = name == get_study_name()
            repository.delete_study(name)
            for job in list_jobs():
                if job.request.name == name and job.status.state == "done":
                    job.remove()
            if was_selected and (fallback_name := get_study_name()):
                set_study(fallback_name)
            st.rerun()


def input_study_name(stem: str, key: str) -> tuple[str, bool]:
    """Return a name for a new study, and whether it may overwrite an existing one."""
    default = repository.find_unused_name(stem)
    name = st.text_input(
        "Name of the study", default, key=f"{key}-{default}", width=360, persist_state="session"
    ).strip()
    repository.get_user_study_path(name)  # raises for an invalid name
    if name not in list_studies():
        return name, False
    return name, st.checkbox("Replace the study of that name", key=f"{key}-over-{name}")


def show_import_form() -> None:
    # The count is part of the key, so that an import resets the uploader.
    import_count = st.session_state.setdefault("import_count", 0)
    file = upload_file("Import a study (.topoviz)", f"import-file-{import_count}")
    if file is None:
        return
    name, should_overwrite = input_study_name(Path(get_safe_file_name(file)).stem, "import")
    if st.button("Import", type="primary"):
        with write_temporary_file(file) as path:
            repository.import_study(path, name, should_overwrite)
        discard_upload(f"import-file-{import_count}")
        st.session_state.import_count += 1
        st.toast("Imported.")
        st.rerun()
