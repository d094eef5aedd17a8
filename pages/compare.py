"""Two questions, one question before and after steering, or two studies."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from topoviz.dashboard.components.charts import show_chart
from topoviz.dashboard.components.controls import select_layer, toggle_standardization
from topoviz.dashboard.components.model_status import require_model
from topoviz.dashboard.components.provenance import merge_questions, show_question_chart
from topoviz.dashboard.components.questions import (
    analyze_question,
    analyze_topology,
    input_question,
    input_second_question,
)
from topoviz.dashboard.components.quick_fit import NO_STUDY_NOTE, require_study, show_study_offer
from topoviz.dashboard.components.spaces import select_space
from topoviz.dashboard.components.steering import list_available_methods
from topoviz.dashboard.components.text import show_caption, show_notice
from topoviz.dashboard.components.topology import HASH_FUNCTIONS, to_selected_space
from topoviz.dashboard.question_state import get_second_draft, sync_second_draft
from topoviz.dashboard.state import find_study, get_layer, get_space
from topoviz.dashboard.studies import STUDY_HASH_FUNCTIONS, open_study
from topoviz.data import Question
from topoviz.figures.chart import build_provenance
from topoviz.figures.detection.verdict import (
    UNFAMILIAR_WARNING,
    describe_reliability,
    describe_verdict,
)
from topoviz.figures.persistence import comparison, curves
from topoviz.figures.persistence.comparison import Comparison, ComparisonSide
from topoviz.figures.persistence.isolation import describe_isolated_word, get_isolated_token
from topoviz.steering import METHOD_SPECS, GenerationRequest, Method, get_unavailable_reason
from topoviz.study import Study, list_studies
from topoviz.study.analysis import Analysis, TopologyAnalysis
from topoviz.study.fitting.examples import CLARIFIED_EXAMPLES
from topoviz.topology import Space

PAIRED_QUESTIONS = CLARIFIED_EXAMPLES | {
    clear: ill_posed for ill_posed, clear in CLARIFIED_EXAMPLES.items()
}


@st.cache_resource(max_entries=8, hash_funcs=HASH_FUNCTIONS, show_spinner=False)
def compare_analyses(first: TopologyAnalysis, second: TopologyAnalysis) -> Comparison:
    return Comparison(
        (
            ComparisonSide("first", first.tokens, first.clouds, get_isolated_token(first)),
            ComparisonSide("second", second.tokens, second.clouds, get_isolated_token(second)),
        ),
        first.space,
    )


@st.cache_resource(max_entries=8, hash_funcs=STUDY_HASH_FUNCTIONS, show_spinner="Steering")
def compare_steering(
    study: Study, question: Question, method: str, space: str
) -> tuple[GenerationRequest, Comparison]:
    analysis = analyze_question(study, question)
    [request] = study.plan(analysis, [method])
    steered_side = ComparisonSide(
        f"steered: {method}", analysis.tokens, study.compute_steered_clouds(request, space)
    )
    unsteered = analysis.to_space(space)
    unsteered_side = ComparisonSide(
        "unsteered", analysis.tokens, unsteered.clouds, get_isolated_token(unsteered)
    )
    return request, Comparison((unsteered_side, steered_side), space)


def is_translation(request: GenerationRequest, space: str) -> bool:
    """Return whether the intervention only translates the point cloud of its own layer.

    The trained metric first scales each state to unit length, so any intervention reshapes it.
    """
    intervention = request.intervention
    return space == Space.PAPER and intervention is not None and intervention.low_rank is None


def get_default_second_text(first: Question) -> str:
    """Return the first question under another conversation, and otherwise its paired example."""
    if first.conversation != get_second_draft().to_question().conversation:
        return first.text
    return PAIRED_QUESTIONS.get(first.text, "")


def select_steered_layer(study: Study, request: GenerationRequest, space: str) -> int:
    """Show a slider whose default is the shared layer, or the first one that steering reshapes."""
    layer_count, intervention = study.settings.depth, request.intervention
    if intervention is None or layer_count == 1:
        return select_layer(layer_count)
    first_reshaped = min(intervention.layers) + is_translation(request, space)
    default = min(max(get_layer(layer_count), first_reshaped), layer_count)
    key = f"{study.name}.{request.method}.layer"
    return st.slider(
        "Layer", 1, layer_count, default, key=key, bind="query-params", persist_state="page"
    )


def create_layer_row() -> DeltaGenerator:
    """Show the space switch, in a row that the layer slider completes."""
    row = st.container(horizontal=True, vertical_alignment="center", gap="medium")
    with row:
        select_space()
    return row


def show_comparison(pair: Comparison, question: Question, layer: int) -> None:
    left, right = st.columns(2)
    with left:
        show_question_chart(question, comparison.plot_cloud_pair(pair, layer), "clouds", layer)
    with right:
        show_question_chart(question, comparison.plot_barcode_pair(pair, layer), "barcodes", layer)
    for column, is_relative in zip(st.columns(2), (False, True), strict=True):
        with column:
            chart = comparison.plot_wasserstein_distances(pair, layer, is_relative)
            show_question_chart(question, chart, f"distance-{is_relative}")


sync_second_draft()  # on every tab of this page, and on no other page
questions_tab, steering_tab, studies_tab = st.tabs(
    ["Two questions", "Before and after steering", "Two studies"],
    key="compare",
    on_change="rerun",
    bind="query-params",
)

if questions_tab.open:
    with questions_tab:
        left, right = st.columns(2)
        with left:
            first = input_question("First question")
        with right:
            second = input_second_question(lambda: get_default_second_text(first))
        if not second.text:
            show_notice("Type a second question, or choose an ill-posed example in the sidebar.")
            st.stop()
        analyses = [to_selected_space(analyze_topology(question)) for question in (first, second)]
        highlighted = comparison.highlight_differences(first.text, second.text)
        for column, html, analysis in zip(st.columns(2), highlighted, analyses, strict=True):
            with column.container(gap=None):
                st.html(html)
                if isinstance(analysis, Analysis):
                    verdict = analysis.verdict
                    warning = f" {UNFAMILIAR_WARNING}" * verdict.unfamiliar
                    label = verdict.label.capitalize()
                    show_caption(f"{label}: {describe_verdict(verdict)}.{warning}")
                if get_isolated_token(analysis) is not None:
                    show_caption(describe_isolated_word(analysis))
        with create_layer_row():
            layer = select_layer(len(analyses[0].clouds))
        show_comparison(compare_analyses(*analyses), merge_questions(first, second), layer)
        if current_study := find_study():
            reliability = describe_reliability(current_study.contents)
            show_caption(f"The verdicts are the combined detector's. {reliability}")
        else:
            show_study_offer(NO_STUDY_NOTE)

if steering_tab.open:
    with steering_tab:
        study = require_study("Steering")
        left, right = st.columns([3, 1])
        with left:
            question = input_question()
        methods = [
            method for method in list_available_methods(study) if METHOD_SPECS[method].intervenes
        ]
        if not methods:
            show_notice(get_unavailable_reason(Method.GLOBAL, study.contents.steering))
            st.stop()
        method = right.selectbox(
            "Method",
            methods,
            key="edit",
            bind="query-params",
            persist_state="page",
            label_visibility="collapsed",
        )
        require_model()
        request, pair = compare_steering(study, question, method, get_space())
        if request.intervention is None:
            show_notice(f"{METHOD_SPECS[method].description} It applies no intervention here.")
        else:
            translation_note = (
                " A steering vector translates the point cloud without changing its shape, "
                "so the barcodes differ only in later layers."
            )
            show_caption(
                f"{METHOD_SPECS[method].description} With α = {request.intervention.alpha:g}, "
                "the intervention changes the residual stream from layer "
                f"{min(request.intervention.layers)}."
                + translation_note
                * is_translation(request, pair.space)
            )
        with create_layer_row():
            layer = select_steered_layer(study, request, pair.space)
        show_comparison(pair, question, layer)

if studies_tab.open:
    with studies_tab:
        study = require_study("Comparing studies")
        other_names = [name for name in list_studies() if name != study.name]
        if not other_names:
            show_notice("This is the only study. Fit or import another on the Studies page.")
            st.stop()
        with st.container(horizontal=True, vertical_alignment="bottom", key="controls"):
            name = st.selectbox(
                "Compare with",
                other_names,
                key="other",
                bind="query-params",
                persist_state="page",
                width=260,
            )
            is_standardized = toggle_standardization()
            space = select_space()
        compared_studies = study, open_study(name)
        if space not in compared_studies[1].contents.spaces:
            space = Space.PAPER
            show_notice(
                f"{name} has no trained metric, so both are in the paper's space. "
                "Fit it again to add one."
            )
        provenance, other_provenance = (
            build_provenance(compared, "all") for compared in compared_studies
        )
        chart = curves.plot_study_trajectories(
            {compared.name: compared.contents for compared in compared_studies},
            is_standardized,
            space,
        )
        show_chart(chart, "studies", provenance=provenance & other_provenance)
        for compared in compared_studies:
            settings = compared.settings
            rank = f"PCA rank {settings.rank}, " * (space == Space.PAPER)
            show_caption(
                f"{compared.name}: {settings.model}, {settings.depth} layers, "
                f"{rank}{settings.span} span, "
                f"fitted on {', '.join(settings.sources)}."
            )
