"""One question's cached layouts and H1 diagrams, and its linked views."""

from concurrent.futures import Future, wait
from dataclasses import replace

import plotly.graph_objects as go
import streamlit as st

from topoviz.arrays import Array
from topoviz.dashboard import state
from topoviz.dashboard.components.board import pin_chart
from topoviz.dashboard.components.charts import mount_figure
from topoviz.dashboard.components.provenance import build_question_provenance
from topoviz.dashboard.components.text import show_notice
from topoviz.dashboard.studies import HashFunctions
from topoviz.data import Question
from topoviz.errors import TopovizError
from topoviz.figures.chart import Chart
from topoviz.figures.persistence.linked import build_linked_scene, build_scene_payload
from topoviz.storage.hashing import compute_digest
from topoviz.study.analysis import Analysis, TopologyAnalysis
from topoviz.topology import Layout, compute_h1_diagrams, compute_pca_layout, umap_worker
from topoviz.topology.layout import UMAP_MIN_TOKENS

MAX_H1_TOKENS = 256  # the cost is cubic in the token count
UMAP_TIMEOUT_SECONDS = 0.8  # compiled UMAP is faster, and rendering PCA first would delay it


def _hash_analysis(analysis: TopologyAnalysis) -> str:
    parts: list[object] = [analysis.question, analysis.tokens, analysis.clouds, analysis.space]
    if isinstance(analysis, Analysis):  # two studies can share the clouds of the paper's space
        parts += [analysis.metric_clouds, analysis.verdict.label]
    return compute_digest(*parts)


HASH_FUNCTIONS: HashFunctions = {
    Analysis: _hash_analysis,  # Streamlit matches the exact type
    TopologyAnalysis: _hash_analysis,
    Layout: lambda layout: compute_digest(layout.points),
}


@st.cache_resource(max_entries=8, hash_funcs=HASH_FUNCTIONS, show_spinner=False)
def _convert_space(analysis: TopologyAnalysis, space: str) -> TopologyAnalysis:
    return analysis.to_space(space)


def to_selected_space(analysis: TopologyAnalysis) -> TopologyAnalysis:
    """Return `analysis` in the selected space. Its barcode is cached across reruns."""
    space = state.get_space()
    return analysis if space == analysis.space else _convert_space(analysis, space)


@st.cache_resource(max_entries=16, hash_funcs=HASH_FUNCTIONS, show_spinner=False)
def get_pca_layout(analysis: TopologyAnalysis, dimensions: int = 2) -> Layout:
    return compute_pca_layout(analysis.clouds, dimensions)


@st.cache_resource(max_entries=16, hash_funcs=HASH_FUNCTIONS, show_spinner="Computing H1 features")
def get_h1_diagrams(analysis: TopologyAnalysis) -> list[Array]:
    if len(analysis.tokens) > MAX_H1_TOKENS:
        raise TopovizError(
            f"H1 features are computed for up to {MAX_H1_TOKENS} tokens; "
            f"this question has {len(analysis.tokens):,}."
        )
    return compute_h1_diagrams(analysis.clouds)


@st.cache_resource(max_entries=16, hash_funcs=HASH_FUNCTIONS, show_spinner=False)
def _get_umap_future(analysis: TopologyAnalysis, dimensions: int, seed: int) -> Future[Layout]:
    return umap_worker.submit_umap(analysis.clouds, dimensions, seed)


def poll_umap_layout(analysis: TopologyAnalysis, dimensions: int) -> Layout | None:
    """Return the layout if it is ready. Otherwise show why not, and rerun the page once it is."""
    if len(analysis.tokens) < UMAP_MIN_TOKENS:
        show_notice(f"UMAP needs at least {UMAP_MIN_TOKENS} tokens, so this is PCA.")
        return None
    study = state.find_study()
    arguments = analysis, dimensions, study.settings.seed if study else 0
    future = _get_umap_future(*arguments)
    if wait([future], timeout=UMAP_TIMEOUT_SECONDS).not_done:

        @st.fragment(run_every=0.3)
        def poll_future() -> None:
            if future.done():
                st.rerun()
            show_notice(
                "This is PCA until UMAP is ready. Its first run compiles, for up to a minute."
            )

        poll_future()
        return None
    if error := future.exception():
        _get_umap_future.clear(*arguments)
        show_notice(f"UMAP failed, so this is PCA. {error}", "warning")
        return None
    return future.result()


@st.cache_resource(max_entries=4, hash_funcs=HASH_FUNCTIONS, show_spinner=False)
def _get_scene(analysis: TopologyAnalysis, layout: Layout, projection: str) -> dict[str, object]:
    return build_linked_scene(analysis, layout, projection)


def show_linked_views(
    analysis: TopologyAnalysis, projection: str = "PCA", dimensions: int = 2
) -> None:
    # Always create the container: a change of the views' index on the page would remount them.
    with st.container():
        umap_layout = poll_umap_layout(analysis, dimensions) if projection == "UMAP" else None
    layout = umap_layout or get_pca_layout(analysis, dimensions)
    scene = _get_scene(analysis, layout, "UMAP" if umap_layout else "PCA")
    question = Question(analysis.question, conversation=analysis.conversation)
    provenance = build_question_provenance(question, state.get_layer(len(analysis.clouds)))
    provenance = provenance.with_space(analysis.space)
    payload = build_scene_payload(scene, provenance, state.is_presenting(), state.get_selection())
    events = mount_figure(
        payload, "linked", provenance, analysis=analysis, on_view_change=_store_selection
    )
    if pinned := events.get("pin"):
        figure = go.Figure(pinned["figure"], skip_invalid=True)
        chart = Chart(pinned["title"], pinned["caption"], figure, pinned["rows"])
        pin_chart(chart, replace(provenance, layer=pinned["layer"]))


def _store_selection() -> None:
    if selection := st.session_state.linked.get("view"):
        state.set_selection(selection)
