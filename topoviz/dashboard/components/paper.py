"""The dialog that saves a figure for a paper, and the linked views as animations."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import streamlit as st

from topoviz import reporting
from topoviz.dashboard.components.download import download_file
from topoviz.dashboard.components.text import display_errors, show_caption
from topoviz.figures.chart import Provenance
from topoviz.reporting.paper.style import FONT_SIZE_RANGE, NAMED_WIDTHS, PaperStyle
from topoviz.study.analysis import TopologyAnalysis

MIME_TYPES = {"pdf": "application/pdf", "svg": "image/svg+xml", "gif": "image/gif"}
WIDTH_OPTIONS = {f"{length} ({name})": name for name, length in NAMED_WIDTHS.items()}
MAX_STEM_LENGTH = 80


@dataclass(frozen=True)
class PaperRequest:
    figure_key: str
    chart: Mapping[str, object]  # serialised by the browser, with its view
    provenance: Provenance
    analysis: TopologyAnalysis | None = None  # of the linked views, for their animations


def request_paper_dialog(request: PaperRequest) -> None:
    st.session_state.paper_request = request


def show_paper_dialog(figure_key: str) -> None:
    """Show the dialog requested for `figure_key`. It stays open across reruns until dismissed."""
    request: PaperRequest | None = st.session_state.get("paper_request")
    if request and request.figure_key == figure_key:
        _show_dialog(request)


def _clear_request() -> None:
    st.session_state.pop("paper_request", None)


@st.dialog("Save for a paper", on_dismiss=_clear_request)
def _show_dialog(request: PaperRequest) -> None:
    title = str(request.chart["title"])
    show_caption(f"{title}, as it is on screen: a vector figure with real text and no title.")
    width_column, size_column = st.columns([3, 2])
    width = width_column.selectbox(
        "Column width",
        WIDTH_OPTIONS,
        key="paper_width",
        help="Choose one, or type a length in in, cm, mm or pt, such as 85mm.",
        accept_new_options=True,
        persist_state="session",
    )
    min_size, max_size = map(float, FONT_SIZE_RANGE)
    font_size = size_column.number_input(
        "Font size (pt)",
        min_size,
        max_size,
        float(PaperStyle.font_size),
        step=0.5,
        format="%g",
        key="paper_font_size",
        persist_state="session",
    )
    with st.container(horizontal=True):
        is_pdf_requested = st.button("Save PDF", type="primary")
        is_svg_requested = st.button("Save SVG")
    if is_pdf_requested or is_svg_requested:
        extension = "pdf" if is_pdf_requested else "svg"
        with display_errors():
            style = PaperStyle(WIDTH_OPTIONS.get(width, width), font_size)
            with st.spinner("Rendering the figure"):
                data = reporting.render_figure(request.chart, request.provenance, style, extension)
            _download(data, title, extension)
    if request.analysis:
        _show_animation_buttons(request.analysis, request.provenance)


def _show_animation_buttons(analysis: TopologyAnalysis, provenance: Provenance) -> None:
    show_caption("For slides: a looping GIF of the 2D PCA point cloud beside its barcode.")
    layer = int(provenance.layer)
    titles = {"layers": "Layer sweep", "filtration": f"Filtration, layer {layer}"}
    with st.container(horizontal=True):
        requested_kinds = [kind for kind, title in titles.items() if st.button(title)]
    for kind in requested_kinds:
        source = replace(provenance, layer="all") if kind == "layers" else provenance
        with display_errors():
            with st.spinner("Rendering the frames"):
                data = reporting.render_animation(analysis, kind, layer, source, analysis.space)
            _download(data, titles[kind], "gif")


def _download(data: bytes, title: str, extension: str) -> None:
    stem = re.sub(r"[\W_]+", "-", title.lower()).strip("-")[:MAX_STEM_LENGTH] or "figure"
    download_file(data, f"{stem}.{extension}", MIME_TYPES[extension])
