"""`topoviz report`: the dashboard's figures for given questions, or for a whole study."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from topoviz.data import PUBLIC_DATASETS, Conversation
from topoviz.data.question import QuestionLike
from topoviz.detection.specs import Detector
from topoviz.figures.browser import build_chart_payload
from topoviz.figures.chart import Chart, build_provenance
from topoviz.figures.detection import atlas, neurons, scores, verdict
from topoviz.figures.persistence import barcodes, curves, isolation
from topoviz.figures.persistence.linked import build_linked_payload
from topoviz.figures.steering.sweep import describe_judge, plot_steering_rates
from topoviz.progress import ProgressCallback, ignore_progress
from topoviz.reporting.board import Pin
from topoviz.reporting.document import FigureItem, Item, Section, render_document
from topoviz.reporting.questions import (
    build_analysis_provenance,
    collect_answers,
    list_distinct_questions,
    list_turns,
    resolve_space,
)
from topoviz.reporting.tables import detection as detection_tables
from topoviz.reporting.tables import neurons as neuron_tables
from topoviz.reporting.tables import steering as steering_tables
from topoviz.reporting.tables import verdict as verdict_tables
from topoviz.reporting.tables.cells import Table
from topoviz.reporting.tables.paired import PAIRED_TEST_CAPTION, build_paired_table
from topoviz.steering import get_unavailable_reason
from topoviz.steering.judge import load_judge
from topoviz.steering.specs import Method
from topoviz.storage.paths import write_atomically
from topoviz.study import Analysis, Study


def write_report(
    study: Study,
    questions: QuestionLike | Iterable[QuestionLike],
    out: str | Path,
    progress: ProgressCallback = ignore_progress,
    *,
    include_questions: bool = False,
    space: str | None = None,
) -> None:
    """Write an HTML report on `questions` to `out`, or on the whole study if there are none.

    The model is loaded only for questions that are not stored examples. The file contains the text
    of `questions` only, unless `include_questions` adds the study's questions to the atlas.
    Questions from a public dataset are always redacted. `space` is that of the topology figures:
    "metric" or "paper", by default the trained metric if the study has one.
    """
    space = resolve_space(study, space)
    questions = list_distinct_questions(questions)
    sections = [Section("", [str(build_provenance(study))])]
    for index, question in enumerate(questions):
        progress("Writing the report", index, len(questions))
        analysis = study.analyze(question, progress=progress)
        items = [
            _build_conversation_table(question.conversation),
            *_build_analysis_items(study, analysis.to_space(space)),
            _build_answer_item(study, analysis),
        ]
        sections.append(Section(question.text, items))
    if not questions:
        sections += [
            Section("Topology", _build_topology_items(study, include_questions, space)),
            *(
                Section(f"Detection: {task}", _build_detection_items(study, task))
                for task in study.contents.results
            ),
            Section("Neurons", _build_neuron_items(study)),
            Section("Steering", _build_sweep_items(study)),
        ]
    elif include_questions:
        atlas_figure = _build_atlas_figure(study, include_questions, space)
        sections.append(Section("The study's questions", [atlas_figure]))
    html = render_document(f"topoviz report: {study.name}", sections)
    with write_atomically(Path(out)) as temporary_path:
        temporary_path.write_text(html, "utf-8")


def _build_figure(
    study: Study, chart: Chart, layer: str | None = None, analysis: Analysis | None = None
) -> FigureItem:
    return FigureItem(build_chart_payload(chart, build_analysis_provenance(study, layer, analysis)))


def _build_conversation_table(conversation: Conversation) -> Table:
    return [{"Before the question": role, "Text": text} for role, text in list_turns(conversation)]


def _build_analysis_items(study: Study, analysis: Analysis) -> list[Item]:
    """Build one question's verdict, persistence figures, attribution and neuron activations."""
    contents = study.contents
    build_figure = partial(_build_figure, study, analysis=analysis)
    provenance = build_analysis_provenance(study, None, analysis)
    items: list[Item] = [
        f"{analysis.verdict.label.capitalize()}: {verdict.describe_verdict(analysis.verdict)}.",
        verdict.describe_reliability(contents),
        *verdict.list_warnings(contents, analysis.verdict),
        FigureItem(build_linked_payload(analysis, provenance)),
    ]
    if len(analysis.tokens) > 1:  # a single token has an empty barcode
        items += [
            build_figure(barcodes.merge_tree_chart(analysis, study.settings.layer)),
            build_figure(curves.plot_question_trajectories(contents, analysis), "all"),
        ]
    if analysis.isolated and contents.metric_space:
        hit_rate = isolation.describe_isolation_score(contents.metric_space.isolation)
        items.append(f"{isolation.describe_isolated_word(analysis)} {hit_rate}")
    return [
        *items,
        build_figure(verdict.plot_attribution(analysis), "all"),
        verdict.describe_attribution(contents.attribution),
        build_figure(neurons.plot_activations(contents, analysis)),
        neuron_tables.summarize_neurons(contents)[0],
    ]


