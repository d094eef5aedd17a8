"""Pack token sequences into one row, without padding and with each shared prefix stored once."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from topoviz.arrays import Array


def find_common_prefix(sequences: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False))
    return tuple(column[0] for column in columns)


class TokenTrie:
    """A trie flattened in insertion order. Each token attends only to itself and its ancestors."""

    def __init__(self, shares_prefixes: bool = True) -> None:
        self.shares_prefixes = shares_prefixes
        self.ids: list[int] = []
        self.depths: list[int] = []
        self.paths: list[list[int]] = []  # each sequence's indices into `ids`
        self._nodes: dict[tuple[int, int], int] = {}  # (parent index, token id) -> index

    def add_sequence(self, sequence: Sequence[int]) -> None:
        if not self.shares_prefixes:
            self._nodes.clear()
        self.paths.append([])
        for token_id in sequence:
            self.append_token(-1, token_id)

    def append_token(self, sequence_index: int, token_id: int) -> int:
        """Append `token_id` to a sequence, and return its index in `ids`."""
        path = self.paths[sequence_index]
        node = self._nodes.setdefault((path[-1] if path else -1, token_id), len(self.ids))
        if node == len(self.ids):
            self.ids.append(token_id)
            self.depths.append(len(path))
        path.append(node)
        return node

    def build_attention_mask(self, prefix_length: int) -> Array:
        """Return a [token, prefix + token] mask that is True where attention is allowed."""
        shares_path = np.zeros((len(self.ids), len(self.ids)), bool)
        for path in self.paths:
            shares_path[np.ix_(path, path)] = True
        return np.pad(np.tril(shares_path), ((0, 0), (prefix_length, 0)), constant_values=True)
