"""Load a causal LM's weights, and reject a checkpoint that is incomplete or damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from pickle import UnpicklingError
from textwrap import shorten
from typing import TypedDict, cast

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel
from transformers.utils import logging

from topoviz.errors import TopovizError
from topoviz.llm.adapter import apply_adapter
from topoviz.llm.model_files import Checkpoint, list_weight_files

MAX_REASON_LENGTH = 400  # a library may list every tensor's name
LOAD_ERRORS = (EOFError, OSError, RuntimeError, SafetensorError, UnpicklingError, ValueError)


class LoadingInfo(TypedDict):
    missing_keys: set[str]
    mismatched_keys: set[tuple[str, torch.Size, torch.Size]]


def estimate_weight_bytes(name: str, checkpoint: Checkpoint, dtype: torch.dtype) -> int:
    """Return the size of the model's parameters in `dtype`, without allocating them."""
    with translate_load_errors(name), torch.device("meta"):
        config = AutoConfig.from_pretrained(checkpoint.base, trust_remote_code=False)
        if getattr(config, "quantization_config", None):
            return sum(path.stat().st_size for path in list_weight_files(checkpoint.base))
        meta_model = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    return meta_model.num_parameters() * dtype.itemsize


def load_causal_lm(
    name: str, checkpoint: Checkpoint, device: str, dtype: torch.dtype
) -> PreTrainedModel:
    """Load `checkpoint` with frozen weights, in evaluation mode."""
    logging.disable_progress_bar()
    with translate_load_errors(name), suppress_load_report():
        result = AutoModelForCausalLM.from_pretrained(
            checkpoint.base,
            dtype=dtype,
            device_map=device,
            trust_remote_code=False,
            ignore_mismatched_sizes=True,  # rejected below, with the tensor's name
            output_loading_info=True,
        )
    # transformers' annotations ignore output_loading_info.
    causal_lm, loading_info = cast(tuple[PreTrainedModel, LoadingInfo], result)
    # transformers initialises these tensors randomly. Tied tensors are not among them.
    invalid_tensors = {
        "missing": loading_info["missing_keys"],
        "of another shape than config.json gives": {
            tensor_name for tensor_name, *_ in loading_info["mismatched_keys"]
        },
    }
    for problem, tensor_names in invalid_tensors.items():
        if tensor_names:
            raise TopovizError(
                f"The checkpoint of {name} has {len(tensor_names)} tensor(s) {problem}, "
                f"such as {min(tensor_names)}. Save or download it again."
            )
    if checkpoint.adapter:
        with translate_load_errors(name):
            apply_adapter(causal_lm, checkpoint.adapter)
    return causal_lm.eval().requires_grad_(False)


@contextmanager
def translate_load_errors(name: str) -> Iterator[None]:
    """Raise a library's error about the files of model `name` as a one-line `TopovizError`."""
    try:
        yield
    except ImportError as error:
        reason = " ".join(str(error).split())  # the package may be named after the first line
        raise TopovizError(f"{name} needs a package that is not installed: {reason}") from error
    except LOAD_ERRORS as error:
        first_line = str(error).strip().partition("\n")[0] or type(error).__name__
        reason = shorten(first_line, MAX_REASON_LENGTH, placeholder=" …")
        raise TopovizError(f"{name} cannot be loaded as a causal LM: {reason}") from error


@contextmanager
def suppress_load_report() -> Iterator[None]:
    """Hide the multi-line table that transformers logs for missing and unused tensors."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
