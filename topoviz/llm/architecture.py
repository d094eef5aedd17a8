"""What a model's structure and configuration allow, without naming any architecture."""

from math import inf

from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.cache_utils import get_layer_types_and_kwargs

from topoviz.errors import TopovizError

MASKABLE_IMPLEMENTATIONS = ("eager", "sdpa")
# "dummy" is a layer without a cache of its own, such as one that reuses another's keys and values.
MASKABLE_LAYER_TYPES = {"full_attention", "sliding_attention", "chunked_attention", "dummy"}


def find_decoder_blocks(decoder: nn.Module, layer_count: int) -> list[nn.Module]:
    for module in decoder.modules():
        if isinstance(module, nn.ModuleList) and len(module) == layer_count:
            return list(module)
    raise TopovizError(f"{type(decoder).__name__} has no list of {layer_count} decoder blocks.")


def get_max_shared_length(causal_lm: PreTrainedModel) -> float:
    """Return the length up to which sequences can share a pass through a custom mask.

    A custom mask overrides a sliding window, and recurrent layers ignore it.
    """
    if not causal_lm._supports_attention_backend:
        return 0
    config = causal_lm.config.get_text_config()
    layer_types, layer_options = get_layer_types_and_kwargs(config)
    is_maskable = config._attn_implementation in MASKABLE_IMPLEMENTATIONS
    if not is_maskable or not set(layer_types) <= MASKABLE_LAYER_TYPES:
        return 0
    windows = [options.get("sliding_window") or inf for options in layer_options]
    return min(get_fixed_rope_length(config), *windows)


def get_fixed_rope_length(config: PreTrainedConfig) -> float:
    """Return the length beyond which a token's rotary embedding depends on the longest sequence."""
    parameters = getattr(config, "rope_parameters", None) or {}
    if parameters.get("rope_type") == "longrope":
        return parameters["original_max_position_embeddings"]
    return inf
