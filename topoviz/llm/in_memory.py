"""Run a model that the caller loaded, through a copy of its modules that shares its tensors.

Hooks, evaluation mode and frozen weights then apply only to the copy.
"""

from collections.abc import Iterator
from copy import copy, deepcopy
from itertools import chain
from weakref import WeakKeyDictionary

import torch
from torch import nn
from transformers import GenerationMixin, PreTrainedModel, TokenizersBackend

from topoviz.errors import TopovizError
from topoviz.llm.adapter import unwrap_adapter_model
from topoviz.llm.hub import find_checkpoint, resolve_model_name
from topoviz.llm.kv_cache import iterate_tensors
from topoviz.llm.model import LanguageModel
from topoviz.llm.source import MemorySource
from topoviz.llm.tensor_identity import compute_checksum, hash_structure
from topoviz.llm.tokenizer import load_tokenizer, require_fast_tokenizer
from topoviz.storage.hashing import compute_digest

PROBE_TOKEN_COUNT = 16

# An entry is removed with the caller's model, so that deleting that model frees its memory.
_models: WeakKeyDictionary[nn.Module, tuple[object, LanguageModel]] = WeakKeyDictionary()


def wrap_loaded_model(
    model: object, tokenizer: object, device: str | None, dtype: str | None
) -> LanguageModel:
    """Return a `LanguageModel` of `model` as it is now. It is rebuilt after any edit."""
    causal_lm = require_causal_lm(model)
    require_placement(causal_lm, device, dtype)
    path = causal_lm.name_or_path
    name = resolve_model_name(path) if path else f"local:{type(causal_lm).__name__}"
    if tokenizer is not None:
        tokenizer = require_fast_tokenizer(name, tokenizer)
    tensors = dict(chain(causal_lm.named_parameters(), causal_lm.named_buffers()))
    if any(tensor.is_meta for tensor in tensors.values()):
        raise TopovizError(f"{name} has offloaded or unloaded weights. Load it onto a device.")
    hook_effect = hash_hook_effect(causal_lm)
    checksums = [(key, tensor.dtype, compute_checksum(tensor)) for key, tensor in tensors.items()]
    implementation = causal_lm.config.get_text_config()._attn_implementation
    key = compute_digest(
        checksums,
        hash_structure(causal_lm),
        list_integer_attributes(causal_lm),
        hook_effect,
        implementation,
    )
    signature = (
        key,
        [(tensor.data_ptr(), tensor.requires_grad) for tensor in tensors.values()],
        [id(hook) for hook in iterate_hooks(causal_lm)],
        repr(causal_lm.generation_config.eos_token_id),
        tokenizer and (id(tokenizer), len(tokenizer), tokenizer.special_tokens_map),
        tokenizer and repr(tokenizer.chat_template),
    )
    if causal_lm not in _models or _models[causal_lm][0] != signature:
        own_tokenizer = copy(tokenizer) if tokenizer else load_own_tokenizer(name)
        clone = clone_modules(causal_lm)
        source = MemorySource(name, clone, own_tokenizer, key, hook_effect)
        _models[causal_lm] = signature, LanguageModel(name, clone, own_tokenizer, source)
    return _models[causal_lm][1]


def require_causal_lm(model: object) -> PreTrainedModel:
    if isinstance(model, nn.Module):
        model = unwrap_adapter_model(getattr(model, "_orig_mod", model))  # of torch.compile
    is_generative = isinstance(model, PreTrainedModel) and isinstance(model, GenerationMixin)
    if (
        not isinstance(model, PreTrainedModel)
        or not is_generative
        or model.config.is_encoder_decoder
    ):
        raise TopovizError(
            "model must be a Hub id, a directory or a loaded transformers causal LM, "
            f"not {type(model).__name__}."
        )
    return model


def require_placement(causal_lm: PreTrainedModel, device: str | None, dtype: str | None) -> None:
    """Raise if `device` or `dtype` differs from the model's, since it is never moved or cast."""
    if device not in (None, "auto", causal_lm.device.type, str(causal_lm.device)):
        raise TopovizError(f"The loaded model is on {causal_lm.device}, not on device={device!r}.")
    if dtype is not None and f"torch.{dtype}" != str(causal_lm.dtype):
        raise TopovizError(f"The loaded model has {causal_lm.dtype}, not dtype={dtype!r}.")


def list_integer_attributes(model: nn.Module) -> list[tuple[str, int]]:
    """Return the modules' integers and flags, such as a window size, except the training mode."""
    items = chain.from_iterable(vars(module).items() for module in model.modules())
    return [
        (name, value)
        for name, value in items
        if isinstance(value, int) and name != "training" and not name.startswith("_")
    ]


def load_own_tokenizer(name: str) -> TokenizersBackend:
    if not (checkpoint := find_checkpoint(name) or find_checkpoint(name, "main")):
        raise TopovizError(f"The files of {name} are not on disk, so pass its tokenizer too.")
    return load_tokenizer(name, checkpoint)


def clone_modules(causal_lm: PreTrainedModel) -> PreTrainedModel:
    """Copy the modules and configuration, frozen and in evaluation mode. No tensor is copied."""
    attributes = [vars(module) for module in causal_lm.modules()]
    memo: dict[int, object] = {id(hook): hook for hook in iterate_hooks(causal_lm)}
    for tensor in iterate_tensors(attributes):
        is_trainable = isinstance(tensor, nn.Parameter) and tensor.requires_grad
        memo[id(tensor)] = nn.Parameter(tensor.detach(), False) if is_trainable else tensor
    return deepcopy(causal_lm, memo).eval()


def iterate_hooks(model: nn.Module) -> Iterator[object]:
    """Yield the caller's forward hooks, omitting those with which transformers records outputs."""
    for module in model.modules():
        for hook in (*module._forward_pre_hooks.values(), *module._forward_hooks.values()):
            if not getattr(hook, "__module__", "").startswith("transformers."):
                yield hook


def has_replaced_forward(module: nn.Module) -> bool:
    """Ignore the replacement with which accelerate moves inputs between devices."""
    return "forward" in vars(module) and "_hf_hook" not in vars(module)


@torch.inference_mode()
def hash_hook_effect(causal_lm: PreTrainedModel) -> str | None:
    """Hash the logits of a fixed input if the caller's hooks or replaced `forward` change them."""
    has_patch = any(map(has_replaced_forward, causal_lm.modules()))
    if not has_patch and not any(iterate_hooks(causal_lm)):
        return None
    clone = clone_modules(causal_lm)
    ids = torch.arange(PROBE_TOKEN_COUNT, device=clone.device)[None]
    logits = clone(input_ids=ids, use_cache=False).logits
    for module in clone.modules():
        module._forward_pre_hooks.clear()
        module._forward_hooks.clear()
        if has_replaced_forward(module):
            del module.forward
    if torch.equal(logits, clone(input_ids=ids, use_cache=False).logits):
        return None
    return compute_digest(logits.float().cpu().numpy())
