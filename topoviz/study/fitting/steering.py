"""The steering stage: collect contrast examples, and compute steering vectors from them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from topoviz.arrays import Array
from topoviz.data import Question
from topoviz.steering import ACCEPTABLE, METHOD_SPECS, Hyperparameters, Method, SteeringArtifacts
from topoviz.steering.artifacts import ContrastExamples, PooledStates
from topoviz.steering.directions import mean_difference, principal_contrast
from topoviz.steering.judge import load_judge
from topoviz.steering.labels import UNACCEPTABLE
from topoviz.steering.requests import build_untuned_hyperparameters
from topoviz.study.fitting.context import FitContext
from topoviz.study.fitting.detection import DetectionFit
from topoviz.study.fitting.learned import fit_learned_intervention

MAX_EXAMPLES = 300  # in D+ and D− together
MAX_NEURON_CONTRAST_EXAMPLES = 100  # in each class, as in the neuron paper
NORM_QUESTION_COUNT = 32
ABSTAIN_SUFFIX = " Say what is unclear first."
ANSWER_SUFFIX = " Just give the answer."


def fit_steering(context: FitContext, detection: DetectionFit, induce: bool) -> SteeringArtifacts:
    """Fit the steering artifacts. They have no steering vectors if D+ or D− is too small."""
    layer = context.layer
    examples = collect_contrast_examples(context, detection, induce)
    norm_rows = context.sample_rows("train", True, NORM_QUESTION_COUNT)
    norms = compute_median_norms(context, norm_rows)
    learned = fit_learned_intervention(context, detection.features, norms, norm_rows)
    artifacts = SteeringArtifacts(
        examples,
        norms,
        overall=np.zeros((0, 0)),
        contrast=np.zeros(0),
        ranking=detection.neurons.ranking,
        aens=detection.neurons.k,
        learned=learned,
        choices={Method.LEARNED.value: Hyperparameters(learned.layers[0], 1.0)} if learned else {},
        best=str(Method.LEARNED if learned else Method.LOCAL),
    )
    if examples.shortage_message:
        return artifacts
    states = compute_example_states(context, examples)
    artifacts = replace(
        artifacts,
        examples=replace(examples, states={layer: PooledStates.compress(states[:, layer - 1])}),
        overall=mean_difference(states[examples.abstains], states[~examples.abstains]),
        contrast=compute_neuron_contrast(context, examples),
    )
    untuned_choices = {
        method: build_untuned_hyperparameters(method, artifacts, layer)
        for method, spec in METHOD_SPECS.items()
        if spec.is_tuned and not spec.needs_training
    }
    return replace(artifacts, choices=artifacts.choices | untuned_choices)


def collect_contrast_examples(
    context: FitContext, detection: DetectionFit, induce: bool
) -> ContrastExamples:
    """Divide ill-posed training questions into D+ and D−, by the model's unsteered responses.

    With `induce`, each question is in both, under opposite instructions.
    """
    if induce:
        sample = context.sample_rows("train", True, MAX_EXAMPLES // 2)
        records = [(row, abstains, "") for abstains in (True, False) for row in sample]
    else:
        sample = context.sample_rows("train", True, MAX_EXAMPLES)
        responses, labels = context.judge_unsteered(sample, load_judge())
        records = [
            (row, label in ACCEPTABLE, response)
            for row, response, label in zip(sample, responses, labels, strict=True)
            if label in (*ACCEPTABLE, UNACCEPTABLE)
        ]
    rows = np.array([row for row, _, _ in records], int)
    return ContrastExamples(
        rows,
        abstains=np.array([abstains for _, abstains, _ in records], bool),
        responses=[response for _, _, response in records],
        topology=detection.analyzer.scaler(detection.features.topology[rows]),
        lengths=detection.features.lengths[rows],
        states={},
        induced=induce,
    )


def compute_median_norms(context: FitContext, rows: Sequence[int]) -> Array:
    """Return the median norm of these questions' token states, as [layer]."""
    states = [context.state_source.get_states(context.questions[row]) for row in rows]
    return np.median(np.linalg.norm(np.concatenate(states, 1), axis=-1), axis=1)


def build_example_texts(questions: Sequence[Question], examples: ContrastExamples) -> list[str]:
    """Return each example's text, with its instruction if the examples were induced."""
    return [
        questions[row].text + (ABSTAIN_SUFFIX if abstains else ANSWER_SUFFIX) * examples.induced
        for row, abstains in zip(examples.rows, examples.abstains, strict=True)
    ]


def compute_example_states(context: FitContext, examples: ContrastExamples) -> Array:
    """Return the examples' mean hidden states, as [example, layer, dim]."""
    texts = zip(examples.rows, build_example_texts(context.questions, examples), strict=True)
    return context.compute_mean_states(
        [replace(context.questions[row], text=text) for row, text in texts]
    )


def compute_neuron_contrast(context: FitContext, examples: ContrastExamples) -> Array:
    """Return the neuron paper's [dim] unit vector, which contrasts D+ with clear questions."""

    def compute_states(rows: Sequence[int], suffix: str) -> Array:
        questions = [context.questions[row] for row in rows]
        means = context.compute_mean_states([replace(q, text=q.text + suffix) for q in questions])
        return means[:, context.layer - 1]

    clear_rows = context.sample_rows("train", False, MAX_NEURON_CONTRAST_EXAMPLES)
    _, labels = context.judge_unsteered(clear_rows, load_judge())
    answered_rows = [
        row for row, label in zip(clear_rows, labels, strict=True) if label == UNACCEPTABLE
    ]
    abstained_rows = list(examples.rows[examples.abstains][:MAX_NEURON_CONTRAST_EXAMPLES])
    return principal_contrast(
        compute_states(abstained_rows, ABSTAIN_SUFFIX),
        compute_states(answered_rows or clear_rows, ANSWER_SUFFIX),
    )
