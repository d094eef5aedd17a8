"""Every detector's test results, controls, ablations and misclassified questions."""

import streamlit as st

from topoviz.dashboard.components.charts import show_chart
from topoviz.dashboard.components.controls import select_option
from topoviz.dashboard.components.overview import (
    describe_evaluation,
    get_question_atlas,
    select_other_studies,
    show_finding,
)
from topoviz.dashboard.components.quick_fit import require_study
from topoviz.dashboard.components.tables import show_questions, show_table
from topoviz.dashboard.components.text import show_caption, show_notice
from topoviz.detection import DETECTOR_SPECS, Detector
from topoviz.detection.suffixes import TEST_SUFFIXES
from topoviz.figures.detection import scores
from topoviz.reporting.tables.detection import (
    build_control_table,
    build_score_table,
    build_transfer_table,
    summarize_attribution,
    summarize_length_control,
)
from topoviz.reporting.tables.paired import PAIRED_TEST_CAPTION, build_paired_table
from topoviz.reporting.tables.verdict import (
    UNSEEN_CAPTION,
    UNSEEN_TITLE,
    build_unseen_table,
    summarize_topology_gain,
)

ALL_SOURCES = "all sources"
COMBINED_COLUMNS = ("p(ill-posed)", "outcome")  # stored for the combined binary detector only

study = require_study("Detection")
contents, sources = study.contents, study.settings.sources
detectors = contents.detectors.names

with st.container(horizontal=True, vertical_alignment="center"):
    st.title("Detection", anchor=False, width="content")
    results = contents.results[select_option("Task", list(contents.results), "task")]
    if "subtype" not in contents.results:
        show_caption("For the subtype task, fit on clamber or on a file with a “subtype” column.")
scores_by_detector, classes = scores.index_scores(results), results.task.classes
if study.settings.protocol_note:
    show_notice(study.settings.protocol_note, "warning")

scores_tab, paired_tab, errors_tab, controls_tab, ablations_tab, transfer_tab = st.tabs(
    ["Scores", "Paired tests", "Errors", "Controls", "Ablations", "Other datasets"],
    key="detection",
    on_change="rerun",
    bind="query-params",
)


def select_source() -> str | None:
    """Return the dataset to restrict the test questions to, if the study has several."""
    if not (names := list(scores_by_detector[Detector.LENGTH].by_source)):
        return None
    name = st.selectbox(
        "Test questions from",
        [ALL_SOURCES, *names],
        key="source",
        persist_state="page",
        bind="query-params",
        label_visibility="collapsed",
        width=220,
    )
    return None if name == ALL_SOURCES else name


if scores_tab.open:
    with scores_tab:
        with st.container(horizontal=True, vertical_alignment="center"):
            source = select_source()
            headline_scores = scores.get_headline_scores(results, source)
            show_finding(*summarize_length_control(headline_scores))
        title = f"Test accuracy, {results.task.name}" + f", on {source}" * bool(source)
        show_chart(scores.plot_accuracy(headline_scores, sources, title), "accuracy")
        show_table(study, "Scores", build_score_table(headline_scores, sources), "scores")
        if all(score.kind != "prompt" for score in results.scores):
            show_notice(f"For the prompt baselines, use {describe_evaluation('Add baselines')}.")
        show_caption("\n".join(f"{name}: {DETECTOR_SPECS[name].description}" for name in detectors))

if paired_tab.open:
    with paired_tab:
        title = f"Paired tests, {results.task.name} task"
        show_table(study, title, build_paired_table(results), "paired-tests", PAIRED_TEST_CAPTION)

if errors_tab.open:
    with errors_tab:
        with st.container(horizontal=True, vertical_alignment="center", key="controls"):
            name = st.selectbox(
                "Detector",
                [name for name in results.predictions if scores_by_detector[name].valid],
                key="detector",
                persist_state="page",
                bind="query-params",
                label_visibility="collapsed",
                width=220,
            )
            show_caption("Click a cell to list its questions.")
        chart = scores.plot_confusion_matrix(scores_by_detector[name], classes)
        clicked_cells = show_chart(
            chart, f"confusion-{study.name}-{results.task.name}", is_selectable=True
        )
        true_class, predicted_class = scores.get_selected_cell(
            scores_by_detector[name], clicked_cells
        )
        rows = scores.find_cell_rows(results, name, true_class, predicted_class)
        table = get_question_atlas(study).get_rows(rows)
        true_name, predicted_name = classes[true_class], classes[predicted_class]
        title = f"True “{true_name}”, predicted “{predicted_name}” by {name}: {len(table):,}"
        has_verdict = name in detectors and results.task.name == "binary"
        if not has_verdict:
            caption = (
                f"Explore has no verdict of {name} for the {results.task.name} task, "
                "so it shows the combined detector's."
            )
        else:
            caption = f"Each question opens in Explore with the verdict of {name}."
        if not (has_verdict and name == Detector.COMBINED):
            table = [
                {column: cell for column, cell in row.items() if column not in COMBINED_COLUMNS}
                for row in table
            ]
        show_questions(study, title, table, rows, "confused", caption, name if has_verdict else "")

if controls_tab.open:
    with controls_tab:
        source = select_source()
        headline_scores = scores.get_headline_scores(results, source)
        show_chart(scores.plot_equal_length_auroc(headline_scores, source), "equal-length")
        caption = (
            "tf-idf sees only words, with no model. "
            "Shuffled labels should score no higher than the majority class. "
            f"Suffixes such as “{TEST_SUFFIXES[0]}” are tried for the binary task over all sources."
        )
        show_table(study, "Controls", build_control_table(headline_scores), "checks", caption)
        show_caption(summarize_attribution(contents.attribution))

if ablations_tab.open:
    if topology_gain := summarize_topology_gain(results):
        with ablations_tab:
            show_notice(topology_gain)
    left, right = ablations_tab.columns(2, gap="medium")
    with left:
        show_chart(scores.plot_ablations(results, sources), "descriptors", layer="all")
    with right:
        show_chart(
            scores.plot_layer_accuracy(results, [Detector.TOPOLOGY.value]),
            "single-layers",
            layer="all",
        )
    with ablations_tab:
        ablation_table = build_score_table(
            [scores_by_detector[name] for name in scores.ABLATIONS], sources
        )
        show_table(study, "Ablations", ablation_table, "ablations")

if transfer_tab.open:
    with transfer_tab:
        if unseen_table := build_unseen_table(contents.results["binary"]):
            show_table(study, UNSEEN_TITLE, unseen_table, "unseen-sources", UNSEEN_CAPTION)
        with st.container(horizontal=True, key="controls"):
            name = st.selectbox(
                "Detector",
                detectors,
                key="carried",
                bind="query-params",
                persist_state="page",
                width=220,
            )
            other_studies = select_other_studies(study)
        show_chart(scores.plot_transfer([study, *other_studies], name), "transfer")
        transfer_table = build_transfer_table(scores.collect_transfer_scores(study, name))
        show_table(study, f"{study.name}'s {name} detector", transfer_table, "false-alarms")
        show_caption(f"To add a column, use {describe_evaluation('Test on this dataset')}.")
