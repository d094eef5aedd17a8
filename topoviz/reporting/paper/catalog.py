"""Every figure and table of the two papers, for one study. None contains a question's text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from topoviz.detection.specs import Detector
from topoviz.figures.chart import Chart, build_provenance
from topoviz.figures.detection import atlas, neurons, scores
from topoviz.figures.persistence import curves
from topoviz.figures.steering import neurons as neuron_steering
from topoviz.figures.steering import sweep as sweep_figures
from topoviz.reporting.paper.items import Entry, SkippedItem, build_figure_item, build_table_item
from topoviz.reporting.tables import detection as detection_tables
from topoviz.reporting.tables import neurons as neuron_tables
from topoviz.reporting.tables import steering as steering_tables
from topoviz.reporting.tables.datasets import build_split_table
from topoviz.reporting.tables.paired import PAIRED_TEST_CAPTION, build_paired_table
from topoviz.reporting.tables.verdict import UNSEEN_CAPTION, UNSEEN_TITLE, build_unseen_table
from topoviz.steering import METHOD_SPECS, Sweep, get_unavailable_reason
from topoviz.steering.requests import count_steered_neurons
from topoviz.steering.specs import Method
from topoviz.study import Study

MAX_NARROW_CLASSES = 4  # of a confusion matrix in one column
INTERVAL_NOTE = "On test questions, with 95% intervals."
STEERING_TABLE_TITLES = {
    "comparisons": "Paired comparisons of steering methods",
    "topology-steering": "Steering results",
    "neuron-steering": "Neuron steering results",
    "steering-costs": "Side effects of steering",
}
STEERING_REFERENCES = {
    "steering-rates": "topology paper, Table 2",
    "topology-steering": "topology paper, Table 2",
    "neuron-steering": "neuron paper, Tables 3, 5 and 6",
    "neuron-gain": "neuron paper, Figure 5",
    "effect-share": "neuron paper, Figure 6",
    "vector-transfer": "neuron paper, Figure 10",
}


def list_topology_entries(study: Study, space: str) -> Iterator[Entry]:
    contents, provenance = study.contents, build_provenance(study, "all")
    for name, standardize in ("trajectories", False), ("trajectories-standardised", True):
        chart = curves.plot_subtype_trajectories(contents, standardize, space)
        yield build_figure_item(name, "topology paper, Figure 2", chart, provenance, is_wide=True)
    sources = {question.source for question in contents.questions}
    chart = atlas.plot_atlas(atlas.QuestionAtlas(study, redacted_sources=sources, space=space))
    yield build_figure_item("atlas", "", chart, provenance)
    text = "Splits", f"Question counts, from {', '.join(study.settings.sources)}."
    rows = build_split_table(contents)
    yield build_table_item("splits", "topology paper, Table 3", *text, rows, provenance)


def list_task_entries(study: Study, task: str) -> Iterator[Entry]:
    references = {
        "accuracy": "topology paper, Table 1",
        "scores": "topology paper, Table 1" + "; neuron paper, Table 8" * (task == "binary"),
        "confusion": f"topology paper, Figure {3 if task == 'binary' else 4}",
        "ablations": "topology paper, Table 4",
        "layer-accuracy": "topology paper, Figure 5",
    }
    if task not in study.contents.results:
        reason = "The study has no subtype task. Fit on questions with a subtype column."
        yield from (SkippedItem(f"{task}-{key}", text, reason) for key, text in references.items())
        return
    results, sources = study.contents.results[task], study.settings.sources
    provenance, by_detector = build_provenance(study, "all"), scores.index_scores(results)
    headline, classes = scores.get_headline_scores(results), results.task.classes
    charts = {
        "accuracy": scores.plot_accuracy(headline, sources),
        "confusion": scores.plot_confusion_matrix(by_detector[Detector.TOPOLOGY], classes),
        "layer-accuracy": scores.plot_layer_accuracy(results, [Detector.TOPOLOGY.value]),
    }
    for key, chart in charts.items():
        is_wide = key == "confusion" and len(classes) > MAX_NARROW_CLASSES
        chart = replace(chart, title=f"{chart.title}, {task} task")
        yield build_figure_item(f"{task}-{key}", references[key], chart, provenance, is_wide)
    ablations = [by_detector[name] for name in scores.ABLATIONS]
    tables = {
        "scores": detection_tables.build_score_table(headline, sources),
        "ablations": detection_tables.build_score_table(ablations, sources),
        "controls": detection_tables.build_control_table(headline),
    }
    for key, rows in tables.items():
        text = f"{key.capitalize()}, {task} task", INTERVAL_NOTE
        yield build_table_item(f"{task}-{key}", references.get(key, ""), *text, rows, provenance)
    text = f"Paired tests, {task} task", PAIRED_TEST_CAPTION
    rows = build_paired_table(results)
    yield build_table_item(f"{task}-paired-tests", "", *text, rows, provenance)
    if rows := build_unseen_table(results):
        yield build_table_item("unseen-sources", "", UNSEEN_TITLE, UNSEEN_CAPTION, rows, provenance)
    if all(score.kind != "prompt" for score in headline):
        reason = "The prompt baselines were not measured. Run topoviz compare."
        yield SkippedItem(f"{task}-prompt-baselines", f"rows of {references['scores']}", reason)


def list_neuron_entries(study: Study, neuron_indices: Sequence[int]) -> Iterator[Entry]:
    contents, results = study.contents, study.contents.results["binary"]
    provenance = build_provenance(study)
    build_figure = partial(build_figure_item, provenance=provenance)
    build_table = partial(build_table_item, provenance=provenance)
    chart = scores.plot_sparse_probes(results, study.settings.sources)
    yield build_figure("sparse-probes", "neuron paper, Figure 2", chart)
    yield build_figure("noise", "neuron paper, Figure 3", neurons.plot_noise_curve(contents))
    chart = scores.plot_layer_accuracy(results, [Detector.PROBE.value, Detector.NEURONS.value])
    names = "probe-layer-accuracy", "neuron paper, Figure 7"
    yield build_figure_item(*names, chart, build_provenance(study, "all"))
    chart = neurons.plot_activations(contents, neuron_indices=neuron_indices)
    is_wide = not 0 < len(neuron_indices) <= 2
    yield build_figure("activations", "neuron paper, Figure 8", chart, is_wide=is_wide)
    chart = neurons.plot_mean_gaps(contents.neurons)
    yield build_figure("mean-gaps", "neuron paper, Figure 9", chart)
    text = "Linear probes", f"{INTERVAL_NOTE} Precision, recall and F1 are macro-averaged."
    rows = neuron_tables.build_probe_table(contents)
    yield build_table("probes", "neuron paper, Table 1", *text, rows)
    text = "Top neurons by probe weight", neuron_tables.summarize_neurons(contents)[0]
    rows = neuron_tables.build_ranking_table(contents.neurons)
    yield build_table("top-neurons", "neuron paper, Table 2", *text, rows)
    rows = neuron_tables.build_neuron_table(contents)
    yield build_table("each-neuron", "", "Each neuron alone", INTERVAL_NOTE, rows)

    figure_names = "transfer", "neuron paper, Figure 4"
    table_names = "false-alarms", "neuron paper, Table 4"
    if not contents.transfers:
        reason = "The study was tested on no other dataset. Run topoviz compare --on DATASET."
        yield from (SkippedItem(*names, reason) for names in (figure_names, table_names))
        return
    chart = scores.plot_transfer([study], Detector.NEURONS.value)
    yield build_figure(*figure_names, chart, is_wide=len(contents.transfers) > 1)
    transfer_scores = scores.collect_transfer_scores(study, Detector.NEURONS)
    rows = detection_tables.build_transfer_table(transfer_scores)
    yield build_table(*table_names, "The neurons detector on other datasets", INTERVAL_NOTE, rows)


def list_steering_entries(study: Study) -> Iterator[Entry]:
    if (sweep := study.contents.sweep) is None:
        reason = get_unavailable_reason(Method.GLOBAL, study.contents.steering)
        reason = reason or "Steering was not measured. Run topoviz sweep."
        yield from (SkippedItem(*names, reason) for names in STEERING_REFERENCES.items())
        return
    trials = [outcome.trial for outcome in sweep.outcomes.values()]
    provenance = sweep_figures.build_sweep_provenance(study, trials)
    for table in steering_tables.build_result_tables(sweep, study.settings.sources):
        name, caption = table.file_stem, f"{table.caption} {sweep_figures.describe_judge(sweep)}"
        title = STEERING_TABLE_TITLES.get(name, table.title)
        yield build_table_item(
            name, STEERING_REFERENCES.get(name, ""), title, caption, table.rows, provenance
        )
    for name, chart in plot_steering_figures(study, sweep).items():
        if isinstance(chart, str):
            yield SkippedItem(name, STEERING_REFERENCES[name], chart)
        else:
            is_contrast = name != "steering-rates"
            steered = [
                t for t in trials if not is_contrast or steering_tables.is_contrast_method(t.method)
            ]
            provenance = sweep_figures.build_sweep_provenance(study, steered)
            yield build_figure_item(name, STEERING_REFERENCES[name], chart, provenance)


def plot_steering_figures(study: Study, sweep: Sweep) -> dict[str, Chart | str]:
    """Map each steering figure's name to its chart, or to the reason why there is none."""
    neuron_counts = {
        method: count_steered_neurons(method, study.steering)
        for method, outcome in sweep.outcomes.items()
        if outcome.gain_per_neuron is not None and outcome.trial.labels and method in METHOD_SPECS
    }
    has_full_effect = neuron_steering.get_abstention_rate(sweep, Method.FULL).count > 0
    return {
        "steering-rates": sweep_figures.plot_steering_rates(sweep)
        if sweep.outcomes
        else "The sweep tested no method.",
        "neuron-gain": neuron_steering.plot_neuron_gain(sweep, neuron_counts)
        if neuron_counts
        else "The sweep has none of the neuron paper's methods.",
        "effect-share": neuron_steering.plot_effect_share(sweep, list(neuron_counts))
        if has_full_effect and len(neuron_counts) > 1
        else "It needs the method full to cause abstentions, and a sparse method to compare.",
        "vector-transfer": neuron_steering.plot_vector_transfer(sweep, study.name)
        if sweep.borrowed
        else "The sweep used no other study's vector. See sweep_study(directions_from=...).",
    }
