"""Extract the hidden states of many prompts, batched as token tries."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from threading import RLock
from typing import Protocol

import numpy as np
import torch

from topoviz.arrays import Array
from topoviz.llm.kv_cache import Prefix
from topoviz.llm.prompt import Prompt
from topoviz.llm.token_trie import TokenTrie, find_common_prefix
from topoviz.parallel import map_in_threads

MAX_WORKER_COUNT = 4
MIN_PROMPTS_PER_WORKER = 100  # with fewer, waiting for the last worker outweighs the speed-up

type IndexedStates = tuple[int, Array]  # a prompt's index, its span's [layer, token, dim] states


class Decoder(Protocol):
    """The part of `LanguageModel` that prefill uses."""

    device: torch.device
    lock: RLock
    token_budget: int

    def can_share_pass(self, length: int) -> bool: ...
    def get_prefix(self, ids: tuple[int, ...], needs_states: bool = False) -> Prefix: ...
    def find_context_ids(self, prompt: Prompt) -> tuple[int, ...]: ...
    def find_template_ids(self, sequences: Sequence[tuple[int, ...]]) -> tuple[int, ...]: ...
    def extract_trie_states(self, trie: TokenTrie, prefix: Prefix) -> Array: ...
    def halve_batch_on_oom(self) -> AbstractContextManager[None]: ...


@dataclass(frozen=True)
class Batch:
    prompt_indices: list[int]  # one for each of `trie.paths`
    trie: TokenTrie
    prefix: Prefix


def prefill_prompts(decoder: Decoder, prompts: Sequence[Prompt]) -> Iterator[IndexedStates]:
    """Yield the hidden states of each prompt's span, in no fixed order."""
    pending = dict(enumerate(prompts))

    def run_batch(batch: Batch) -> list[IndexedStates]:
        prefix, results = batch.prefix, []
        trie_states = decoder.extract_trie_states(batch.trie, prefix)
        for index, path in zip(batch.prompt_indices, batch.trie.paths, strict=True):
            start = prompts[index].start
            states = trie_states.take(path[max(start - prefix.length, 0) :], axis=1)
            if start < prefix.length:
                states = np.concatenate([prefix.get_states()[:, start:], states], axis=1)
            results.append((index, states))
        return results

    while pending:
        with decoder.halve_batch_on_oom():
            batches = build_batches(decoder, pending)
            for results in run_batches(decoder, run_batch, batches, len(pending)):
                for index, states in results:
                    del pending[index]
                    yield index, states


def build_batches(decoder: Decoder, prompts: dict[int, Prompt]) -> Iterator[Batch]:
    """Group `prompts` by their long context, so that each context is computed once."""
    groups: dict[tuple[int, ...], dict[int, tuple[int, ...]]] = defaultdict(dict)
    for index, prompt in prompts.items():
        # Attention is causal, so the tokens after the span are omitted.
        groups[decoder.find_context_ids(prompt)][index] = prompt.ids[: prompt.stop]
    needs_states = any(prompt.start == 0 for prompt in prompts.values())
    return (
        batch
        for context_ids in sorted(groups)
        for batch in batch_sequences(decoder, groups[context_ids], context_ids, needs_states)
    )


def batch_sequences(
    decoder: Decoder,
    sequences: dict[int, tuple[int, ...]],
    context_ids: tuple[int, ...],
    needs_states: bool,
) -> Iterator[Batch]:
    """Batch `sequences` in lexicographic order, so that adjacent ones share prefixes."""
    sorted_sequences = sorted(sequences.items(), key=lambda item: item[1])
    batchable = {index: ids for index, ids in sorted_sequences if decoder.can_share_pass(len(ids))}
    prefix = context = decoder.get_prefix(context_ids, needs_states)
    if batchable and not context_ids:
        template_ids = decoder.find_template_ids(list(batchable.values()))
        prefix = decoder.get_prefix(template_ids, needs_states=True)
    batch = Batch([], TokenTrie(), prefix)
    previous_suffix: tuple[int, ...] = ()
    for index, ids in sorted_sequences:
        if index not in batchable:
            (trie := TokenTrie()).add_sequence(ids[context.length :])
            yield Batch([index], trie, context)
            continue
        suffix = ids[batch.prefix.length :]
        # Tokens that a new batch would recompute do not count against the budget.
        shared_count = len(find_common_prefix([previous_suffix, suffix]))
        if len(batch.trie.ids) - shared_count >= decoder.token_budget:
            yield batch
            batch = Batch([], TokenTrie(), batch.prefix)
        batch.prompt_indices.append(index)
        batch.trie.add_sequence(suffix)
        previous_suffix = suffix
    if batch.prompt_indices:
        yield batch


def run_batches[Result](
    decoder: Decoder,
    run_batch: Callable[[Batch], Result],
    batches: Iterable[Batch],
    prompt_count: int,
) -> Iterator[Result]:
    """Map `run_batch` over `batches`, concurrently on a CPU, where one pass scales poorly."""
    thread_count = torch.get_num_threads() if decoder.device.type == "cpu" else 1
    worker_limit = max(min(MAX_WORKER_COUNT, prompt_count // MIN_PROMPTS_PER_WORKER), 1)
    worker_count = max(count for count in range(1, worker_limit + 1) if thread_count % count == 0)
    if worker_count == 1:
        for batch in batches:
            with decoder.lock:
                result = run_batch(batch)
            yield result
        return

    def run_in_worker(batch: Batch) -> Result:
        torch.set_num_threads(thread_count // worker_count)
        return run_batch(batch)

    try:
        yield from map_in_threads(run_in_worker, batches, worker_count)
    finally:
        torch.set_num_threads(thread_count)  # new threads would inherit a worker's setting
