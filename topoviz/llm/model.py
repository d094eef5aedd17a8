"""A frozen causal LM with its chat template, its identity and its forward passes."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from operator import itemgetter
from threading import RLock
from typing import Any

import numpy as np
import torch
from accelerate.utils.memory import should_reduce_batch_size
from torch import nn
from transformers import PreTrainedModel, TokenizersBackend

from topoviz.arrays import Array
from topoviz.data.conversation import NO_CONVERSATION, Conversation
from topoviz.errors import TopovizError
from topoviz.llm.architecture import (
    find_decoder_blocks,
    get_fixed_rope_length,
    get_max_shared_length,
)
from topoviz.llm.hooks import HiddenStateRecorder, Hook, Steerer, register_hooks
from topoviz.llm.intervention import Intervention, TokenBounds
from topoviz.llm.kv_cache import EMPTY_PREFIX, Prefix, build_preallocated_cache
from topoviz.llm.prefill import IndexedStates, prefill_prompts
from topoviz.llm.prefix_cache import PrefixCache
from topoviz.llm.prompt import MAX_QUESTION_TOKENS, ChatTemplate, Prompt
from topoviz.llm.source import ModelSource
from topoviz.llm.token_trie import TokenTrie, find_common_prefix
from topoviz.llm.tokenizer import find_stop_ids
from topoviz.storage.hashing import compute_digest

MIN_CONTEXT_TOKENS = 32  # a shorter conversation is cheaper to recompute than to run separately
CONTEXT_MARGIN = 16  # tokens reserved for normalising a question or appending a suffix
# Tokens in a forward pass. Beyond about 200, a CPU gains no throughput and attention costs more.
CPU_TOKEN_BUDGET = 192
GPU_TOKEN_BUDGET = 2048


class LanguageModel:
    def __init__(
        self,
        name: str,
        causal_lm: PreTrainedModel,
        tokenizer: TokenizersBackend,
        source: ModelSource,
    ) -> None:
        self.name, self.causal_lm, self.source = name, causal_lm, source
        self.device: torch.device = causal_lm.device
        self.dtype: torch.dtype = causal_lm.dtype
        self.dtype_name = str(self.dtype).removeprefix("torch.")
        self.template = ChatTemplate(tokenizer)
        self.tokenizer_hash = self.template.hash_tokenizer()
        self.stop_ids = find_stop_ids(causal_lm, tokenizer)  # the first one ends a turn
        self.config = causal_lm.config.get_text_config()
        self.layer_count: int = self.config.num_hidden_layers
        self.hidden_size: int = self.config.hidden_size
        self.decoder = causal_lm.get_decoder()
        self.blocks = find_decoder_blocks(self.decoder, self.layer_count)
        self.max_shared_length = get_max_shared_length(causal_lm)
        self.token_budget = CPU_TOKEN_BUDGET if self.device.type == "cpu" else GPU_TOKEN_BUDGET
        self.lock = RLock()
        self.prefixes = PrefixCache(str(self.device))
        self.verification_results: dict[str, bool] = {}  # of format-1 studies, by their digest
        self._dated_models: dict[str, LanguageModel] = {}

    @property
    def identity(self) -> str:
        return self.source.fingerprint.identity

    @property
    def sampled_fingerprint(self) -> str:
        return self.source.fingerprint.sampled

    @property
    def revision(self) -> str | None:
        return self.source.fingerprint.revision

    @property
    def template_key(self) -> str:
        return self.template.key

    @property
    def key(self) -> str:
        """The cache key of everything that changes hidden states."""
        return compute_digest(self.source.key, self.tokenizer_hash, self.template_key, self.dtype)

    @property
    def generation_key(self) -> str:
        """The cache key of everything that changes generated text."""
        return compute_digest(self.key, self.stop_ids)

    def match_template_date(self, template_key: str) -> LanguageModel:
        """Return a shallow copy whose template uses the date that gives `template_key`, if any."""
        if template_key == self.template_key:
            return self
        with self.lock:
            if template_key not in self._dated_models:
                model = copy(self)
                model.template = self.template.find_dated_template(template_key) or self.template
                self._dated_models[template_key] = model
            return self._dated_models[template_key]

    def encode(
        self,
        question: str,
        span: str = "question",
        new_tokens: int = CONTEXT_MARGIN,
        conversation: Conversation = NO_CONVERSATION,
    ) -> Prompt:
        """Encode `question`, and check that the prompt and `new_tokens` more are within limits."""
        prompt = self.template.encode(question, span, conversation)
        if prompt.question_token_count > MAX_QUESTION_TOKENS:
            raise TopovizError(
                f"The question has {prompt.question_token_count:,} tokens; "
                f"the limit is {MAX_QUESTION_TOKENS:,}."
            )
        context_length = getattr(self.config, "max_position_embeddings", None)
        if context_length and len(prompt.ids) + new_tokens > context_length:
            raise TopovizError(
                f"The prompt and response need {len(prompt.ids) + new_tokens:,} tokens; "
                f"this model's limit is {context_length:,}."
            )
        return prompt

    def can_share_pass(self, length: int) -> bool:
        """Return whether sequences of `length` tokens can be batched with a custom mask."""
        return length <= self.max_shared_length

    @cached_property
    @torch.no_grad()
    def can_continue_prefix(self) -> bool:
        """Whether several tokens can follow a cache. Some recurrent layers allow only one."""
        if self.max_shared_length:
            return True
        ids = tuple(range(8, 16))
        expected = self._extend_prefix(EMPTY_PREFIX, ids, keeps_states=True)
        if expected.cache is None:
            return False
        try:
            prefix = self._extend_prefix(EMPTY_PREFIX, ids[:4], keeps_states=True)
            actual = self._extend_prefix(prefix, ids, keeps_states=True)
        except RuntimeError, ValueError:
            return False
        error = np.linalg.norm(actual.get_states() - expected.get_states(), axis=-1)
        tolerance = max(1e-3, 4 * torch.finfo(self.dtype).eps)
        return bool(np.all(error <= tolerance * np.linalg.norm(expected.get_states(), axis=-1)))

    def run_forward(self, module: nn.Module, hooks: Mapping[int, Hook], **inputs: object) -> Any:
        """Run `module` with `hooks`. Passes are serialised, because each uses every core."""
        with self.lock, register_hooks(self.blocks, hooks):
            return module(**inputs)

    @contextmanager
    def halve_batch_on_oom(self) -> Iterator[None]:
        """Suppress an out-of-memory error and halve `token_budget`, so the caller can retry."""
        try:
            yield
        except RuntimeError as error:
            if not (isinstance(error, torch.OutOfMemoryError) or should_reduce_batch_size(error)):
                raise
            if self.token_budget == 1:
                raise TopovizError(f"{self.device} ran out of memory on one question.") from None
            self.token_budget //= 2
            with self.lock:
                self.prefixes.clear()

    @torch.no_grad()
    def get_prefix(self, ids: tuple[int, ...], needs_states: bool = False) -> Prefix:
        """Return the cache after `ids`, computing only the tokens that no cached prefix covers."""
        if not ids:
            return EMPTY_PREFIX
        with self.lock:
            prefix = self.prefixes.find_longest(ids, needs_states) or EMPTY_PREFIX
            if prefix.length < len(ids):
                prefix = self._extend_prefix(prefix, ids, needs_states)
                self.prefixes.add(prefix)
            return prefix

    def _extend_prefix(self, prefix: Prefix, ids: tuple[int, ...], keeps_states: bool) -> Prefix:
        recorder = HiddenStateRecorder(self.layer_count)
        output = self.run_forward(
            self.decoder,
            recorder.hooks if keeps_states else {},
            input_ids=torch.tensor([ids[prefix.length :]], device=self.device),
            cache=prefix.copy_cache(),
            use_cache=True,
        )
        states = recorder.stack_states() if keeps_states else None
        if states is not None and prefix.length:
            states = np.concatenate([prefix.get_states(), states], axis=1)
        return Prefix(ids, getattr(output, "cache", None), states)

    def find_context_ids(self, prompt: Prompt, new_tokens: int = 0) -> tuple[int, ...]:
        """Return the tokens before the question if they are worth caching, or else no tokens."""
        ids = prompt.ids[: bisect_right(prompt.offsets, prompt.question_offset, key=itemgetter(1))]
        head_length = len(find_common_prefix([ids, self.template.head_ids]))
        is_long = len(ids) - head_length >= MIN_CONTEXT_TOKENS
        has_fixed_rope = len(prompt.ids) + new_tokens <= get_fixed_rope_length(self.config)
        return ids if is_long and has_fixed_rope and self.can_continue_prefix else ()

    def find_template_ids(self, sequences: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
        """Return the prefix that `sequences` share with the template's head.

        It may be shorter than the head, whose last token can merge with a question's first.
        """
        return find_common_prefix([self.template.head_ids, *(ids[:-1] for ids in sequences)])

    def find_unsteered_ids(self, prompt: Prompt, length: int) -> tuple[int, ...]:
        """Return the cacheable tokens before the span, for a pass over `length` tokens."""
        ids = self.find_context_ids(prompt, max(length - len(prompt.ids), 0))
        if not ids and self.can_share_pass(length):
            ids = self.find_template_ids([prompt.ids])
        return ids[: prompt.start]

    def build_trie_inputs(self, trie: TokenTrie, prefix: Prefix) -> dict[str, object]:
        """Build the arguments of a forward pass over `trie`, which continues `prefix`."""
        inputs: dict[str, object] = {"input_ids": torch.tensor([trie.ids], device=self.device)}
        is_plain = not self.can_share_pass(prefix.length + max(map(len, trie.paths)))
        if is_plain or (not prefix.length and len(trie.paths) == 1):
            return inputs | {"cache": prefix.copy_cache(), "use_cache": bool(prefix.length)}
        is_masked = torch.from_numpy(~trie.build_attention_mask(prefix.length)).to(self.device)
        mask = is_masked.to(self.dtype) * torch.finfo(self.dtype).min
        return inputs | {
            "attention_mask": mask[None, None],
            "position_ids": torch.tensor([trie.depths], device=self.device) + prefix.length,
            "cache": build_preallocated_cache([prefix], self.layer_count, mask.shape[1]),
        }

    @torch.inference_mode()
    def extract_trie_states(self, trie: TokenTrie, prefix: Prefix) -> Array:
        """Return the [layer, trie token, dim] hidden states. Does not acquire `lock`."""
        recorder = HiddenStateRecorder(self.layer_count)
        with register_hooks(self.blocks, recorder.hooks):
            self.decoder(**self.build_trie_inputs(trie, prefix))
        return recorder.stack_states()

    def extract_hidden_states(self, prompts: Sequence[Prompt]) -> Iterator[IndexedStates]:
        """Yield each prompt's index and its span's [layer, token, dim] states, in any order."""
        return prefill_prompts(self, prompts)

    @torch.inference_mode()
    def extract_steered_states(self, prompt: Prompt, intervention: Intervention | None) -> Array:
        """Return the span's [layer, token, dim] hidden states under `intervention`."""
        indices, bounds = (
            np.arange(prompt.stop),
            TokenBounds(prompt.start, prompt.stop, len(prompt.ids)),
        )
        mask = intervention.select_tokens(indices, bounds) if intervention else indices < 0
        # A cached prefix ends at `start`, so no steered token may precede it.
        start = 0 if mask[: prompt.start].any() else prompt.start
        prefix, inputs = self._build_span_inputs(replace(prompt, start=start))
        is_steered = torch.from_numpy(mask[None, prefix.length :])
        steerer = Steerer([intervention], self.hidden_size, self.device)
        recorder = HiddenStateRecorder(self.layer_count)
        with register_hooks(self.blocks, steerer.build_hooks(torch.tensor([0]), is_steered)):
            self.run_forward(self.decoder, recorder.hooks, **inputs)
        return recorder.stack_states()[:, prompt.start - prefix.length :]

    @torch.inference_mode()
    def compute_entropy(self, prompt: Prompt) -> float:
        """Return the mean entropy of the next-token distributions over the span, in nats."""
        _, inputs = self._build_span_inputs(prompt)
        span_length = prompt.stop - prompt.start
        output = self.run_forward(self.causal_lm, {}, logits_to_keep=span_length, **inputs)
        span_logits = output.logits[0, -span_length:].float()
        return float(torch.distributions.Categorical(logits=span_logits).entropy().mean())

    def _build_span_inputs(self, prompt: Prompt) -> tuple[Prefix, dict[str, object]]:
        """Build the arguments of a pass from a cached prefix to the end of the span."""
        prefix, trie = self.get_prefix(self.find_unsteered_ids(prompt, prompt.stop)), TokenTrie()
        trie.add_sequence(prompt.ids[prefix.length : prompt.stop])
        return prefix, self.build_trie_inputs(trie, prefix)