def _build_answer_item(study: Study, analysis: Analysis) -> Item:
    """Build the table of steered answers, or a paragraph on why steering is unavailable."""
    if not (answers := collect_answers(study, analysis)):
        return get_unavailable_reason(Method.GLOBAL, study.contents.steering)
    provenance = build_analysis_provenance(study, None, analysis)
    pin = Pin.from_answers(answers, provenance, load_judge().description)
    return replace(pin, title="Steered answers")


def _build_topology_items(study: Study, include_questions: bool, space: str) -> list[Item]:
    contents = study.contents
    items: list[Item] = [
        f"{len(contents.ids):,} questions from {', '.join(study.settings.sources)}."
    ]
    for is_standardized in False, True:
        chart = curves.plot_subtype_trajectories(contents, is_standardized, space)
        items.append(_build_figure(study, chart, "all"))
    return [*items, _build_atlas_figure(study, include_questions, space)]


def _build_atlas_figure(study: Study, include_questions: bool, space: str) -> FigureItem:
    all_sources = {question.source for question in study.contents.questions}
    question_atlas = atlas.QuestionAtlas(
        study, redacted_sources=PUBLIC_DATASETS if include_questions else all_sources, space=space
    )
    return _build_figure(study, atlas.plot_atlas(question_atlas), "all")


def _build_detection_items(study: Study, task: str) -> list[Item]:
    results, sources = study.contents.results[task], study.settings.sources
    headline_scores = scores.get_headline_scores(results)
    combined_score = scores.index_scores(results)[Detector.COMBINED]
    build_figure = partial(_build_figure, study, layer="all")
    topology_gain = verdict_tables.summarize_topology_gain(results)
    unseen_table = verdict_tables.build_unseen_table(results)
    unseen_items: list[Item] = [verdict_tables.UNSEEN_CAPTION, unseen_table] if unseen_table else []
    return [
        detection_tables.summarize_length_control(results.scores)[0],
        build_figure(scores.plot_accuracy(headline_scores, sources)),
        detection_tables.build_score_table(headline_scores, sources),
        detection_tables.build_control_table(headline_scores),
        PAIRED_TEST_CAPTION,
        build_paired_table(results),
        *([topology_gain] if topology_gain else []),
        *unseen_items,
        build_figure(scores.plot_confusion_matrix(combined_score, results.task.classes)),
        build_figure(scores.plot_ablations(results, sources)),
        f"{verdict.summarize_h1_ablation(results)}\n{verdict.describe_h1_scores(results)}",
    ]


def _build_neuron_items(study: Study) -> list[Item]:
    contents = study.contents
    return [
        neuron_tables.summarize_neurons(contents)[0],
        _build_figure(study, neurons.plot_activations(contents)),
        neuron_tables.build_neuron_table(contents),
        _build_figure(study, neurons.plot_noise_curve(contents)),
    ]


def _build_sweep_items(study: Study) -> list[Item]:
    sweep, sources = study.contents.sweep, study.settings.sources
    if sweep is None:
        hint = f'Steering has not been measured: run topoviz sweep --study "{study.name}".'
        return [get_unavailable_reason(Method.GLOBAL, study.contents.steering) or hint]
    return [
        _build_figure(study, plot_steering_rates(sweep), "tuned"),
        describe_judge(sweep),
        steering_tables.build_steering_table(sweep, sources),
        steering_tables.build_comparison_table(sweep),
        steering_tables.build_neuron_steering_table(sweep, sources),
        steering_tables.build_cost_table(sweep),
    ]
