"""Comparisons that run the model: prompt baselines, the other span, other datasets."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from topoviz.data import DATASETS, Question, read_questions
from topoviz.data.sources import merge_sources
from topoviz.data.splits import find_linked_groups
from topoviz.detection import INVALID_CLASS, Features, Neurons, Results, Score, fit_probe
from topoviz.detection.baselines import BASELINE_NEW_TOKENS, classify, info_gain, load_prompts
from topoviz.detection.experiments import add_length_baseline
from topoviz.detection.metrics import score_labels, score_probabilities, to_binary
from topoviz.detection.neurons import find_neurons
from topoviz.detection.reliability import add_flag_errors
from topoviz.detection.specs import Detector
from topoviz.errors import TopovizError
from topoviz.llm import SPANS
from topoviz.llm.template_messages import quote_question
from topoviz.llm.validation import validate_integer
from topoviz.progress import ProgressCallback, ignore_progress
from topoviz.steering.reasoning import split_reasoning
from topoviz.steering.requests import build_prompt_request
from topoviz.steering.responses import generate_responses
from topoviz.study.contents import compute_overlap_key
from topoviz.study.features.cache import HiddenStateCache
from topoviz.study.features.extraction import count_span_tokens, validate_prompts
from topoviz.study.features.source import HiddenStateSource, SourceFactory, iterate_state_pairs
from topoviz.study.study import Study

MAX_SPAN_QUESTIONS = 150  # of each split


def add_baselines(
    study: Study,
    sample: int = 100,
    prompts: Path | None = None,
    progress: ProgressCallback = ignore_progress,
    create_state_source: SourceFactory = HiddenStateCache,
) -> Study:
    """Add the neurons of both spans, and the prompt baselines on `sample` test questions."""
    sample = validate_integer("sample", sample, 0)
    study.require_text()
    results = study.contents.results
    if sample:
        results = {
            name: add_prompt_baselines(study, task_results, sample, prompts, progress)
            for name, task_results in results.items()
        }
    model = study.load_model(progress)
    spans = {
        span: find_span_neurons(study, span, create_state_source(model, span), progress)
        for span in SPANS
    }
    return study.with_contents(replace(study.contents, results=results, spans=spans))


def add_prompt_baselines(
    study: Study,
    results: Results,
    sample_size: int,
    prompts_path: Path | None,
    progress: ProgressCallback,
) -> Results:
    """Return one task's `results`, with the model's prompted classifications of a test sample."""
    model, task, prompts = study.load_model(progress), results.task, load_prompts(prompts_path)
    texts = [quote_question(question) for question in study.questions]
    rows = task.split.subsample(sample_size).test

    def generate_replies(messages: list[str], max_new_tokens: int) -> list[str]:
        requests = [build_prompt_request(message) for message in messages]
        stage = f"Prompting ({task.name})"
        replies = generate_responses(model, requests, "question", progress, stage, max_new_tokens)
        return [split_reasoning(reply)[1] for reply in replies]

    baseline_predictions = {
        style: classify(style, task, texts, rows, prompts, generate_replies)
        for style in BASELINE_NEW_TOKENS
    }
    if task.name == "binary":
        baseline_predictions["InfoGain"] = info_gain(
            [study.questions[row] for row in rows],
            prompts,
            generate_replies,
            lambda q: model.compute_entropy(model.encode(q.text, conversation=q.conversation)),
        )
    is_sampled, labels = np.isin(task.split.test, rows), task.labels[rows]
    is_length_correct = results.predictions[Detector.LENGTH][is_sampled] == labels
    scores = [score for score in results.scores if score.kind != "prompt"]
    predictions = dict(results.predictions)
    for name, predicted in baseline_predictions.items():
        score = score_labels(task.name, name, "prompt", predicted, labels, len(task.classes))
        is_valid = predicted != INVALID_CLASS
        length_accuracy = float(is_length_correct[is_valid].mean()) if score.valid else None
        scores.append(replace(score, length_accuracy=length_accuracy))
        predictions[name] = np.full(len(is_sampled), INVALID_CLASS, np.int16)
        predictions[name][is_sampled] = predicted
    return replace(results, scores=scores, predictions=predictions)


def find_span_neurons(
    study: Study, span: str, state_source: HiddenStateSource, progress: ProgressCallback
) -> Neurons:
    """Repeat the neuron search on a sample, with hidden states averaged over `span`."""
    task, layer = study.contents.results["binary"].task, study.settings.layer
    rows, split = task.split.subsample(MAX_SPAN_QUESTIONS).compact()
    questions, labels = [study.questions[row] for row in rows], task.labels[rows]
    lengths = np.array(count_span_tokens(study.load_model(), questions, span))
    state_source.prefetch(questions, progress)
    means = np.array([state_source.get_states(q)[layer - 1].mean(0) for q in questions])
    probe, protocol = fit_probe(means, labels, split), study.settings.protocol
    return find_neurons(probe, means, labels, lengths, split, protocol=protocol)


def evaluate_transfer(
    study: Study,
    source: str | Path,
    progress: ProgressCallback = ignore_progress,
    create_state_source: SourceFactory = HiddenStateCache,
    *,
    columns: Mapping[str, str] | None = None,
) -> list[Score]:
    """Score the study's detectors on a dataset's test split, or on every row of a file.

    Questions that the study was fitted on are excluded. A file with no labels counts as clear
    questions, so that one minus the accuracy is the false positive rate.
    """
    questions, detectors = load_unseen_questions(study, source, columns), study.contents.detectors
    if not questions:
        raise TopovizError(f"{study.name} was fitted on every question of {source}.")
    model, span = study.load_model(progress), study.settings.span
    validate_prompts(model, questions, span)
    pairs = iterate_state_pairs(create_state_source(model, span), questions, progress)
    features = Features.stack_rows(study.analyzer.iterate_features(pairs), len(questions))
    labels = np.array([int(bool(question.ill_posed)) for question in questions])
    scores = {}
    for name in detectors.names:
        probabilities = to_binary(detectors.predict_probability(name, features))
        scores[name] = score_probabilities(
            "binary", name, "transfer", probabilities, labels, features.lengths
        )
    is_wrong = (detectors.predict_probability(Detector.COMBINED, features) > 0.5) != labels
    is_flagged = detectors.find_unfamiliar(features.combined[:])
    scores[Detector.COMBINED] = add_flag_errors(scores[Detector.COMBINED], is_wrong, is_flagged)
    return [add_length_baseline(score, scores[Detector.LENGTH]) for score in scores.values()]


def load_unseen_questions(
    study: Study, source: str | Path, columns: Mapping[str, str] | None = None
) -> list[Question]:
    """Return a dataset's test questions or a file's rows, without those that `study` fitted.

    A study with another seed has other splits of its own datasets. Its test questions count too,
    and a fitted question excludes its whole linked group, of which a sample may hold only a part.
    """
    stored = list(zip(study.contents.keys, study.contents.questions, strict=True))
    fitted_keys = {key for key, question in stored if question.split != "test"}
    held_out = {(key, question.source) for key, question in stored if question.split == "test"}
    is_dataset = str(source).partition(":")[0] in DATASETS
    questions = merge_sources([source]) if is_dataset else read_questions(source, columns)
    keys = [compute_overlap_key(question.text, question.conversation) for question in questions]
    if not is_dataset:
        if len({question.ill_posed is None for question in questions}) > 1:
            raise TopovizError(
                f"{source}: only some rows have a label. Label all of them, or none."
            )
        return [q for key, q in zip(keys, questions, strict=True) if key not in fitted_keys]
    unseen_rows = sorted(
        row
        for group in find_linked_groups(questions)
        if fitted_keys.isdisjoint(keys[row] for row in group)
        for row in group
        if questions[row].split == "test" or (keys[row], questions[row].source) in held_out
    )
    return [questions[row] for row in unseen_rows]


def add_transfer(
    study: Study,
    source: str | Path,
    progress: ProgressCallback = ignore_progress,
    *,
    columns: Mapping[str, str] | None = None,
) -> Study:
    transfers = study.contents.transfers | {
        Path(source).name: evaluate_transfer(study, source, progress, columns=columns)
    }
    return study.with_contents(replace(study.contents, transfers=transfers))
