"""Add the results that a fit leaves out: the steering sweep, baselines and other datasets."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from topoviz.dashboard.components.dataset_list import show_download_button
from topoviz.dashboard.components.model_status import require_model
from topoviz.dashboard.components.quick_fit import require_study
from topoviz.dashboard.components.text import display_errors, show_caption
from topoviz.dashboard.components.uploads import Upload, upload_table, write_temporary_file
from topoviz.data import CONVERSATION_FIELDS, DATASETS, is_available
from topoviz.progress import ProgressCallback
from topoviz.steering import Method, get_unavailable_reason
from topoviz.study import Study, repository, sweep_study
from topoviz.study.evaluation.comparisons import add_baselines, add_transfer


def show_evaluation_form() -> None:
    study = require_study("Evaluation")
    show_caption(
        f"Each of these runs the model, and saves its results in the study {study.name}. "
        "On a CPU it can take many minutes. Leaving this tab or changing a control cancels it."
    )
    with st.container(border=True):
        reason = get_unavailable_reason(Method.GLOBAL, study.contents.steering)
        show_caption(reason or "Tune each steering method, and measure it on test questions.")
        _show_action(study, "Tune steering", sweep_study, is_disabled=bool(reason))
    with st.container(border=True):
        show_caption("Score the prompt baselines, and find the neurons of both token spans.")
        _show_action(study, "Add baselines", add_baselines)
    with st.container(border=True):
        _show_transfer_form(study)


def _show_transfer_form(study: Study) -> None:
    show_caption("Test the detectors on other questions. A file with no labels counts as clear.")
    fields = ["question", "ill_posed", *CONVERSATION_FIELDS]
    if upload := upload_table("A file of questions", "transfer_file", fields):
        _show_action(study, "Test on this file", partial(_add_upload_transfer, upload=upload))
        return
    dataset = st.selectbox("Or a dataset", DATASETS, key="dataset", bind="query-params", width=360)
    if is_available(dataset):
        _show_action(study, "Test on this dataset", partial(add_transfer, source=dataset))
    else:
        show_download_button(dataset)


def _add_upload_transfer(study: Study, upload: Upload, progress: ProgressCallback) -> Study:
    with write_temporary_file(upload.file) as path:
        return add_transfer(study, path, progress, columns=upload.columns)


def _show_action(
    study: Study, label: str, evaluate: Callable[..., Study], is_disabled: bool = False
) -> None:
    """Show a button that saves `evaluate(study, progress=...)` over the study."""
    if not st.button(label, disabled=is_disabled):
        return
    version = repository.read_version(repository.resolve_save_path(study.name))
    require_model()
    progress_bar = st.empty()

    def update_progress(stage: str, done: int, total: int) -> None:
        progress_bar.progress(min(done / max(total, 1), 1.0), f"{stage}: {done:,} of {total:,}")

    with display_errors():
        contents = evaluate(study, progress=update_progress).contents
        repository.replace_if_unchanged(repository.encode_study(contents), version)
        progress_bar.success("The results are saved in the study.")
