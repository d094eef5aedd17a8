"""Resolve an `InterventionSpec` to the arrays that a model applies."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from topoviz.arrays import Array
from topoviz.data import Question, to_questions
from topoviz.errors import TopovizError
from topoviz.llm import Intervention
from topoviz.steering import (
    METHOD_SPECS,
    GenerationRequest,
    InterventionSpec,
    SteeringQuery,
    build_request,
    get_default_hyperparameters,
)
from topoviz.steering.directions import mean_difference
from topoviz.steering.intervention_spec import format_indices, parse_positions
from topoviz.steering.requests import DEFAULT_NORM_FRACTION, can_borrow_vector, resolve_spec
from topoviz.steering.vector_files import read_vector_file
from topoviz.study.study import Study

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel


def plan_method(
    study: Study, spec: InterventionSpec, question: Question | None
) -> GenerationRequest:
    """Build the request of `spec.method`, at the layer and α of `spec` or else its tuned ones."""
    method = str(spec.method)
    study.require_methods([method])
    if not METHOD_SPECS[method].intervenes:
        if spec.has_overrides:
            raise TopovizError(f"{method} changes no hidden state, so it takes no other option.")
        question = question or Question("")
        return GenerationRequest(question.text, method, conversation=question.conversation)
    artifacts = study.steering
    hyperparameters = get_default_hyperparameters(method, artifacts)
    if spec.layer is not None:
        layers = list_method_layers(study, method)
        if spec.layer not in layers:
            choices = format_indices(layers) if len(layers) < study.settings.depth else ""
            raise TopovizError(
                f"{method} cannot steer layer {spec.layer} in this study. "
                f"Choose from: {choices or f'1 to {len(layers)}' if layers else 'its default'}."
            )
        hyperparameters = replace(hyperparameters, layer=spec.layer)
    if spec.alpha is not None:
        hyperparameters = replace(hyperparameters, alpha=spec.alpha)
    return build_request(method, build_query(study, method, question), artifacts, hyperparameters)


def list_method_layers(study: Study, method: str) -> list[int]:
    """List the layers that `method` can be moved to. A trained intervention has none."""
    spec = resolve_spec(method, study.steering)
    if spec.needs_training:
        return []
    if spec.uses_neighbours or METHOD_SPECS[spec.parent or spec.name].uses_neighbours:
        return sorted(study.steering.examples.states)
    return list(range(1, study.settings.depth + 1))


def build_query(study: Study, method: str, question: Question | None) -> SteeringQuery:
    if question is not None:
        return study.analyzer.build_query(question, study.analyze(question).features)
    if METHOD_SPECS[method].gate or not can_borrow_vector(method, study.steering):
        raise TopovizError(f"{method} depends on the question, so give one.")
    return SteeringQuery("", 0, np.empty(0), np.empty(0), is_ill_posed=True, neurons_fire=True)


def build_custom_intervention(
    model: LanguageModel, spec: InterventionSpec, span: str, default_layer: int
) -> Intervention | None:
    """Build the intervention of a spec whose source is a vector, prompts or neurons."""
    layer = spec.layer or default_layer
    intervention = Intervention((layer,), np.zeros((1, model.hidden_size), np.float32))
    intervention.validate_shape(model.layer_count, model.hidden_size)
    if spec.neurons:
        return intervention.clamp_neurons(spec.neurons, spec.value or 0.0)
    if spec.positive:
        intervention = build_contrast(model, spec, span, layer)
    elif spec.vector is not None:
        intervention = load_vector(spec, layer)
        intervention.validate_shape(model.layer_count, model.hidden_size)
    else:
        return None
    return intervention if spec.alpha is None else replace(intervention, alpha=spec.alpha)


def build_contrast(
    model: LanguageModel, spec: InterventionSpec, span: str, layer: int
) -> Intervention:
    """Build mean(positive) − mean(negative), with the α that an untuned method would have."""
    questions = to_questions([*spec.positive, *spec.negative])
    prompts = [model.encode(q.text, span, conversation=q.conversation) for q in questions]
    means, norms = np.zeros((len(prompts), model.hidden_size), np.float32), []
    for row, states in model.extract_hidden_states(prompts):
        means[row] = states[layer - 1].mean(0)
        norms.extend(np.linalg.norm(states[layer - 1], axis=-1))
    vector = mean_difference(means[: len(spec.positive)], means[len(spec.positive) :])
    state_norm, vector_norm = np.median(norms), np.linalg.norm(vector)
    if vector_norm <= 1e-5 * state_norm:  # α would amplify rounding error
        raise TopovizError("The positive and negative prompts have the same mean hidden state.")
    alpha = float(f"{DEFAULT_NORM_FRACTION * state_norm / vector_norm:.2g}")
    return Intervention((layer,), vector[None], alpha)


def load_vector(spec: InterventionSpec, layer: int) -> Intervention:
    """Return `spec.vector`. `spec.layer` moves a single vector, and selects one of several."""
    source = spec.vector
    if isinstance(source, str | PathLike):
        source = read_vector_file(Path(source))
    if not isinstance(source, Intervention):
        return Intervention((layer,), to_vector(source)[None])
    if spec.layer is None:
        return source
    if len(source.layers) == 1:
        return replace(source, layers=(layer,))
    if layer not in source.layers or not source.is_plain:
        raise TopovizError(
            f"Layer {layer} cannot be selected from a vector for layers "
            f"{format_indices(source.layers)}."
        )
    return replace(source, layers=(layer,), vectors=source.vectors[[source.layers.index(layer)]])


def to_vector(values: Array | Sequence[float] | None) -> Array:
    try:
        if (vector := np.asarray(values, np.float32)).ndim == 1:
            return vector.copy()
    except TypeError, ValueError, RuntimeError:
        pass
    raise TopovizError("vector must be a file's path or a one-dimensional array of numbers.")


def apply_options(intervention: Intervention | None, spec: InterventionSpec) -> Intervention | None:
    """Apply the options of `spec` that every source shares."""
    if intervention is None:
        return None
    intervention = replace(intervention, positions=parse_positions(spec.positions))
    return intervention.project_out() if spec.project else intervention
