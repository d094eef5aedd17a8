"""Batched decoding, with a separate intervention and sampler for each row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import pad
from transformers import Cache

from topoviz.arrays import Array
from topoviz.llm.deduplication import deduplicate_tokens
from topoviz.llm.hooks import Steerer
from topoviz.llm.intervention import Intervention, TokenBounds
from topoviz.llm.kv_cache import build_preallocated_cache
from topoviz.llm.model import LanguageModel
from topoviz.llm.prompt import Prompt
from topoviz.llm.sampling import Sampling
from topoviz.llm.token_trie import TokenTrie, find_common_prefix

KV_CACHE_BUDGET_FACTOR = 48  # a batch's rows × length, as a multiple of `model.token_budget`
COMPACTION_THRESHOLD = 0.85  # finished rows are dropped when this fraction or less is unfinished
PADDING = -1

type DecodingStep = dict[int, tuple[str, bool]]  # row -> its response so far, is_finished


class Row(NamedTuple):
    prompt: Prompt
    intervention: Intervention | None
    context_ids: tuple[int, ...]  # a long prefix that the intervention does not change, if any
    sampling: Sampling | None = None  # None for greedy decoding

    @property
    def suffix_length(self) -> int:
        return len(self.prompt.ids) - len(self.context_ids)

    def select_tokens(self, length: int) -> Array:
        """Return which of the sequence's first `length` tokens are steered."""
        if self.intervention is None:
            return np.zeros(length, bool)
        bounds = TokenBounds(self.prompt.start, self.prompt.stop, len(self.prompt.ids))
        return self.intervention.select_tokens(np.arange(length), bounds)


def generate(
    model: LanguageModel,
    prompts: Sequence[Prompt],
    interventions: Sequence[Intervention | None],
    max_new_tokens: int,
    min_new_tokens: int = 0,
    samplings: Sequence[Sampling | None] = (),
) -> Iterator[DecodingStep]:
    """Yield the rows that each decoding step advanced.

    No lock or hook is held between steps, so the caller may stop iterating at any step.
    """
    rows, samplings = [], samplings or [None] * len(prompts)
    for prompt, intervention, sampling in zip(prompts, interventions, samplings, strict=True):
        if intervention:  # a cached prefix ends at `start`, so no steered token may precede it
            bounds = TokenBounds(prompt.start, prompt.stop, len(prompt.ids))
            if intervention.select_tokens(np.arange(prompt.start), bounds).any():
                prompt = replace(prompt, start=0)
        context_ids = model.find_context_ids(prompt, max_new_tokens)
        context_ids = context_ids[: prompt.start if intervention else None]
        rows.append(Row(prompt, intervention, context_ids, sampling))
    pending = sorted(range(len(rows)), key=lambda index: get_sort_key(rows[index]))
    while pending:
        batch = pending[: count_batch_rows(model, (rows[i] for i in pending), max_new_tokens)]
        steps = decode_batch(model, [rows[i] for i in batch], max_new_tokens, min_new_tokens)
        with model.halve_batch_on_oom():
            for step in steps:
                yield {batch[row]: response for row, response in step.items()}
            del pending[: len(batch)]


def get_sort_key(row: Row) -> tuple[object, ...]:
    """Make rows of one context adjacent, and order them by length to minimise padding."""
    return len(row.context_ids), row.context_ids, row.suffix_length, row.prompt.ids


def get_padded_length(rows: Sequence[Row]) -> int:
    return max(len(row.context_ids) for row in rows) + max(row.suffix_length for row in rows)


def count_batch_rows(model: LanguageModel, rows: Iterator[Row], max_new_tokens: int) -> int:
    """Return how many leading `rows` form a batch. Without a shared pass, none may be padded."""
    batch = [first := next(rows)]
    for row in rows:
        length = get_padded_length([*batch, row]) + max_new_tokens
        exceeds_budget = len(batch) * length > KV_CACHE_BUDGET_FACTOR * model.token_budget
        is_aligned = (row.context_ids, row.suffix_length) == (
            first.context_ids,
            first.suffix_length,
        )
        if exceeds_budget or not (is_aligned or model.can_share_pass(length)):
            break
        batch.append(row)
    return len(batch)


def find_unsteered_prefix(model: LanguageModel, rows: Sequence[Row]) -> tuple[int, ...]:
    """Return the token ids of the longest common prefix that no intervention changes."""
    prefixes = [row.prompt.ids[: row.prompt.start if row.intervention else -1] for row in rows]
    if len(set(prefixes)) == 1:  # cache the template, which recurs, and not a single question
        prefixes.append(model.template.head_ids)
    return find_common_prefix(prefixes)


