"""Load each model once for all studies and threads, in an LRU cache bounded by free memory."""

import gc
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike, fspath
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from topoviz.errors import Remedy, TopovizError
from topoviz.llm.hub import download_model, resolve_model_name
from topoviz.llm.identity import FileSignature, get_checkpoint_signature
from topoviz.llm.model_files import ADAPTER_CONFIG, Checkpoint, is_adapter, read_base_model
from topoviz.progress import ProgressCallback, ignore_progress

if TYPE_CHECKING:
    import torch

    from topoviz.llm.model import LanguageModel

# Cached models are evicted until this much memory remains for activations and the KV cache.
HEADROOM_FRACTION = 0.5  # of the new model's weights
MIN_HEADROOM_BYTES = 2 * 10**9


class ModelKey(NamedTuple):
    checkpoint: Checkpoint
    signature: tuple[FileSignature, ...]
    device: str
    dtype: torch.dtype


_lock = Lock()
_models: OrderedDict[ModelKey, LanguageModel] = OrderedDict()  # least recently used first


def load_model(
    name: object,
    revision: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    progress: ProgressCallback = ignore_progress,
    *,
    tokenizer: object = None,
) -> LanguageModel:
    """Load a causal LM or adapter by Hub id, preset or directory, or wrap a loaded model.

    `device="auto"` shards the model over all GPUs. A loaded transformers or peft model is not
    modified, so it keeps its own device and dtype. Only it takes a `tokenizer`.
    """
    if not isinstance(name, str | PathLike):
        from topoviz.llm.in_memory import wrap_loaded_model

        with _lock:
            return wrap_loaded_model(name, tokenizer, device, dtype)
    if tokenizer is not None:
        raise TopovizError("A tokenizer can be passed only with a loaded model, not with a name.")
    name = resolve_model_name(fspath(name))
    with _lock:
        checkpoint = download_checkpoint(name, revision, progress)
        with pause_garbage_collection():
            from topoviz.llm.checkpoint import estimate_weight_bytes
            from topoviz.llm.devices import choose_device, choose_dtype

            # Defaults are resolved first, so that passing one explicitly is a cache hit.
            device = choose_device(device)
            signature = get_checkpoint_signature(checkpoint)
            key = ModelKey(checkpoint, signature, device, choose_dtype(dtype, device))
            if key not in _models:
                _evict_stale_models(key)
                _reserve_memory(name, device, estimate_weight_bytes(name, checkpoint, key.dtype))
                _models[key] = build_model(name, key)
        _models.move_to_end(key)
        return _models[key]


def download_checkpoint(
    name: str, revision: str | None = None, progress: ProgressCallback = ignore_progress
) -> Checkpoint:
    """Download the model, and its base model if it is an adapter."""
    directory = download_model(name, revision, progress)
    if not is_adapter(directory):
        return Checkpoint(directory)
    base_name, base_revision = read_base_model(directory)
    if not base_name:
        raise TopovizError(f"The {ADAPTER_CONFIG} of {name} has no base_model_name_or_path.")
    try:
        return Checkpoint(download_model(base_name, base_revision, progress), directory)
    except TopovizError as error:
        raise TopovizError(f"The adapter {name} needs its base model: {error}") from error


def build_model(name: str, key: ModelKey) -> LanguageModel:
    """Load the model from its files, with the CPU optimisations that modify its modules."""
    import torch

    from topoviz.llm.attention import enable_grouped_attention
    from topoviz.llm.checkpoint import load_causal_lm, translate_load_errors
    from topoviz.llm.linear import pack_linear_layers
    from topoviz.llm.model import LanguageModel
    from topoviz.llm.source import FileSource
    from topoviz.llm.tokenizer import load_tokenizer

    tokenizer = load_tokenizer(name, key.checkpoint)
    causal_lm = load_causal_lm(name, key.checkpoint, key.device, key.dtype)
    with translate_load_errors(name):
        source = FileSource(key.checkpoint)
    if not set(key.signature) <= set(get_checkpoint_signature(key.checkpoint)):
        raise TopovizError(f"The files of {name} changed while it was loading. Try again.")
    model = LanguageModel(name, causal_lm, tokenizer, source)
    if model.device.type == "cpu" and key.dtype == torch.float32:
        pack_linear_layers(causal_lm)
        enable_grouped_attention(causal_lm)
    return model


def _evict_stale_models(current: ModelKey) -> None:
    """Evict the models that were loaded from `current.checkpoint` before its files changed."""
    for key in list(_models):
        if key.checkpoint == current.checkpoint and key.signature != current.signature:
            del _models[key]


def _reserve_memory(name: str, device: str, weight_bytes: int) -> None:
    """Evict models in LRU order until `device` has memory for `weight_bytes` and the headroom."""
    from topoviz.llm.devices import get_free_bytes, get_memory_pools, release_memory

    target_bytes = weight_bytes + max(HEADROOM_FRACTION * weight_bytes, MIN_HEADROOM_BYTES)
    if get_free_bytes(device) < target_bytes:
        release_memory()  # garbage and cached blocks may suffice
    for key in list(_models):
        shares_memory = get_memory_pools(key.device) & get_memory_pools(device)
        if shares_memory and get_free_bytes(device) < target_bytes:
            del _models[key]
            release_memory()
    if (free_bytes := get_free_bytes(device)) < weight_bytes:
        raise TopovizError(
            f"{name} needs {weight_bytes / 1e9:.1f} GB and {device} has {free_bytes / 1e9:.1f} GB "
            f"free. {Remedy.REDUCE_MEMORY.format()}, or a smaller model."
        )


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Suspend automatic collections, which add a second to the import of torch."""
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
