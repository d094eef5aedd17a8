"""Consistency checks on a study that was read from a file. Each raises ValueError."""

from collections.abc import Sized

import numpy as np

from topoviz.arrays import Array
from topoviz.detection import Neurons, Probe, Scaler
from topoviz.detection.protocol import FitProtocol
from topoviz.detection.specs import Detector
from topoviz.study.contents import Contents
from topoviz.topology import DESCRIPTORS


def validate_contents(contents: Contents) -> None:
    """Check that every array's shape, and every index, agrees with the settings."""
    settings, question_count = contents.settings, len(contents.questions)
    layer_count, hidden_size = settings.depth, settings.width
    check_indices("settings.layer", np.array(settings.layer - 1), layer_count)
    if settings.protocol not in FitProtocol:
        raise ValueError(f"settings.protocol {settings.protocol!r} is unknown")
    for name in "ids", "keys":
        check_length(name, getattr(contents, name), question_count)
    check_shape("lengths", contents.lengths, question_count)
    check_shape("p_ill_posed", contents.p_ill_posed, question_count)
    check_shape("descriptors", contents.descriptors, question_count, layer_count, len(DESCRIPTORS))
    check_shape("projection.mean", contents.projection.mean, layer_count, hidden_size)
    check_shape(
        "projection.axes", contents.projection.axes, layer_count, hidden_size, settings.rank
    )
    check_scaler("scaler", contents.scaler, count_topology_features(contents))
    check_results(contents)
    check_detectors(contents)
    check_metric_space(contents)
    check_examples(contents)
    check_steering(contents)
    check_neurons("neurons", contents.neurons, hidden_size)
    test_count = len(contents.results["binary"].task.split.test)
    check_length("neurons.activations", contents.neurons.activations, test_count)
    for span, neurons in contents.spans.items():
        check_neurons(f"spans.{span}", neurons, hidden_size)


def count_topology_features(contents: Contents) -> int:
    return contents.settings.depth * len(DESCRIPTORS)


def count_summary_features(contents: Contents) -> int:
    combined = contents.detectors.probes[Detector.COMBINED]
    return len(combined.weights) - count_topology_features(contents) - count_encoded(contents)


def count_encoded(contents: Contents) -> int:
    return 2 * len(encoder.bias) if (encoder := contents.detectors.encoder) else 0


def check_results(contents: Contents) -> None:
    question_count = len(contents.questions)
    for name, results in contents.results.items():
        task = results.task
        check_shape(f"results.{name}.labels", task.labels, question_count)
        for rows in task.split.train, task.split.validation, task.split.test:
            check_shape(f"results.{name}.split", rows, None)
            check_indices(f"results.{name}.split", rows, question_count)
            check_indices(f"results.{name}.labels", task.labels[rows], len(task.classes))
        for predictions in results.predictions.values():
            check_shape(f"results.{name}.predictions", predictions, len(task.split.test))
        for curve in results.layer_curves.values():
            check_shape(f"results.{name}.layer_curves", curve, contents.settings.depth)


def check_detectors(contents: Contents) -> None:
    detectors, hidden_size = contents.detectors, contents.settings.width
    check_shape("detectors.neurons", detectors.neurons, contents.neurons.k)
    check_indices("detectors.neurons", detectors.neurons, hidden_size)
    feature_counts: dict[str, int] = {
        Detector.TOPOLOGY: count_topology_features(contents),
        Detector.METRIC_TOPOLOGY: count_topology_features(contents),
        Detector.PROBE: hidden_size,
        Detector.NEURONS: len(detectors.neurons),
        Detector.LENGTH: 2,
    }
    for name, probe in detectors.probes.items():
        feature_count = feature_counts.get(name, len(probe.weights))
        class_count = max(len(probe.bias), 2) if name == Detector.COMBINED else 2
        check_probe(f"detectors.{name}", probe, feature_count, class_count)
    if encoder := detectors.encoder:
        check_shape("detectors.encoder.bias", encoder.bias, None)
        shape = count_summary_features(contents) // 2, len(encoder.bias)
        check_shape("detectors.encoder.weights", encoder.weights, *shape)
    if subtype_probe := detectors.subtype_probe:
        feature_count = len(detectors.probes[Detector.COMBINED].weights)
        check_probe(
            "detectors.subtype_probe", subtype_probe, feature_count, len(detectors.subtypes)
        )


def check_metric_space(contents: Contents) -> None:
    space, settings = contents.metric_space, contents.settings
    if (space is None) == (Detector.METRIC_TOPOLOGY in contents.detectors.probes):
        raise ValueError("metric_space and the metric-topology detector must both be present")
    if space:
        check_shape("metric_space.axes", space.metric.axes, settings.depth, settings.width, None)
        check_shape("metric_space.descriptors", space.descriptors, *contents.descriptors.shape)
        check_scaler("metric_space.scaler", space.scaler, count_topology_features(contents))


