"""The detection stage: compute every question's features, and fit the detectors on them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from topoviz.detection import Features, Neurons, Results, Scaler
from topoviz.detection.experiments import ControlFeatures, add_unseen_score, fit_detection
from topoviz.detection.features import FeatureMaps, describe_clouds
from topoviz.detection.tasks import build_binary_task
from topoviz.detection.verdict import blend_probes
from topoviz.study.analyzer import Analyzer
from topoviz.study.contents import MetricSpace
from topoviz.study.features.source import iterate_state_pairs
from topoviz.study.fitting.context import FitContext
from topoviz.study.fitting.metric import Metrics, build_metric_space, fit_metrics
from topoviz.study.fitting.verdict import (
    build_token_table,
    fit_verdict_parts,
    predict_unseen_sources,
)
from topoviz.topology import Projection, compute_h1_descriptors, compute_h1_diagrams


@dataclass(frozen=True, eq=False)
class DetectionFit:
    analyzer: Analyzer
    features: Features  # one row for each question
    neurons: Neurons
    results: dict[str, Results]  # by task
    metric_space: MetricSpace


def fit_detectors(context: FitContext, projection: Projection, prior: float) -> DetectionFit:
    task = build_binary_task(context.questions)
    metrics = fit_metrics(context)
    table = build_token_table(context)
    context.progress("Training the verdict", 0, 1)
    encoder, head = table.train_network(context.seed)
    maps = FeatureMaps(projection, context.layer, metrics.binary, encoder)
    features, controls = compute_feature_table(context, maps, metrics)
    parts = fit_verdict_parts(features, task.labels, task.split, head)
    verdict, verdict_without_topology = (
        blend_probes(parts, features, task.labels, task.split.validation, prior, uses_topology)
        for uses_topology in (True, False)
    )
    detectors, neurons, results = fit_detection(
        context.questions,
        features,
        controls,
        (verdict, verdict_without_topology),
        context.seed,
        context.progress,
        context.protocol,
    )
    if (unseen := predict_unseen_sources(context, table, features, parts, prior)) is not None:
        results["binary"] = add_unseen_score(results["binary"], unseen, context.questions, features)
    scaler = Scaler.fit(features.topology[task.split.train])
    analyzer = Analyzer(context.span, maps, replace(detectors, encoder=encoder), scaler)
    metric_space = build_metric_space(context, analyzer, metrics.binary, features)
    return DetectionFit(analyzer, features, neurons, results, metric_space)


def compute_feature_table(
    context: FitContext, maps: FeatureMaps, metrics: Metrics
) -> tuple[Features, ControlFeatures]:
    """Return all questions' features, and those that only ablations and controls use."""
    control_rows: list[ControlFeatures] = []

    def iterate_features() -> Iterator[tuple[int, Features]]:
        pairs = iterate_state_pairs(context.state_source, context.questions, context.progress)
        for row, states, normalized_states in pairs:
            clouds, subtype_clouds = metrics.binary(states), metrics.subtype(states)
            control_rows.append(
                ControlFeatures(
                    h1=compute_h1_descriptors(compute_h1_diagrams(maps.projection(states))),
                    shuffled_metric=describe_clouds(metrics.shuffled(states)),
                    metric_mean=clouds.mean(1),
                    metric_max=clouds.max(1),
                    subtype_metric=describe_clouds(subtype_clouds),
                    subtype_mean=subtype_clouds.mean(1),
                    subtype_max=subtype_clouds.max(1),
                )
            )
            yield row, maps.compute_features(states, normalized_states)

    features = Features.stack_rows(iterate_features(), len(context.questions))
    columns = (np.reshape(rows, (len(rows), -1)) for rows in zip(*control_rows, strict=True))
    return features, ControlFeatures(*columns)
