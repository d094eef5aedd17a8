"""Generate responses: streamed for a page, or in bulk through the disk cache for a fit."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from topoviz.llm.distributed import get_process_shard, wait_for_processes
from topoviz.llm.validation import validate_token_limits
from topoviz.progress import ProgressCallback
from topoviz.steering.requests import GenerationRequest
from topoviz.storage.disk_cache import read_text_entry, try_write_text_entry
from topoviz.storage.hashing import compute_digest
from topoviz.storage.paths import get_cache_directory

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel

FIT_NEW_TOKENS = 32  # enough to tell whether a response asks, refuses or answers


def stream_responses(
    model: LanguageModel,
    requests: Sequence[GenerationRequest],
    span: str,
    max_new_tokens: int,
    min_new_tokens: int = 0,
) -> Iterator[dict[int, tuple[str, bool]]]:
    """After each decoding step, yield {request index: (text so far, is finished)}.

    The text includes any reasoning with its markers, for `split_reasoning`.
    """
    from topoviz.llm.generation import generate

    validate_token_limits(max_new_tokens, min_new_tokens)
    prompts = [
        model.encode(r.text, span, max_new_tokens, conversation=r.conversation) for r in requests
    ]
    interventions = [request.intervention for request in requests]
    samplings = [request.sampling for request in requests]
    steps = generate(model, prompts, interventions, max_new_tokens, min_new_tokens, samplings)
    return (
        {
            row: (prompts[row].reasoning_marker + text, is_finished)
            for row, (text, is_finished) in step.items()
        }
        for step in steps
    )


def collect_responses(
    model: LanguageModel,
    requests: Sequence[GenerationRequest],
    span: str,
    progress: ProgressCallback,
    max_new_tokens: int,
    min_new_tokens: int = 0,
) -> list[str]:
    """Return each request's finished response, without the disk cache."""
    responses: dict[int, str] = {}
    for step in stream_responses(model, requests, span, max_new_tokens, min_new_tokens):
        responses |= {row: text for row, (text, is_finished) in step.items() if is_finished}
        progress("Answering", len(responses), len(requests))
    return [responses[row] for row in range(len(requests))]


def compute_response_key(request: GenerationRequest, max_new_tokens: int) -> str:
    intervention_key = request.intervention and request.intervention.key
    options = filter(None, [request.conversation, request.sampling])
    return compute_digest(request.text, intervention_key, max_new_tokens, *options)


def generate_responses(
    model: LanguageModel,
    requests: Sequence[GenerationRequest],
    span: str,
    progress: ProgressCallback,
    stage: str,
    max_new_tokens: int = FIT_NEW_TOKENS,
) -> list[str]:
    """Return each request's response, caching it on completion.

    An interrupted run therefore resumes, and distributed processes share the work.
    """
    directory = get_cache_directory() / "answers" / f"{model.generation_key}-{span}"
    paths = [directory / compute_response_key(request, max_new_tokens) for request in requests]
    requests_by_path = dict(zip(paths, requests, strict=True))
    responses: dict[Path, str] = {}

    def load_or_generate(shard: Sequence[Path]) -> None:
        for path in shard:
            if path not in responses and (cached := read_text_entry(path)) is not None:
                responses[path] = cached
        missing, finished_rows = [path for path in shard if path not in responses], set[int]()
        pending = [requests_by_path[path] for path in missing]
        for step in stream_responses(model, pending, span, max_new_tokens):
            for row, (text, is_finished) in step.items():
                if is_finished:
                    responses[missing[row]] = text
                    try_write_text_entry(missing[row], text)
                    finished_rows.add(row)
            progress(stage, len(finished_rows), len(missing))

    load_or_generate(get_process_shard(list(requests_by_path)))
    wait_for_processes()
    # Other hardware may round an intervention differently, and so cache it under another key.
    load_or_generate(list(requests_by_path))
    return [responses[path] for path in paths]
