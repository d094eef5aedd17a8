"""Compute the linear layers once for tokens that have equal hidden states.

Up to the first steered layer, a token's hidden state depends only on the preceding tokens. Rows
that apply different interventions to one question share that work until their responses diverge.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from topoviz.arrays import Array
from topoviz.llm.hooks import bind_to_thread
from topoviz.llm.linear import PackedLinear

MIN_DUPLICATE_COUNT = 6  # with fewer, gathering and scattering cost more than they save


@contextmanager
def deduplicate_tokens(blocks: Sequence[nn.Module], node_ids: Array) -> Iterator[None]:
    """Within `blocks`, compute tokens with equal `node_ids` [row, token] only once."""
    _, first, inverse = np.unique(node_ids.ravel(), return_index=True, return_inverse=True)
    unique_indices, inverse_indices = torch.from_numpy(first), torch.from_numpy(inverse)

    # The shapes are checked because a mixture-of-experts layer receives a subset of the tokens.
    def gather_unique(_layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor | None:
        if inputs[0].shape[:-1] != node_ids.shape:
            return None
        return inputs[0].flatten(0, 1).index_select(0, unique_indices)[None]

    def scatter_unique(_layer: nn.Module, _inputs: object, output: Tensor) -> Tensor | None:
        if output.shape[:-1] != (1, len(first)):
            return None
        return output[0].index_select(0, inverse_indices).unflatten(0, node_ids.shape)

    with ExitStack() as stack:
        if node_ids.size - len(first) >= max(MIN_DUPLICATE_COUNT, node_ids.size / 10):
            pre_hook, hook = bind_to_thread(gather_unique), bind_to_thread(scatter_unique)
            for layer in (module for block in blocks for module in block.modules()):
                if isinstance(layer, PackedLinear):
                    stack.enter_context(layer.register_forward_pre_hook(pre_hook))
                    stack.enter_context(layer.register_forward_hook(hook))
        yield
