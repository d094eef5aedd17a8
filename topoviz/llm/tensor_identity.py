"""Identify a model by its tensors in memory, whatever their device and floating-point dtype."""

import hashlib
import json
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, TokenizersBackend

from topoviz.llm.identity import TOKENIZER_KEYS, drop_ignored_keys, hash_json
from topoviz.parallel import map_in_threads
from topoviz.storage.hashing import compute_digest

TENSOR_IDENTITY_PREFIX = "tensors-"  # distinguishes it from an identity of files
# Training code and callers set these on a loaded model. They do not change hidden states.
RUNTIME_CONFIG_KEYS = ("bos_token_id", "eos_token_id", "output_attentions", "output_hidden_states")
ADAPTER_ATTRIBUTES = ("active_adapters", "disable_adapters", "merged_adapters", "scaling")
CHECKSUM_COLUMN_COUNT = 1021  # a prime, so that no tensor's rows align with it


def compute_tensor_identity(causal_lm: PreTrainedModel, tokenizer: TokenizersBackend) -> str:
    tensors = dict(sorted(causal_lm.state_dict().items()))
    hashes = dict(zip(tensors, map_in_threads(hash_tensor, tensors.values()), strict=True))
    tokenizer_json = json.loads(tokenizer.backend_tokenizer.to_str())
    tokenizer_hash = hash_json([tokenizer_json.get(key) for key in TOKENIZER_KEYS])
    return TENSOR_IDENTITY_PREFIX + compute_digest(
        hashes, hash_structure(causal_lm), tokenizer_hash
    )


def hash_structure(causal_lm: PreTrainedModel) -> str:
    """Hash the configuration, and each module's class, float attributes and adapter state."""
    config = json.loads(causal_lm.config.to_json_string(use_diff=False), parse_int=float)
    config = {key: value for key, value in config.items() if key not in RUNTIME_CONFIG_KEYS}
    modules = [(name, *describe_module(module)) for name, module in causal_lm.named_modules()]
    return compute_digest(hash_json(drop_ignored_keys(config)), sorted(modules))


def describe_module(module: nn.Module) -> Iterator[object]:
    yield type(module).__name__
    yield sorted(item for item in vars(module).items() if isinstance(item[1], float))
    if hasattr(module, "base_layer"):  # a peft layer
        yield [getattr(module, name, None) for name in ADAPTER_ATTRIBUTES]


def hash_tensor(tensor: Tensor) -> str:
    """Hash the values in the narrowest of bfloat16 and float32 that holds them."""
    if tensor.is_floating_point() and tensor.dtype != torch.bfloat16:
        tensor = tensor.float()
        if torch.equal((narrow := tensor.bfloat16()).float(), tensor):
            tensor = narrow
    data = view_bytes(tensor).cpu().numpy()
    return f"{tuple(tensor.shape)} {hashlib.sha256(data.data).hexdigest()}"


def compute_checksum(tensor: Tensor) -> str:
    """Detect an edit at memory speed, on the tensor's own device.

    torch's version counter cannot be used: it misses a write through `tensor.data`.
    """
    data = view_bytes(tensor)
    row_bytes = 8 * CHECKSUM_COLUMN_COUNT
    length = len(data) // row_bytes * row_bytes
    parts = [data[length:]]
    if length:
        aligned = data[:length] if data.storage_offset() % 8 == 0 else data[:length].clone()
        words = aligned.view(torch.int64).view(-1, CHECKSUM_COLUMN_COUNT)
        parts += [words.sum(0), words.sum(1)]
    return compute_digest(*(part.cpu().numpy() for part in parts))


def view_bytes(tensor: Tensor) -> Tensor:
    return tensor.detach().contiguous().view(-1).view(torch.uint8)
