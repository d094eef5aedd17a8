"""Faster float32 linear layers on x86 CPUs.

With few tokens in a pass, a CPU is limited by memory bandwidth. Checkpoints are saved in 16 bits,
so FBGEMM can store the same weights in half the memory and convert them as it multiplies. Inputs,
sums and outputs stay float32. A layer whose weights float16 cannot represent is not packed.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from typing import Protocol

import torch
from torch import Tensor, nn

quantized_ops = torch.ops.quantized  # a private API, whose operators are resolved on first use


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = quantized_ops.linear_prepack_fp16(linear.weight, linear.bias)
        self.packed_transpose: object = None  # set by the first backward pass
        self.in_features, self.out_features = linear.in_features, linear.out_features
        self.bias = linear.bias

    @cached_property
    def weight(self) -> Tensor:
        """Unpacked on first use, for the models that read a layer's weight directly."""
        with torch.inference_mode(False):  # training may use it later
            return quantized_ops.linear_unpack_fp16(self.packed)[0].float()

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad:
            return _PackedLinearFunction.apply(inputs, self)
        return quantized_ops.linear_dynamic_fp16(inputs, self.packed)


class _AutogradContext(Protocol):
    layer: PackedLinear


class _PackedLinearFunction(torch.autograd.Function):
    """Differentiates a `PackedLinear` with respect to its inputs."""

    @staticmethod
    def forward(ctx: _AutogradContext, inputs: Tensor, layer: PackedLinear) -> Tensor:
        ctx.layer = layer
        return quantized_ops.linear_dynamic_fp16(inputs, layer.packed)

    @staticmethod
    def backward(ctx: _AutogradContext, *gradients: Tensor) -> tuple[Tensor, None]:
        layer = ctx.layer
        if layer.packed_transpose is None:
            weight, _ = quantized_ops.linear_unpack_fp16(layer.packed)
            transpose = weight.float().T.contiguous()
            layer.packed_transpose = quantized_ops.linear_prepack_fp16(transpose, None)
        return quantized_ops.linear_dynamic_fp16(gradients[0], layer.packed_transpose), None


@cache
def is_packing_supported() -> bool:
    """Return whether this CPU and torch build can run every operator that `PackedLinear` uses."""
    try:
        if "fbgemm" not in torch.backends.quantized.supported_engines:
            return False
        packed = quantized_ops.linear_prepack_fp16(torch.eye(2), None)
        quantized_ops.linear_dynamic_fp16(torch.eye(2), packed)
        quantized_ops.linear_unpack_fp16(packed)
    except AttributeError, RuntimeError:
        return False
    return True


def is_representable_in_float16(weight: Tensor) -> bool:
    """Check the precision of a sample of rows, and the range of the whole matrix."""
    sample = weight[:: max(1, len(weight) // 16)]
    is_exact = (sample.half().float() - sample).abs().max() <= 1e-6 * sample.abs().max()
    return bool(is_exact and max(map(abs, weight.aminmax())) < torch.finfo(torch.half).max)


def pack_linear_layers(model: nn.Module) -> None:
    """Replace each `nn.Linear` in `model` with a `PackedLinear`, where that is possible."""
    if not is_packing_supported():
        return

    def pack_layer(name: str) -> None:
        linear = model.get_submodule(name)
        if isinstance(linear, nn.Linear) and is_representable_in_float16(linear.weight):
            model.set_submodule(name, PackedLinear(linear))

    names = [name for name, module in model.named_modules() if type(module) is nn.Linear]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(pack_layer, names))
