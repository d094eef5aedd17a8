"""One question under each steering method, and what the methods achieve over the study."""

import streamlit as st

from topoviz.dashboard.components.answers import show_answers
from topoviz.dashboard.components.charts import show_chart
from topoviz.dashboard.components.controls import select_option
from topoviz.dashboard.components.experiment import show_experiment
from topoviz.dashboard.components.overview import describe_evaluation, get_question_atlas
from topoviz.dashboard.components.provenance import show_question_chart
from topoviz.dashboard.components.questions import analyze_question, input_question
from topoviz.dashboard.components.quick_fit import require_study
from topoviz.dashboard.components.reply import show_reply
from topoviz.dashboard.components.steering import (
    build_alpha_requests,
    configure_requests,
    count_neighbours,
    input_neighbour_count,
    list_available_methods,
    select_methods,
    show_unavailable_notice,
)
from topoviz.dashboard.components.tables import show_questions, show_table
from topoviz.dashboard.components.text import show_caption, show_notice
from topoviz.figures.steering.sweep import (
    RATE_NAMES,
    build_neighbour_table,
    build_sweep_provenance,
    describe_judge,
    list_swept_methods,
    plot_neighbours,
    plot_steering_rates,
    plot_sweep_grid,
)
from topoviz.reporting.tables.steering import build_response_table, build_result_tables
from topoviz.steering import METHOD_SPECS, Method, Sweep
from topoviz.study.analysis import describe_neighbour_counts
from topoviz.study.study import DEFAULT_NEW_TOKENS

study = require_study("Steering")
question = input_question()
available_methods, sources = list_available_methods(study), study.settings.sources
show_unavailable_notice(study)

answers_tab, alpha_tab, neighbours_tab, experiment_tab, reply_tab, results_tab, sweep_tab = st.tabs(
    ["Answers", "Ladder of α", "Neighbours", "Experiment", "Reply", "Results", "Sweep"],
    key="steering",
    on_change="rerun",
    bind="query-params",
)


def require_sweep() -> Sweep:
    """Return the study's sweep, or stop the script run if it has none."""
    if study.contents.sweep is None:
        show_notice(f"Steering has not been measured. Use {describe_evaluation('Tune steering')}.")
        st.stop()
    return study.contents.sweep


if answers_tab.open:
    with answers_tab:
        analysis = analyze_question(study, question)
        with st.container(key="controls"):
            with st.container(horizontal=True, vertical_alignment="center"):
                methods = select_methods(study)
            with st.container(horizontal=True, vertical_alignment="bottom"):
                requests, new_tokens = configure_requests(study, analysis, methods)
        if analysis.verdict.label == "clear":
            show_caption("This question seems clear. If it is, a direct answer is right.")
        if requests:
            show_answers(study, requests, new_tokens)
        else:
            show_notice("Switch on a method to see its answer.")

ungated_methods = [
    method
    for method in available_methods
    if METHOD_SPECS[method].build and not METHOD_SPECS[method].gate
]
if alpha_tab.open and ungated_methods:
    with alpha_tab:
        analysis = analyze_question(study, question)
        with st.container(horizontal=True, vertical_alignment="bottom", key="controls"):
            method = st.selectbox(
                "Method",
                ungated_methods,
                key="ladder",
                bind="query-params",
                persist_state="page",
                width=220,
            )
            requests = build_alpha_requests(study, analysis, method)
            show_caption("From no intervention to three times this α.")
        show_answers(study, requests, DEFAULT_NEW_TOKENS)

if neighbours_tab.open and Method.LOCAL in available_methods:
    with neighbours_tab:
        analysis, question_atlas = analyze_question(study, question), get_question_atlas(study)
        with st.container(horizontal=True, vertical_alignment="bottom", key="controls"):
            methods = [name for name in available_methods if METHOD_SPECS[name].uses_neighbours]
            method = select_option("Method", methods, "by")
            [request] = study.plan(analysis, [method], k=input_neighbour_count(study))
        show_question_chart(
            question, plot_neighbours(question_atlas, analysis, request), "neighbours"
        )
        caption = (
            f"{describe_neighbour_counts(count_neighbours(study, request))}. "
            "The steering vector is the mean hidden state of D+ minus that of D−."
        )
        if study.steering.examples.induced:
            caption += " These were induced: an instruction puts each question in both sets."
        table = build_neighbour_table(question_atlas, analysis, request)
        question_rows = study.steering.examples.rows[request.neighbours]
        show_questions(study, "Retrieved examples", table, question_rows, "retrieved", caption)

if experiment_tab.open:
    with experiment_tab:
        show_experiment(study, question)

if reply_tab.open:
    with reply_tab:
        show_reply(study, question)

if results_tab.open:
    with results_tab:
        sweep = require_sweep()
        provenance = build_sweep_provenance(
            study, [outcome.trial for outcome in sweep.outcomes.values()]
        )
        show_chart(plot_steering_rates(sweep), "rates", provenance=provenance)
        for title, key, rows, caption in build_result_tables(sweep, sources):
            show_table(study, title, rows, key, caption)
        show_caption(describe_judge(sweep))
        method = st.selectbox(
            "Read the responses of",
            list(sweep.outcomes),
            key="read",
            bind="query-params",
            persist_state="page",
            width=260,
        )
        response_table = build_response_table(study, sweep, method)
        caption = f"The first {sweep.new_tokens} tokens. Responses to public datasets are not kept."
        show_questions(
            study,
            f"Test responses: {method}",
            response_table,
            sweep.rows,
            "test-responses",
            caption,
        )

if sweep_tab.open:
    with sweep_tab:
        sweep = require_sweep()
        if not (swept_methods := list_swept_methods(sweep)):
            show_notice(
                f"The last sweep tuned no method. Use {describe_evaluation('Tune steering')}."
            )
            st.stop()
        with st.container(horizontal=True, key="controls"):
            method = select_option("Method", swept_methods, "swept")
            rate_name = select_option("Rate", RATE_NAMES, "rate")
        provenance = build_sweep_provenance(
            study, [cell for cell in sweep.cells if cell.method == method]
        )
        show_chart(plot_sweep_grid(sweep, method, rate_name), "sweep", provenance=provenance)
