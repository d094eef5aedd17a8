"""The ambiguity-encoding neurons, and whether they encode only the token count."""

import streamlit as st

from topoviz.dashboard.components.charts import show_chart
from topoviz.dashboard.components.overview import (
    defer_analysis,
    describe_evaluation,
    select_other_studies,
    show_finding,
)
from topoviz.dashboard.components.provenance import build_question_provenance
from topoviz.dashboard.components.questions import input_question
from topoviz.dashboard.components.quick_fit import require_study
from topoviz.dashboard.components.tables import show_table
from topoviz.dashboard.components.text import show_caption, show_notice
from topoviz.detection import Detector
from topoviz.figures.detection import neurons, scores
from topoviz.figures.formats import format_list
from topoviz.figures.steering.neurons import get_abstention_rate, plot_effect_share
from topoviz.figures.steering.sweep import build_sweep_provenance
from topoviz.reporting.tables.neurons import (
    build_neuron_table,
    build_overlap_table,
    build_span_table,
    has_same_neurons,
    summarize_neurons,
)
from topoviz.steering import Method

study = require_study("Finding neurons")
contents, binary_results = study.contents, study.contents.results["binary"]
question = input_question()
show_finding(*summarize_neurons(contents))
if study.settings.protocol_note:
    show_notice(study.settings.protocol_note, "warning")

activations_tab, ranking_tab, length_tab, layers_tab, steering_tab, overlap_tab = st.tabs(
    ["Activations", "Ranking", "Only length?", "By layer", "Steering effect", "Across studies"],
    key="neurons",
    on_change="rerun",
    bind="query-params",
)

if activations_tab.open:
    with activations_tab, defer_analysis(study, question) as analysis:
        neuron_indices = st.container(key="controls").multiselect(
            "Neurons",
            neurons.list_stored_neurons(contents.neurons),
            placeholder="All chosen neurons, and the next in the ranking",
            label_visibility="collapsed",
            key="neuron",
            bind="query-params",
            persist_state="page",
        )
        provenance = build_question_provenance(question, study.settings.layer) if analysis else None
        show_chart(
            neurons.plot_activations(contents, analysis, neuron_indices),
            "activations",
            provenance=provenance,
        )
        show_table(study, "Each neuron alone", build_neuron_table(contents), "each-neuron")

if ranking_tab.open:
    left, right = ranking_tab.columns(2, gap="medium")
    with left:
        show_chart(neurons.plot_probe_weights(contents.neurons), "weights")
        show_chart(neurons.plot_mean_gaps(contents.neurons), "gaps")
    with right:
        show_chart(neurons.plot_noise_curve(contents), "noise")
        show_chart(
            scores.plot_sparse_probes(binary_results, study.settings.sources), "sparse-probe"
        )

if length_tab.open:
    with length_tab:
        left, right = st.columns(2, gap="medium")
        with left:
            show_chart(neurons.plot_length_correlation(contents.neurons), "correlation")
        with right:
            if contents.spans:
                show_chart(neurons.plot_span_comparison(contents.spans), "spans")
            else:
                action = describe_evaluation("Add baselines")
                show_notice(f"To compare the question and prompt spans, use {action}.")
        searches = {f"{study.settings.span} (the study's own)": contents.neurons} | {
            f"{span} (repeated on a sample)": result for span, result in contents.spans.items()
        }
        caption = "The first row has the neurons of the Activations tab."
        if contents.spans:
            caption += (
                " The others repeat the search on a sample of the questions, with a new linear "
                "probe, so they can choose other neurons even for the same span."
            )
        show_table(study, "Each span's neurons", build_span_table(searches), "span", caption)

if layers_tab.open:
    with layers_tab:
        show_chart(
            scores.plot_layer_accuracy(
                binary_results, [Detector.PROBE.value, Detector.NEURONS.value]
            ),
            "probes",
            layer="all",
        )

if steering_tab.open:
    with steering_tab:
        sweep = contents.sweep
        trials = [
            outcome.trial
            for outcome in (sweep.outcomes.values() if sweep else [])
            if outcome.gain_per_neuron is not None and outcome.trial.labels
        ]
        if sweep and len(trials) > 1 and get_abstention_rate(sweep, Method.FULL).count:
            chart = plot_effect_share(sweep, [trial.method for trial in trials])
            show_chart(chart, "effect-share", provenance=build_sweep_provenance(study, trials))
        else:
            show_notice(
                "This compares steering a few neurons with steering all of them. It needs a sweep "
                "of the methods neurons and full, in which full causes an abstention."
            )

if overlap_tab.open:
    with overlap_tab:
        other_studies = select_other_studies(study)
        table = build_overlap_table(study, other_studies)
        caption = "A neuron that encodes ambiguity itself should be chosen on every dataset."
        show_table(study, "Neurons shared between studies", table, "shared-neurons", caption)
        if excluded_names := [
            other.name for other in other_studies if not has_same_neurons(study, other)
        ]:
            show_caption(
                f"Excluded for a different model, span or layer: {format_list(excluded_names)}."
            )
        if not other_studies:
            show_notice("Choose another study to compare with, or fit one on the Studies page.")
