"""Apply LoRA and other weight adapters with peft, which is imported only for them."""

from pathlib import Path

from torch import nn
from transformers import PreTrainedModel

from topoviz.errors import TopovizError


def apply_adapter(causal_lm: PreTrainedModel, directory: Path) -> None:
    """Add the adapter's layers to `causal_lm`. A missing or unused tensor is a RuntimeError.

    The layers are not merged, since a merge in 16 bits would round the adapter's update.
    """
    from peft import PeftModel

    peft_model = PeftModel.from_pretrained(
        causal_lm, directory, torch_device="cpu", strict_adapter_check="error"
    )
    unwrap_adapter_model(peft_model)  # rejects an adapter that needs the wrapper


def unwrap_adapter_model(model: nn.Module) -> nn.Module:
    """Return the model inside a `PeftModel`, with its adapter layers, or else `model`."""
    if not hasattr(type(model), "get_base_model"):
        return model
    from peft import PeftModel

    if not isinstance(model, PeftModel):
        return model
    config = model.active_peft_config
    # These act in PeftModel.forward, and not in the model's layers.
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise TopovizError(
            "Adapters that add virtual tokens or need invocation tokens are not supported."
        )
    return model.get_base_model()
