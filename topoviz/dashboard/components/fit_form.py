"""The form that submits a fit job."""

from collections import Counter
from pathlib import Path

import streamlit as st

from topoviz.dashboard.components.dataset_list import show_download_button
from topoviz.dashboard.components.model_status import describe_download_size
from topoviz.dashboard.components.sidebar import (
    MODEL_HELP,
    MODEL_OPTIONS,
    find_model_name,
    list_model_names,
    select_model_option,
)
from topoviz.dashboard.components.study_list import input_study_name
from topoviz.dashboard.components.text import show_caption, show_notice, show_text
from topoviz.dashboard.components.uploads import (
    Upload,
    get_safe_file_name,
    upload_table,
    write_temporary_file,
)
from topoviz.dashboard.model import ModelSource, resolve_model_name
from topoviz.dashboard.state import DEFAULT_OPTION, get_model_name
from topoviz.data import (
    CLEAR_SUBTYPE,
    DATASETS,
    FIELDS,
    SPLITS,
    Question,
    is_available,
    load_questions,
)
from topoviz.detection.protocol import PAPER_PROTOCOL_NOTE, FitProtocol
from topoviz.errors import TopovizError
from topoviz.jobs.job import FitRequest, list_running_jobs, submit_job
from topoviz.llm import DEFAULT_MODEL, SPANS
from topoviz.study.fitting.estimate import estimate_fit_cost

MAX_LISTED_SUBTYPES = 10


def show_fit_form() -> None:
    left, right = st.columns(2)
    with left:
        model = _select_model()
        with st.container(horizontal=True):
            device, dtype = (
                None if option == DEFAULT_OPTION else option
                for option in [select_model_option(name, f"fit_{name}") for name in MODEL_OPTIONS]
            )
    datasets = right.multiselect("Datasets", DATASETS, key="fit_datasets", persist_state="session")
    upload = upload_table("Your own labelled questions, alone or with datasets", "fit_file", FIELDS)
    if missing_datasets := [name for name in datasets if not is_available(name)]:
        for name in missing_datasets:
            show_download_button(name)
        return
    if not upload and not datasets:
        show_caption(
            "Choose a dataset or upload a file. It needs a column of questions and one of labels."
        )
        return
    if upload and not upload.columns["ill_posed"]:
        raise TopovizError("Choose the column of labels, or go to Score a file.")
    sources_key = repr((datasets, upload and upload.cache_key))
    questions = _load_questions_cached(sources_key, datasets, upload)
    show_text(_summarize_questions(questions))
    if len(datasets) + bool(upload) > 1:
        show_caption("A question that duplicates an earlier source's is dropped, with its pair.")

    with st.container(horizontal=True, vertical_alignment="center"):
        has_steering = st.checkbox(
            "Fit steering too",
            True,
            help="Fitting the steering vectors takes most of the time.",
            key="fit_steering",
            persist_state="session",
        )
        should_induce = st.checkbox(
            "Induce examples",
            disabled=not has_steering,
            help="If the model never or always abstains, elicit both behaviours by instruction.",
            key="fit_induce",
            persist_state="session",
        )
        with st.popover("More settings"):
            uses_paper_protocol = st.checkbox(
                "Follow the papers' protocol",
                help=PAPER_PROTOCOL_NOTE,
                key="fit_protocol",
                persist_state="session",
            )
            span = st.radio(
                "Token span",
                SPANS,
                disabled=uses_paper_protocol,
                help="Whose hidden states to use: the question's tokens, or the whole prompt's.",
                key="fit_span",
                persist_state="session",
            )
            layer = st.number_input(
                "Linear probe and steering layer",
                1,
                value=None,
                placeholder="Default",
                key="fit_layer",
                persist_state="session",
            )
            prior = st.number_input(
                "Prior probability of ill-posed",
                0.01,
                0.99,
                0.5,
                help="The fraction of ill-posed questions that you expect in use.",
                key="fit_prior",
                persist_state="session",
            )
            seed = st.number_input(
                "Seed",
                0,
                2**31 - 1,
                help="It also resamples the splits.",
                key="fit_seed",
                persist_state="session",
            )
    if not model:
        raise TopovizError("Choose a model.")
    source = ModelSource(resolve_model_name(model))
    if source.is_missing_directory:
        raise TopovizError(f"{model} is not a directory on this machine.")
    if source.is_downloaded:
        show_notice(_describe_fit_cost(sources_key, model, has_steering, questions))
    else:
        show_notice(
            f"{model} is not on this machine, so there is no estimate. "
            f"Starting the fit downloads it ({describe_download_size(source.name)})."
        )
    file_name = get_safe_file_name(upload.file) if upload else None
    name, should_overwrite = input_study_name(Path(file_name or datasets[0]).stem, "fit")
    if any(job.request.name == name for job in list_running_jobs()):
        show_notice(f"{name} is being fitted. Its progress is at the top of this page.")
    elif st.button("Start the fit", type="primary"):
        request = FitRequest(
            name,
            datasets,
            model,
            file_name,
            columns=upload.columns if upload else {},
            steering=has_steering,
            induce=has_steering and should_induce,
            protocol=str(FitProtocol.PAPER if uses_paper_protocol else FitProtocol.STANDARD),
            span=None if uses_paper_protocol else span,
            layer=layer,
            prior=prior,
            seed=seed,
            overwrite=should_overwrite,
            device=device,
            dtype=dtype,
        )
        submit_job(request, upload.file.getvalue() if upload else b"")
        st.session_state.should_scroll_to_jobs = True
        st.rerun()


def _select_model() -> str:
    models = list_model_names(find_model_name())
    return st.selectbox(
        "Model",
        models,
        models.index(get_model_name() or DEFAULT_MODEL),
        accept_new_options=True,
        help=MODEL_HELP,
        key="fit_model",
        persist_state="session",
    ).strip()


@st.cache_resource(max_entries=2, show_spinner="Checking the questions")
def _load_questions_cached(
    sources_key: str, _datasets: list[str], _upload: Upload | None
) -> list[Question]:
    if _upload is None:
        return load_questions(_datasets)
    with write_temporary_file(_upload.file) as path:
        return load_questions([path, *_datasets], _upload.columns)


def _summarize_questions(questions: list[Question]) -> str:
    split_counts = Counter(question.split for question in questions)
    ill_posed_count = sum(bool(question.ill_posed) for question in questions)
    subtype_counts = Counter(question.subtype for question in questions)
    del subtype_counts[CLEAR_SUBTYPE]
    subtypes = ", ".join(
        f"{name[:40]} {count:,}" for name, count in subtype_counts.most_common(MAX_LISTED_SUBTYPES)
    )
    if len(subtype_counts) > MAX_LISTED_SUBTYPES:
        subtypes += f" and {len(subtype_counts) - MAX_LISTED_SUBTYPES:,} more"
    return (
        f"{len(questions):,} questions: {len(questions) - ill_posed_count:,} clear and "
        f"{ill_posed_count:,} ill-posed ({subtypes}). "
        f"Split into {', '.join(f'{split_counts[split]:,} {split}' for split in SPLITS)}."
    )


@st.cache_data(max_entries=16, show_spinner=False)
def _describe_fit_cost(
    sources_key: str, model: str, has_steering: bool, _questions: list[Question]
) -> str:
    try:
        return str(estimate_fit_cost(_questions, model, has_steering))
    except (OSError, ValueError) as error:
        raise TopovizError(f"{model} has no readable config.json.") from error
