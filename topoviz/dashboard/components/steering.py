"""The controls that turn a question into generation requests."""

from dataclasses import replace

import streamlit as st

from topoviz.dashboard.components.text import show_notice
from topoviz.dashboard.studies import open_study
from topoviz.errors import reword_for_dashboard
from topoviz.llm import MAX_NEW_TOKENS
from topoviz.steering import (
    METHOD_SPECS,
    GenerationRequest,
    Hyperparameters,
    Method,
    get_default_hyperparameters,
    get_unavailable_reason,
)
from topoviz.steering.requests import equalize_norms, get_tuned_method
from topoviz.steering.specs import list_primary_methods
from topoviz.study import Analysis, Study, list_studies
from topoviz.study.study import DEFAULT_METHODS, DEFAULT_NEW_TOKENS

ALPHA_MULTIPLIERS = (0, 0.5, 1, 1.5, 2, 3)
MAX_ALPHA = 1000.0


def format_method_name(method: str) -> str:
    return "unsteered" if method == Method.NONE else method


def list_available_methods(study: Study) -> list[str]:
    artifacts = study.contents.steering
    return [method for method in METHOD_SPECS if not get_unavailable_reason(method, artifacts)]


def count_neighbours(study: Study, request: GenerationRequest) -> tuple[int, int]:
    """Return the number of examples that `request` retrieved from D+, and from D−."""
    abstains = study.steering.examples.abstains[request.neighbours]
    return int(abstains.sum()), int((~abstains).sum())


def show_unavailable_notice(study: Study) -> None:
    """Say why the study has no steering vectors, if it has none."""
    artifacts = study.contents.steering
    if reason := get_unavailable_reason(Method.GLOBAL, artifacts):
        show_notice(reason)
        label = "Fit it again with induced examples" if artifacts else "Fit it with steering"
        st.page_link("pages/studies.py", label=label, icon=":material/arrow_forward:")


def select_methods(study: Study) -> list[str]:
    """Show a toggle for each primary method and a multiselect for the others."""
    primary_methods, selected = list_primary_methods(), []
    for method in primary_methods:
        unavailable_reason = get_unavailable_reason(method, study.contents.steering)
        is_selected = st.toggle(
            format_method_name(method),
            method in DEFAULT_METHODS,
            key=format_method_name(method),
            help=reword_for_dashboard(unavailable_reason) or METHOD_SPECS[method].description,
            disabled=bool(unavailable_reason),
            bind="query-params",
            persist_state="page",
        )
        if is_selected and not unavailable_reason:
            selected.append(method)
    return selected + st.multiselect(
        "More methods",
        [method for method in list_available_methods(study) if method not in primary_methods],
        placeholder="More methods and controls",
        label_visibility="collapsed",
        key="more",
        bind="query-params",
        persist_state="page",
    )


def input_alpha(study: Study, method: str, default: float) -> float:
    """Show the input for α. Its key names the study, since the scale of α differs by study."""
    max_alpha = max(MAX_ALPHA, abs(default))
    return st.number_input(
        f"α, {method}",
        -max_alpha,
        max_alpha,
        float(default),
        step=0.1 if abs(default) < 2 else 0.5,
        format="%g",
        help="The multiplier of the steering vector that is added to the residual stream. "
        f"This study's default is {default:g}.",
        key=f"{study.name}.{method}.alpha",
        bind="query-params",
        persist_state="page",
        width=140,
    )


def input_neighbour_count(study: Study) -> int:
    default_k = get_default_hyperparameters(Method.LOCAL, study.steering).k or 1
    examples = study.steering.examples
    return st.number_input(
        "k, local",
        1,
        max(len(examples.rows), default_k),
        default_k,
        help="Nearest neighbours from each of D+, where the model abstains "
        f"({examples.abstains.sum()} examples), and D−, where it answers "
        f"({(~examples.abstains).sum()}).",
        key=f"{study.name}.k",
        bind="query-params",
        persist_state="page",
        width=140,
    )


def input_hyperparameters(study: Study, methods: list[str]) -> dict[str, Hyperparameters]:
    """Show each tuned method's inputs once, so that a control uses its parent's values."""
    tuned_methods = {method: get_tuned_method(method, study.steering) for method in methods}
    values, k = {}, None
    for tuned_method in dict.fromkeys(tuned_methods.values()):
        defaults = get_default_hyperparameters(tuned_method, study.steering)
        alpha = input_alpha(study, tuned_method, defaults.alpha)
        if defaults.k and k is None:  # all methods that retrieve neighbours share one input
            k = input_neighbour_count(study)
        values[tuned_method] = replace(defaults, alpha=alpha, k=k if defaults.k else None)
    return {method: values[tuned_method] for method, tuned_method in tuned_methods.items()}


def input_new_tokens() -> int:
    return st.number_input(
        "New tokens",
        1,
        MAX_NEW_TOKENS,
        DEFAULT_NEW_TOKENS,
        16,
        key="tokens",
        bind="query-params",
        persist_state="page",
    )


def select_vector_source(study: Study) -> Study | None:
    name = st.selectbox(
        "Steering vectors from",
        [name for name in list_studies() if name != study.name],
        None,
        placeholder="this study",
        help="Use another study's steering vectors for global and the neuron paper's methods.",
        key="lender",
        bind="query-params",
        persist_state="page",
    )
    return open_study(name) if name else None


def configure_requests(
    study: Study, analysis: Analysis, methods: list[str]
) -> tuple[list[GenerationRequest], int]:
    """Show the settings of `methods`. Return their requests and the number of new tokens."""
    hyperparameters_by_method = input_hyperparameters(
        study, [method for method in methods if METHOD_SPECS[method].intervenes]
    )
    has_equal_norms = st.toggle(
        "Equal norms",
        help="Scale every steering vector to the first one's norm, so that only directions differ.",
        key="equal",
        bind="query-params",
        persist_state="page",
    )
    with st.popover("Options"):
        new_tokens, source_study = input_new_tokens(), select_vector_source(study)
    requests = []
    for method in methods:
        hyperparameters = hyperparameters_by_method.get(method)
        alpha, k = (hyperparameters.alpha, hyperparameters.k) if hyperparameters else (None, None)
        requests += study.plan(analysis, [method], alpha=alpha, k=k, directions_from=source_study)
    return equalize_norms(requests) if has_equal_norms else requests, new_tokens


def build_alpha_requests(study: Study, analysis: Analysis, method: str) -> list[GenerationRequest]:
    """Show the method's inputs, and return a request for each of `ALPHA_MULTIPLIERS`."""
    hyperparameters = input_hyperparameters(study, [method])[method]
    alphas = dict.fromkeys(hyperparameters.alpha * multiplier for multiplier in ALPHA_MULTIPLIERS)
    return [study.plan(analysis, [method], alpha=alpha, k=hyperparameters.k)[0] for alpha in alphas]
