"""Where a model's weights come from, and the fingerprint by which a study recognises them.

A model in files and the same model in memory are compared through their tensors.
"""

from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple, Protocol

import torch
from transformers import PreTrainedModel, TokenizersBackend, __version__

from topoviz.errors import TopovizError
from topoviz.llm.checkpoint import estimate_weight_bytes, load_causal_lm
from topoviz.llm.devices import get_free_bytes
from topoviz.llm.hub import find_checkpoint
from topoviz.llm.identity import compute_checkpoint_identity, hash_weights
from topoviz.llm.model_files import Checkpoint, compute_sampled_fingerprint
from topoviz.llm.tensor_identity import TENSOR_IDENTITY_PREFIX, compute_tensor_identity
from topoviz.llm.tokenizer import load_tokenizer
from topoviz.storage.disk_cache import read_text_entry, try_write_text_entry
from topoviz.storage.hashing import compute_digest
from topoviz.storage.paths import get_cache_directory


class Fingerprint(NamedTuple):
    identity: str
    sampled: str
    weights_hash: str
    revision: str | None = None


class StoredModel(NamedTuple):
    """What a study records about its model."""

    name: str
    revision: str | None
    dtype: str
    identity: str | None
    sampled: str

    @property
    def has_tensor_identity(self) -> bool:
        return (self.identity or "").startswith(TENSOR_IDENTITY_PREFIX)


class ModelSource(Protocol):
    key: str  # changes with everything in the model and tokenizer that changes hidden states

    @property
    def fingerprint(self) -> Fingerprint: ...

    def get_comparable_fingerprint(self, stored: StoredModel) -> Fingerprint:
        """Return this model's fingerprint of the kind that `stored` has, if there is one."""


class FileSource:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.fingerprint = compute_file_fingerprint(checkpoint)
        self.key = self.fingerprint.identity

    def get_comparable_fingerprint(self, stored: StoredModel) -> Fingerprint:
        if not stored.has_tensor_identity:
            return self.fingerprint
        dtype = getattr(torch, stored.dtype)
        return build_tensor_fingerprint(load_tensor_identity(self.checkpoint, self.key, dtype))


class MemorySource:
    """A model that the caller loaded. Its tensors are hashed only when a study needs that."""

    def __init__(
        self,
        name: str,
        causal_lm: PreTrainedModel,
        tokenizer: TokenizersBackend,
        key: str,
        hook_effect: str | None,
    ) -> None:
        self.name, self.causal_lm, self.tokenizer = name, causal_lm, tokenizer
        self.key, self.hook_effect = key, hook_effect
        self._fingerprints: dict[StoredModel, Fingerprint] = {}

    @cached_property
    def tensor_identity(self) -> str:
        identity = compute_tensor_identity(self.causal_lm, self.tokenizer)
        return f"{identity}-{self.hook_effect}" if self.hook_effect else identity

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """That of the files which the model was loaded from, unless it was edited since."""
        return self._match_files(self._find_own_checkpoints())

    def get_comparable_fingerprint(self, stored: StoredModel) -> Fingerprint:
        if stored.has_tensor_identity:
            return build_tensor_fingerprint(self.tensor_identity)
        if stored not in self._fingerprints:
            checkpoints = [find_checkpoint(stored.name, stored.revision)]
            checkpoints += self._find_own_checkpoints()
            self._fingerprints[stored] = self._match_files(checkpoints, stored.sampled)
        return self._fingerprints[stored]

    def _find_own_checkpoints(self) -> list[Checkpoint | None]:
        return [find_checkpoint(self.name, revision) for revision in (None, "main")]

    def _match_files(
        self, checkpoints: list[Checkpoint | None], sampled: str | None = None
    ) -> Fingerprint:
        """Return the fingerprint of the first checkpoint with these tensors, or else their own."""
        for checkpoint in filter(None, checkpoints):
            if sampled not in (None, compute_sampled_fingerprint(*checkpoint.directories)):
                continue
            with suppress(TopovizError):  # files that cannot be loaded are not this model's
                fingerprint, dtype = compute_file_fingerprint(checkpoint), self.causal_lm.dtype
                if self.tensor_identity == load_tensor_identity(
                    checkpoint, fingerprint.identity, dtype
                ):
                    return fingerprint
        return build_tensor_fingerprint(self.tensor_identity)


def compute_file_fingerprint(checkpoint: Checkpoint) -> Fingerprint:
    return Fingerprint(
        compute_checkpoint_identity(checkpoint),
        compute_sampled_fingerprint(*checkpoint.directories),
        "".join(map(hash_weights, checkpoint.directories)),
        checkpoint.revision,
    )


def build_tensor_fingerprint(tensor_identity: str) -> Fingerprint:
    digest = compute_digest(tensor_identity)
    return Fingerprint(tensor_identity, digest, digest)


@cache
def load_tensor_identity(checkpoint: Checkpoint, file_identity: str, dtype: torch.dtype) -> str:
    """Return the tensor identity of the files in `dtype`. They are loaded once, on the CPU."""
    memo_name = compute_digest("tensor identity", file_identity, dtype, __version__)
    memo_path = get_cache_directory() / "hashes" / memo_name
    if (identity := read_text_entry(memo_path)) is None:
        name = str(checkpoint.directories[-1])
        if estimate_weight_bytes(name, checkpoint, dtype) > get_free_bytes("cpu"):
            raise TopovizError(f"There is too little memory to compare {name} with a loaded model.")
        with torch.random.fork_rng(devices=[]):  # peft initialises an adapter before loading it
            causal_lm = load_causal_lm(name, checkpoint, "cpu", dtype)
        identity = compute_tensor_identity(causal_lm, load_tokenizer(name, checkpoint))
        try_write_text_entry(memo_path, identity)
    return identity