def check_examples(contents: Contents) -> None:
    settings = contents.settings
    for example in contents.examples:
        features = example.features
        token_count, word_count = len(example.tokens), len(example.question.split())
        check_shape("examples.clouds", example.clouds, settings.depth, token_count, settings.rank)
        check_shape("examples.attribution", example.attribution, word_count)
        check_shape("examples.lengths", features.lengths, 1)
        check_shape(
            "examples.descriptors", features.descriptors, 1, *contents.descriptors.shape[1:]
        )
        check_shape("examples.pooled", features.pooled, 1, settings.width)
        check_shape("examples.summary", features.summary, 1, count_summary_features(contents))
        check_shape("examples.shape", features.shape, 1, count_topology_features(contents))
        check_shape("examples.encoded", features.encoded, 1, count_encoded(contents))
        if example.metric_clouds is not None:
            shape = settings.depth, token_count, None
            check_shape("examples.metric_clouds", example.metric_clouds, *shape)
            shape = features.descriptors.shape
            check_shape("examples.metric_descriptors", features.metric_descriptors, *shape)
        if isolated := example.isolated:
            check_indices("examples.isolated.token", np.array(isolated.token_index), token_count)
            check_indices("examples.isolated.word", np.array(isolated.word_index), word_count)


def check_steering(contents: Contents) -> None:
    layer_count, hidden_size = contents.settings.depth, contents.settings.width
    if sweep := contents.sweep:
        check_shape("sweep.rows", sweep.rows, None)
        check_indices("sweep.rows", sweep.rows, len(contents.questions))
    if (steering := contents.steering) is None:
        return
    examples = steering.examples
    example_count = len(examples.responses)
    for name in "rows", "abstains", "lengths":
        check_shape(f"steering.examples.{name}", getattr(examples, name), example_count)
    check_indices("steering.examples.rows", examples.rows, len(contents.questions))
    check_shape(
        "steering.examples.topology",
        examples.topology,
        example_count,
        count_topology_features(contents),
    )
    for states in examples.states.values():
        check_shape("steering.examples.states", states.values, example_count, hidden_size)
    check_shape("steering.norms", steering.norms, layer_count)
    check_shape("steering.ranking", steering.ranking, len(contents.neurons.ranking))
    check_indices("steering.ranking", steering.ranking, hidden_size)
    if not examples.shortage_message:
        check_shape("steering.overall", steering.overall, layer_count, hidden_size)
        check_shape("steering.contrast", steering.contrast, hidden_size)
    for method, choice in steering.choices.items():
        check_indices(f"steering.choices.{method}.layer", np.array(choice.layer - 1), layer_count)
    if learned := steering.learned:
        check_indices("steering.learned.layers", np.array(learned.layers) - 1, layer_count)
        subtype_count = len(learned.gate.bias) if learned.gate else 0
        shape = len(learned.layers), hidden_size
        check_shape("steering.learned.vectors", learned.vectors, 1 + subtype_count, *shape)
        check_shape("steering.learned.down", learned.down, *shape, None)
        check_shape("steering.learned.up", learned.up, *learned.down.swapaxes(1, 2).shape)
        if learned.gate:
            feature_count = count_summary_features(contents)
            check_probe("steering.learned.gate", learned.gate, feature_count, subtype_count)


def check_neurons(name: str, neurons: Neurons, hidden_size: int) -> None:
    check_shape(f"{name}.ranking", neurons.ranking, None)
    check_indices(f"{name}.ranking", neurons.ranking, hidden_size)
    check_shape(f"{name}.noise_ks", neurons.noise_ks, None)
    check_shape(f"{name}.noise_accuracy", neurons.noise_accuracy, len(neurons.noise_ks))
    stored_count = neurons.k + 1
    if neurons.activation_scaler:
        stored_count = len(neurons.weights)
        check_scaler(f"{name}.activation_scaler", neurons.activation_scaler, stored_count)
    check_shape(f"{name}.activations", neurons.activations, None, stored_count)
    for field in "weights", "mean_gap", "length_correlation", "aurocs", "aurocs_equal_length":
        check_shape(f"{name}.{field}", getattr(neurons, field), len(neurons.weights))


def check_probe(name: str, probe: Probe, feature_count: int, class_count: int) -> None:
    check_scaler(f"{name}.scaler", probe.scaler, feature_count)
    check_shape(f"{name}.weights", probe.weights, feature_count, class_count)
    check_shape(f"{name}.bias", probe.bias, class_count)


def check_scaler(name: str, scaler: Scaler, feature_count: int) -> None:
    check_shape(f"{name}.mean", scaler.mean, feature_count)
    check_shape(f"{name}.deviation", scaler.deviation, feature_count)


def check_shape(name: str, array: Array, *expected: int | None) -> None:
    """Check the shape of `array`. An axis that is None in `expected` may have any size."""
    sizes = zip(array.shape, expected, strict=False)
    if array.ndim != len(expected) or any(size not in (None, actual) for actual, size in sizes):
        raise ValueError(f"{name} has shape {array.shape}, expected {expected}")


def check_length(name: str, values: Sized, expected: int) -> None:
    if len(values) != expected:
        raise ValueError(f"{name} has length {len(values)}, expected {expected}")


def check_indices(name: str, indices: Array, size: int) -> None:
    if indices.dtype.kind not in "iu" or ((indices < 0) | (indices >= size)).any():
        raise ValueError(f"{name} is not a valid index into {size} items")
