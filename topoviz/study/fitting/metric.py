"""The metric stage: train each layer's map, and describe the study's questions under it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from topoviz.detection import Features, Scaler
from topoviz.detection.tasks import build_binary_task, build_subtype_task
from topoviz.detection.words import find_marked_tokens, score_top_words
from topoviz.study.analyzer import Analyzer
from topoviz.study.contents import MetricSpace
from topoviz.study.fitting.context import FitContext
from topoviz.topology import Metric


class Metrics(NamedTuple):
    binary: Metric  # the one that a study stores
    shuffled: Metric  # its control, trained on shuffled labels
    subtype: Metric  # for the subtype task's scores; `binary` if there is no such task


def fit_metrics(context: FitContext) -> Metrics:
    from topoviz.detection.metric_losses import LabelLoss, MetricLoss, SubtypeLoss
    from topoviz.detection.metric_training import MetricExample, train_metrics

    task, layer_count = build_binary_task(context.questions), context.model.layer_count
    rows, examples = task.split.train, []
    for row in rows:
        question = context.questions[row]
        prompt = context.model.template.encode(question.text, context.span, question.conversation)
        marked = find_marked_tokens(prompt, question.marked if question.ill_posed else "")
        examples.append(MetricExample(partial(context.state_source.get_states, question), marked))
    losses: list[MetricLoss] = [
        LabelLoss(task.labels[rows], layer_count, uses_marks=True),
        # Only ill-posed questions have marks, which would give the true labels away.
        LabelLoss(task.shuffle_labels(context.seed)[rows], layer_count, uses_marks=False),
    ]
    if subtype_task := build_subtype_task(context.questions):
        losses.append(SubtypeLoss(subtype_task.labels[rows], layer_count))
    binary, shuffled, *subtype = train_metrics(examples, losses, context.seed, context.progress)
    return Metrics(binary, shuffled, subtype[0] if subtype else binary)


def build_metric_space(
    context: FitContext, analyzer: Analyzer, metric: Metric, features: Features
) -> MetricSpace:
    cases = []
    for question in context.questions:
        if question.split == "test" and question.marked:
            states = context.state_source.get_states(question)
            if isolated := analyzer.find_isolated_word(context.model, question, states):
                cases.append((question.text, question.marked, isolated.word_index))
    training = features.metric_descriptors[build_binary_task(context.questions).split.train]
    return MetricSpace(
        metric,
        features.metric_descriptors.astype(np.float16),
        Scaler.fit(training.reshape(len(training), -1)),
        score_top_words(cases),
    )
