"""One question: its verdict, point clouds, persistent homology and attribution."""

import streamlit as st

from topoviz.dashboard.components.controls import select_layer, select_option
from topoviz.dashboard.components.provenance import show_question_chart
from topoviz.dashboard.components.questions import analyze_topology, input_question
from topoviz.dashboard.components.quick_fit import NO_STUDY_NOTE, show_study_offer
from topoviz.dashboard.components.spaces import select_space, show_isolated_word
from topoviz.dashboard.components.text import show_caption, show_notice
from topoviz.dashboard.components.topology import (
    get_h1_diagrams,
    get_pca_layout,
    show_linked_views,
    to_selected_space,
)
from topoviz.dashboard.components.verdict import show_verdict_banner
from topoviz.dashboard.state import find_study
from topoviz.figures.detection import verdict
from topoviz.figures.persistence import barcodes, clouds
from topoviz.study import Analysis
from topoviz.topology import H1_DESCRIPTORS, umap_worker

study, detector = find_study(), st.query_params.get("detector", "")
question = input_question(toolbar=(toolbar := st.container(horizontal=True)))
with st.container():
    paper_analysis = analyze_topology(question)
    analysis = to_selected_space(paper_analysis)
    if study and isinstance(paper_analysis, Analysis):
        show_verdict_banner(study, paper_analysis.verdict, detector)
    else:
        show_study_offer(NO_STUDY_NOTE)
layer_count = len(analysis.clouds)
task_results = list(study.contents.results.values()) if study else []

cloud_tab, tree_tab, diagram_tab, grid_tab, h1_tab, attribution_tab = st.tabs(
    ["Cloud and barcode", "Merge tree", "Diagram", "All layers", "Loops", "Why this verdict"],
    key="explore",
    on_change="rerun",
    bind="query-params",
)

controls = toolbar.container(horizontal=True, width="content", key="controls")
if not attribution_tab.open:
    with controls:
        select_space()

if cloud_tab.open:
    with cloud_tab:
        with controls:
            projection = select_option("Projection", ["PCA", "UMAP"], "projection")
            dimensions = select_option("Dimensions", ["2D", "3D"], "dimensions")
        show_linked_views(analysis, projection, int(dimensions[0]))

if tree_tab.open:
    with tree_tab:
        layer = select_layer(layer_count)
        show_question_chart(question, barcodes.merge_tree_chart(analysis, layer), "tree", layer)

if diagram_tab.open:
    with diagram_tab:
        layer = select_layer(layer_count)
        left, right = st.columns(2)
        with left:
            show_question_chart(
                question, barcodes.plot_persistence_diagram(analysis, layer), "diagram", layer
            )
        with right:
            show_question_chart(
                question, barcodes.plot_betti_curve(analysis, layer), "betti", layer
            )

if grid_tab.open:
    with grid_tab:
        show_question_chart(
            question, clouds.plot_layer_grid(analysis, get_pca_layout(analysis)), "grid"
        )

if h1_tab.open:
    with h1_tab:
        if task_results:
            show_notice(" ".join(map(verdict.summarize_h1_ablation, task_results)))
        h1_diagrams, layer = get_h1_diagrams(analysis), select_layer(layer_count)
        h1_diagram, lifetimes = h1_diagrams[layer - 1], analysis.lifetimes[layer - 1]
        left, right = st.columns(2)
        with left:
            chart = barcodes.plot_h1_barcode(h1_diagram, lifetimes, layer, analysis.space)
            show_question_chart(question, chart, "loop-bars", layer)
        with right:
            show_question_chart(
                question,
                barcodes.plot_persistence_diagram(analysis, layer, h1_diagram),
                "loop-diagram",
                layer,
            )
        descriptor = select_option("Descriptor", H1_DESCRIPTORS, "h1")
        chart = barcodes.plot_h1_descriptor(h1_diagrams, descriptor, analysis.space)
        show_question_chart(question, chart, "loop-layers")
        show_caption("\n".join(map(verdict.describe_h1_scores, task_results)))

if attribution_tab.open and study is None:
    with attribution_tab:
        show_notice("The verdict and its attribution need a study.")

if attribution_tab.open and study and isinstance(paper_analysis, Analysis):
    with attribution_tab:
        show_isolated_word(study.contents, paper_analysis)
        st.html(verdict.highlight_attribution(paper_analysis))
        attribution_summary = verdict.describe_attribution(study.contents.attribution)
        show_caption(
            "For the combined detector, orange is evidence for ill-posed, blue for clear. "
            + attribution_summary
        )
        show_question_chart(question, verdict.plot_attribution(paper_analysis), "evidence")
        left, right = st.columns(2)
        with left:
            chart = verdict.plot_detector_probabilities(study.contents, paper_analysis.verdict)
            show_question_chart(question, chart, "detectors")
        with right:
            if paper_analysis.verdict.subtypes:
                chart = verdict.plot_subtype_probabilities(study.contents, paper_analysis.verdict)
                show_question_chart(question, chart, "subtypes")
            else:
                show_caption("For a likely subtype, fit a study on a file with a “subtype” column.")

umap_worker.warm_up_umap()
