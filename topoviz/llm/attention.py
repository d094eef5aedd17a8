"""Masked grouped-query attention on a CPU, without repeating keys and values for each head."""

from typing import Any

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

IMPLEMENTATION_NAME = "topoviz_sdpa"
UNSUPPORTED_OPTIONS = ("softcap", "position_bias")


def compute_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **kwargs: Any
) -> tuple[Tensor, None]:
    """Return the [row, token, head, dim] attention output, and no attention weights."""
    is_unsupported = any(kwargs.get(name) is not None for name in UNSUPPORTED_OPTIONS)
    # Without a mask, or for a single query token, transformers does not repeat keys either.
    if is_unsupported or mask is None or query.shape[2] == 1:
        return AttentionInterface()["sdpa"](module, query, key, value, mask, **kwargs)
    output = scaled_dot_product_attention(
        query, key, value, mask, scale=kwargs.get("scaling"), enable_gqa=True
    )
    return output.transpose(1, 2).contiguous(), None


def enable_grouped_attention(causal_lm: PreTrainedModel) -> None:
    if causal_lm._supports_attention_backend and causal_lm.config._attn_implementation == "sdpa":
        AttentionInterface.register(IMPLEMENTATION_NAME, compute_attention)
        AttentionMaskInterface.register(IMPLEMENTATION_NAME, AttentionMaskInterface()["sdpa"])
        causal_lm.set_attn_implementation(IMPLEMENTATION_NAME)
