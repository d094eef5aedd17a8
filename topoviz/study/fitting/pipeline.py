"""Validate a fit's arguments, run its stages in order, and build the study from their results."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

import numpy as np

from topoviz.arrays import Array
from topoviz.data import load_questions
from topoviz.data.question import describe_value
from topoviz.detection.protocol import FitProtocol
from topoviz.detection.specs import Detector
from topoviz.detection.suffixes import build_suffixed_copies
from topoviz.errors import TopovizError
from topoviz.llm import DEFAULT_MODEL, load_model
from topoviz.llm.validation import validate_finite, validate_integer
from topoviz.progress import ProgressCallback, ignore_progress
from topoviz.study.contents import Contents, Settings, compute_overlap_key
from topoviz.study.features.cache import HiddenStateCache
from topoviz.study.features.extraction import validate_prompts
from topoviz.study.features.source import (
    SourceFactory,
    build_normalized_question,
    prefetch_state_pairs,
)
from topoviz.study.fitting.context import FitContext
from topoviz.study.fitting.controls import (
    build_suffix_questions,
    evaluate_attribution,
    run_controls,
)
from topoviz.study.fitting.detection import fit_detectors
from topoviz.study.fitting.examples import analyze_examples, generate_example_answers
from topoviz.study.fitting.projection import select_projection
from topoviz.study.fitting.steering import fit_steering
from topoviz.study.inspection import validate_span
from topoviz.study.study import Study

MAX_SEED = 2**32 - 1  # the limit of scikit-learn's random_state


def get_default_layer(layer_count: int) -> int:
    return 14 if layer_count >= 24 else max(round(0.44 * layer_count), 1)


def validate_sources(sources: str | Path | Iterable[str | Path]) -> list[str | Path]:
    """Return one dataset name or path, or any iterable of them, as a non-empty list."""
    is_single = isinstance(sources, str) or not isinstance(sources, Iterable)
    source_list: list[str | Path] = []
    for index, source in enumerate([sources] if is_single else sources):  # type: ignore[arg-type]
        if not isinstance(source, str | PathLike):
            raise TopovizError(
                f"The source at index {index} must be a dataset name or a path, "
                f"not {describe_value(source)}."
            )
        source_list.append(str(source) if isinstance(source, str) else Path(source))
    if not source_list:
        raise TopovizError("sources is empty. Give at least one dataset name or path.")
    return source_list


def resolve_span(span: str | None, protocol: str) -> str:
    """Validate both arguments, and return `span`, or the protocol's span if it is None."""
    if protocol not in list(FitProtocol):
        raise TopovizError(f"Unknown protocol {protocol!r}. Choose from: {', '.join(FitProtocol)}.")
    is_paper = protocol == FitProtocol.PAPER
    if span is None:
        return "prompt" if is_paper else "question"
    validate_span(span)
    if is_paper and span != "prompt":
        raise TopovizError(f"The protocol 'paper' uses the span 'prompt', not {span!r}. Omit span.")
    return span


def fit_study(
    sources: str | Path | Iterable[str | Path],
    model: object = DEFAULT_MODEL,
    *,
    tokenizer: object = None,
    steering: bool = True,
    induce: bool = False,
    protocol: str = FitProtocol.STANDARD.value,
    span: str | None = None,
    layer: int | None = None,
    rank: int | None = None,
    prior: float = 0.5,
    seed: int = 0,
    columns: Mapping[str, str] | None = None,
    device: str | None = None,
    dtype: str | None = None,
    progress: ProgressCallback = ignore_progress,
    create_state_source: SourceFactory = HiddenStateCache,
) -> Study:
    """Fit a study on datasets and files.

    `model` is a Hub id, a directory, or a loaded transformers model with its `tokenizer`.
    `create_state_source(model, span)` supplies the hidden states. The default caches them on disk,
    so that an interrupted fit resumes.
    """
    sources = validate_sources(sources)
    span = resolve_span(span, protocol)
    if not 0 < (prior := validate_finite("prior", prior)) < 1:
        raise TopovizError(f"The prior must lie between 0 and 1, not {prior}.")
    seed = validate_integer("seed", seed, 0, MAX_SEED)
    questions = load_questions(sources, columns, seed)
    language_model = load_model(model, None, device, dtype, progress, tokenizer=tokenizer)
    layer_count, hidden_size = language_model.layer_count, language_model.hidden_size
    layer = get_default_layer(layer_count) if layer is None else layer
    layer = validate_integer("layer", layer, 1, layer_count)
    rank = None if rank is None else validate_integer("rank", rank, 1, hidden_size)
    validate_prompts(language_model, questions, span)
    state_source = create_state_source(language_model, span)
    context = FitContext(
        questions, language_model, state_source, span, layer, seed, progress, str(protocol)
    )
    source_names = [Path(source).name for source in sources]
    contents = run_stages(context, source_names, rank, prior, steering, induce)
    loaded_model = None if isinstance(model, str | Path) else model
    return Study(questions[0].source, contents, loaded_model, device, dtype, tokenizer)


def run_stages(
    context: FitContext,
    source_names: list[str],
    rank: int | None,
    prior: float,
    has_steering: bool,
    induce: bool,
) -> Contents:
    questions = list(context.questions)
    # One call, so that each suffixed question shares its prefix's computation with the original.
    copies = list(map(build_normalized_question, build_suffixed_copies(questions)))
    prefetched = questions + copies + build_suffix_questions(questions)
    prefetch_state_pairs(context.state_source, prefetched, context.progress)
    projection, rank_accuracy = select_projection(context, rank)
    detection = fit_detectors(context, projection, prior)
    analyzer, features = detection.analyzer, detection.features
    binary_results = run_controls(context, detection)
    attribution = evaluate_attribution(context, analyzer)
    examples = analyze_examples(context, analyzer)
    artifacts = fit_steering(context, detection, induce) if has_steering else None
    answers = generate_example_answers(context, analyzer, examples, artifacts) if artifacts else []
    return Contents(
        build_settings(context, source_names, projection.axes.shape[-1], prior),
        questions,
        ids=[question.id for question in questions],
        keys=[compute_overlap_key(q.text, q.conversation) for q in questions],
        lengths=features.lengths,
        descriptors=round_significands(features.descriptors),
        p_ill_posed=analyzer.detectors.predict_probability(Detector.COMBINED, features),
        projection=projection,
        rank_accuracy=rank_accuracy,
        scaler=analyzer.scaler,
        detectors=analyzer.detectors,
        neurons=detection.neurons,
        results=detection.results | {"binary": binary_results},
        attribution=attribution,
        steering=artifacts,
        examples=examples,
        example_answers=answers,
        metric_space=detection.metric_space,
    )


def round_significands(values: Array) -> Array:
    """Keep the 16 bits that cached hidden states have, so that a study compresses better."""
    significands, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(np.ldexp(significands, 16)), exponents - 16))


def build_settings(
    context: FitContext, source_names: list[str], rank: int, prior: float
) -> Settings:
    model = context.model
    return Settings(
        sources=source_names,
        model=model.name,
        revision=model.revision,
        weights=model.sampled_fingerprint,
        template=model.template_key,
        dtype=model.dtype_name,
        depth=model.layer_count,
        width=model.hidden_size,
        span=context.span,
        layer=context.layer,
        rank=rank,
        prior=prior,
        seed=context.seed,
        identity=model.identity,
        protocol=context.protocol,
    )
