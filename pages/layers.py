"""One question's descriptors across layers, against the study's class or subtype means."""

import streamlit as st

from topoviz.dashboard.components.controls import select_option, toggle_standardization
from topoviz.dashboard.components.provenance import show_question_chart
from topoviz.dashboard.components.questions import analyze_topology, can_analyze, input_question
from topoviz.dashboard.components.quick_fit import show_study_offer
from topoviz.dashboard.components.spaces import select_space
from topoviz.dashboard.components.text import show_caption, show_notice
from topoviz.dashboard.components.topology import to_selected_space
from topoviz.dashboard.state import find_study
from topoviz.detection import Detector
from topoviz.figures.detection.scores import index_scores
from topoviz.figures.detection.verdict import describe_accuracy
from topoviz.figures.persistence import curves
from topoviz.figures.persistence.barcodes import NO_BARS_MESSAGE, describe_norm_outliers
from topoviz.topology import DESCRIPTORS, Space

study = find_study()
question = input_question(toolbar=(toolbar := st.container(horizontal=True)))
with toolbar:
    space = select_space()

is_standardized, lines = False, []
with st.container(horizontal=True, key="controls"):
    if study:
        is_standardized = toggle_standardization()
        groups = select_option("Groups", ["By subtype", "Clear or ill-posed"], "groups")
        build_lines = (
            curves.build_subtype_lines if groups == "By subtype" else curves.build_class_lines
        )
        lines = build_lines(study.contents, is_standardized, space)
    descriptor = select_option("Descriptor", ["all", *DESCRIPTORS], "descriptor")

outlier_notice = ""
with st.container():
    if can_analyze(question):
        analysis = to_selected_space(analyze_topology(question))
        if (token_count := len(analysis.tokens)) < 2:
            show_notice(NO_BARS_MESSAGE)
        else:
            outlier_notice = describe_norm_outliers(analysis)
            if study:
                lines += curves.build_length_lines(
                    study.contents, token_count, is_standardized, space
                )
                lines.append(curves.build_question_line(study.contents, analysis, is_standardized))
            else:
                lines = [curves.build_raw_question_line(analysis)]
        if study is None:
            show_study_offer(
                "No study: these are raw values, in all dimensions of the hidden states."
            )
if not lines:
    st.stop()

selected_descriptor = None if descriptor == "all" else descriptor
contents = study.contents if study else None
chart = curves.plot_descriptor_trajectories(
    lines, is_standardized, space, contents, selected_descriptor
)
show_question_chart(question, chart, "layers")
if outlier_notice:
    show_notice(outlier_notice)
if study is None:
    show_caption("A study adds the curves of each subtype and of equally long questions.")
    st.stop()
show_caption(
    "Click a legend entry to hide it, or double-click to see it alone. Where length explains much "
    "of a descriptor, compare with the dotted line of equally long questions."
)

scores = index_scores(study.contents.results["binary"])
with st.expander(
    "How well does each descriptor tell ill-posed from clear?", key="accuracy", bind="query-params"
):
    if space == Space.METRIC:
        accuracy = describe_accuracy(scores[Detector.METRIC_TOPOLOGY])
        show_caption(f"All three, in the trained metric: test accuracy {accuracy}")
        show_caption("Each descriptor alone is measured only in the paper's space.")
    else:
        for name in DESCRIPTORS:
            show_caption(f"{name.capitalize()}: test accuracy {describe_accuracy(scores[name])}")
        accuracy = describe_accuracy(scores[Detector.TOPOLOGY])
        show_caption(f"All three, in the paper's space: {accuracy}")