@torch.inference_mode()
def decode_batch(
    model: LanguageModel, batch: Sequence[Row], max_new_tokens: int, min_new_tokens: int
) -> Iterator[DecodingStep]:
    """Decode one batch, whose rows are laid out as [padding][prefix][padding][suffix]."""
    is_shared = model.can_share_pass(get_padded_length(batch) + max_new_tokens)
    has_context = any(row.context_ids for row in batch)
    common_ids = find_unsteered_prefix(model, batch) if is_shared and not has_context else ()
    prefix_ids = [row.context_ids or common_ids for row in batch]
    prefix_by_ids = {ids: model.get_prefix(ids) for ids in dict.fromkeys(prefix_ids)}
    prefixes = [prefix_by_ids[ids] for ids in prefix_ids]
    suffixes = [row.prompt.ids[len(ids) :] for row, ids in zip(batch, prefix_ids, strict=True)]
    ids = torch.tensor(pad_left(suffixes), device=model.device)
    is_token = torch.tensor(pad_left(prefix_ids), device=model.device) != PADDING
    mask = torch.cat([is_token, ids != PADDING], dim=1).long()
    positions = mask.cumsum(1)[:, -ids.shape[1] :].sub(1).clamp(min=0)
    cache: Cache | None
    if is_shared:
        cache = build_preallocated_cache(
            prefixes, model.layer_count, mask.shape[1] + max_new_tokens
        )
    else:
        cache = prefixes[0].copy_cache(len(batch))
    token_masks = np.stack([row.select_tokens(mask.shape[1] + max_new_tokens) for row in batch])
    is_steered = torch.from_numpy(token_masks).to(model.device)  # [row, position]
    noise: dict[int, Iterator[Array]] = {}
    rows = torch.arange(len(batch), device=model.device)
    steerer = Steerer([row.intervention for row in batch], model.hidden_size, model.device)
    unfinished: dict[int, list[int]] = {row: [] for row in range(len(batch))}  # generated ids
    unsteered_blocks = model.blocks[: min(steerer.vectors, default=model.layer_count)]
    trie = TokenTrie()
    for prefix, suffix in zip(prefixes, suffixes, strict=True):
        trie.add_sequence([id(prefix), *suffix])  # a separate root for each prefix
    node_ids = pad_left([path[1:] for path in trie.paths])
    for step in range(max_new_tokens):
        padding_inputs = {"attention_mask": mask, "position_ids": positions} if is_shared else {}
        with deduplicate_tokens(unsteered_blocks, np.array(node_ids)):
            output = model.run_forward(
                model.causal_lm,
                steerer.build_hooks(rows, is_steered[rows[:, None], positions]),
                input_ids=ids.clamp(min=0),
                cache=cache,
                use_cache=True,
                logits_to_keep=1,
                **padding_inputs,
            )
        logits, cache = output.logits[:, -1], getattr(output, "cache", None)
        if step < min_new_tokens:
            logits[:, model.stop_ids] = -torch.inf
        next_ids = logits.argmax(-1, keepdim=True).to(model.device)
        for index, row in enumerate(rows.tolist()):
            if row in unfinished and (sampling := batch[row].sampling):
                if not step:
                    noise[row] = sampling.iterate_noise(batch[row].prompt.ids, logits.shape[1])
                scores = logits[index].float().cpu().numpy() + next(noise[row])
                next_ids[index] = int(scores.argmax())
        responses = {}
        for row, token_id in zip(rows.tolist(), next_ids[:, 0].tolist(), strict=True):
            if row in unfinished:
                if token_id not in model.stop_ids:
                    unfinished[row].append(token_id)
                is_finished = token_id in model.stop_ids or step == max_new_tokens - 1
                responses[row] = model.template.decode(unfinished[row]).strip(), is_finished
                if is_finished:
                    del unfinished[row]
        yield responses
        if not unfinished:
            return
        if cache is None:  # the model returns no cache, so each step runs the whole sequence
            ids = torch.cat([ids, next_ids], dim=1)
            positions = torch.cat([positions, positions[:, -1:] + 1], dim=1)
            continue
        ids, mask, positions = next_ids, pad(mask, (0, 1), value=1), positions[:, -1:] + 1
        # Compaction copies the KV cache.
        if is_shared and len(unfinished) <= COMPACTION_THRESHOLD * len(rows):
            keep = torch.tensor([row in unfinished for row in rows.tolist()], device=model.device)
            cache.batch_select_indices(keep)
            rows, ids, mask, positions = rows[keep], ids[keep], mask[keep], positions[keep]
        node_ids = [
            [trie.append_token(row, token_id)]
            for row, token_id in zip(rows.tolist(), ids[:, 0].tolist(), strict=True)
        ]


def pad_left(sequences: Sequence[Sequence[int]]) -> list[list[int]]:
    length = max(map(len, sequences))
    return [[PADDING] * (length - len(sequence)) + list(sequence) for sequence in sequences]
