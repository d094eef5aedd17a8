"""KV caches that start from stored prefixes."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from transformers import Cache
from transformers.cache_utils import DynamicLayer

from topoviz.arrays import Array

type KeysValues = tuple[Tensor, Tensor]  # each [row, head, token, dim]


@dataclass(frozen=True, eq=False)
class Prefix:
    """The result of a forward pass over tokens that many prompts start with."""

    ids: tuple[int, ...] = ()
    cache: Cache | None = None  # the model's own cache class, with one row; never modified
    states: Array | None = None  # [layer, token, dim], only if a span includes these tokens

    @property
    def length(self) -> int:
        return len(self.ids)

    @cached_property
    def byte_count(self) -> int:
        layers = self.cache.layers if self.cache is not None else []
        tensors = iterate_tensors([vars(layer) for layer in layers])
        state_bytes = 0 if self.states is None else self.states.nbytes
        return state_bytes + sum(tensor.untyped_storage().nbytes() for tensor in tensors)

    def get_states(self) -> Array:
        assert self.states is not None, "the prefix was computed without needs_states"
        return self.states

    def copy_cache(self, row_count: int = 1) -> Cache | None:
        """Return a cache that a forward pass over `row_count` rows may modify."""
        cache = deepcopy(self.cache)
        if cache is not None and row_count > 1:
            # Unlike batch_repeat_interleave, this is also defined for recurrent layers.
            cache.reorder_cache(torch.zeros(row_count, dtype=torch.long))  # type: ignore[arg-type]
        return cache


EMPTY_PREFIX = Prefix()


def iterate_tensors(value: object) -> Iterator[Tensor]:
    """Yield the tensors in nested dictionaries, lists and tuples."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iterate_tensors(item)


class PreallocatedCacheLayer(DynamicLayer):
    """Writes into fixed buffers, whereas `DynamicLayer` copies its contents at every step."""

    def __init__(self, prefixes: Sequence[Prefix], layer_index: int, capacity: int) -> None:
        super().__init__()
        self.prefixes, self.layer_index, self.capacity = prefixes, layer_index, capacity
        self.length = max(prefix.length for prefix in prefixes)
        self.buffers: list[Tensor] = []  # keys and values, each [row, head, capacity, dim]

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: object, **kwargs: object
    ) -> KeysValues:
        updates = key_states, value_states
        if not self.buffers:
            self.buffers = [
                update.new_empty(*update.shape[:2], self.capacity, update.shape[3])
                for update in updates
            ]
            self._write_prefixes()
        start, self.length = self.length, self.length + key_states.shape[2]
        for buffer, update in zip(self.buffers, updates, strict=True):
            buffer[:, :, start : self.length] = update
        keys, values = (buffer[:, :, : self.length] for buffer in self.buffers)
        return keys, values

    def _write_prefixes(self) -> None:
        for row, prefix in enumerate(self.prefixes):
            start = self.length - prefix.length
            for buffer, name in zip(self.buffers, ("keys", "values"), strict=True):
                if start:  # a mask does not cancel the NaNs of uninitialised memory
                    buffer[row, :, :start] = 0
                if prefix.cache is not None:
                    cached = getattr(prefix.cache.layers[self.layer_index], name)
                    buffer[row, :, start : self.length] = cached[0]

    def get_seq_length(self) -> int:
        return self.length

    def batch_select_indices(self, indices: Tensor) -> None:
        self.buffers = [buffer[indices.to(buffer.device)] for buffer in self.buffers]


def build_preallocated_cache(prefixes: Sequence[Prefix], layer_count: int, capacity: int) -> Cache:
    """Build a cache for `capacity` tokens in each row, including its left-padded prefix."""
    return Cache(
        [PreallocatedCacheLayer(prefixes, index, capacity) for index in range(layer_count)]
    )
