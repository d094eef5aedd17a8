"""Record and steer the residual stream with forward hooks on the decoder blocks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import get_ident
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from topoviz.arrays import Array
from topoviz.errors import Remedy, TopovizError
from topoviz.llm.intervention import Intervention

type Hook = Callable[[int, Tensor], Tensor]  # layer, [row, token, dim] -> [row, token, dim]
type BlockOutput = Tensor | tuple[Tensor, ...]


def bind_to_thread[Result](hook: Callable[..., Result]) -> Callable[..., Result | None]:
    """Wrap a torch hook so that it ignores the forward passes of other threads."""
    thread_id = get_ident()
    return lambda *arguments: hook(*arguments) if get_ident() == thread_id else None


@contextmanager
def register_hooks(blocks: Sequence[nn.Module], hooks: Mapping[int, Hook]) -> Iterator[None]:
    """Apply `hooks`, keyed by 1-based layer, to the block outputs of the calling thread."""

    def apply_hook(
        layer: int, block: nn.Module, _inputs: object, output: BlockOutput
    ) -> BlockOutput:
        if isinstance(output, tuple):
            return (hooks[layer](layer, output[0]), *output[1:])
        if output.ndim == 3:
            return hooks[layer](layer, output)
        streams, index = list(output), get_active_stream_index(block)
        streams[index] = hooks[layer](layer, streams[index])
        return torch.stack(streams)

    with ExitStack() as stack:
        for layer in hooks:
            hook = bind_to_thread(partial(apply_hook, layer))
            stack.enter_context(blocks[layer - 1].register_forward_hook(hook))
        yield


def get_active_stream_index(block: nn.Module) -> int:
    """Return the stream of a [stream, row, token, dim] output that attention and the MLP read."""
    index = getattr(getattr(block, "config", None), "altup_active_idx", None)
    if index is None:
        raise TopovizError(f"{type(block).__name__} has no single residual stream to analyse.")
    return index


class HiddenStateRecorder:
    """Records every block's output in a forward pass of one row."""

    def __init__(self, layer_count: int) -> None:
        self.layer_count = layer_count
        self.outputs: list[Tensor] = []

    @property
    def hooks(self) -> dict[int, Hook]:
        # Not an attribute: the reference cycle would keep the tensors until a garbage collection.
        return dict.fromkeys(range(1, self.layer_count + 1), self.record_output)

    def record_output(self, layer: int, states: Tensor) -> Tensor:
        self.outputs.append(states[0])
        return states

    def stack_states(self) -> Array:
        """Return the recorded hidden states as float32 [layer, token, dim]."""
        states = torch.stack([output.cpu() for output in self.outputs]).float().numpy()
        if not np.isfinite(states.sum()):
            raise TopovizError(
                f"The model's hidden states overflowed. {Remedy.WIDEN_DTYPE.format()}."
            )
        return states


def compute_low_rank_shift(states: Tensor, down: Tensor, up: Tensor) -> Tensor:
    """Return (h / |h|) · down · up for each hidden state h in `states` [..., dim]."""
    return normalize(states.float(), dim=-1) @ down.to(states.device) @ up.to(states.device)


class LowRankTerm(NamedTuple):
    alphas: Tensor  # [row, 1, 1], zero for the rows that do not use this map
    down: Tensor  # [dim, rank]
    up: Tensor  # [rank, dim]


class Erasure(NamedTuple):
    is_applied: Tensor  # [row, 1]
    basis: Tensor  # [direction, dim], orthonormal


class Steerer:
    """Applies one intervention to each row. Rows may differ in method, layer and α."""

    def __init__(
        self, interventions: Sequence[Intervention | None], hidden_size: int, device: torch.device
    ) -> None:
        row_count = len(interventions)
        self.vectors: dict[int, Tensor] = {}  # layer -> [row, 1, dim]
        self.low_rank_terms: dict[int, dict[str, LowRankTerm]] = {}  # by layer and map key
        self.erasures: dict[int, dict[Intervention, Erasure]] = {}  # by layer
        for row, intervention in enumerate(interventions):
            if intervention is None:
                continue
            for index, layer in enumerate(intervention.layers):
                if layer not in self.vectors:
                    self.vectors[layer] = torch.zeros(row_count, 1, hidden_size, device=device)
                    self.low_rank_terms[layer], self.erasures[layer] = {}, {}
                vector = torch.tensor(intervention.vectors[index])
                self.vectors[layer][row] = intervention.alpha * vector
                if low_rank := intervention.low_rank:
                    terms = self.low_rank_terms[layer]
                    if low_rank.key not in terms:
                        terms[low_rank.key] = LowRankTerm(
                            torch.zeros(row_count, 1, 1, device=device),
                            torch.tensor(low_rank.down[index], device=device),
                            torch.tensor(low_rank.up[index], device=device),
                        )
                    terms[low_rank.key].alphas[row] = intervention.alpha
                if intervention.erased is not None and intervention not in self.erasures[layer]:
                    self.erasures[layer][intervention] = Erasure(
                        torch.tensor([[i is intervention] for i in interventions], device=device),
                        torch.tensor(intervention.erased[index], device=device).float(),
                    )

    def build_hooks(self, rows: Tensor, is_steered: Tensor) -> dict[int, Hook]:
        """Build hooks for a batch of `rows`, which steer where `is_steered` [row, token] is set."""

        def steer_states(layer: int, states: Tensor) -> Tensor:
            for is_applied, basis in self.erasures[layer].values():
                basis = basis.to(states.device)
                remainder = states - states.float() @ basis.T @ basis
                mask = is_applied[rows].to(states.device) & is_steered.to(states.device)
                states = torch.where(mask[..., None], remainder.to(states.dtype), states)
            shift = self.vectors[layer][rows].to(states.device)
            for alphas, down, up in self.low_rank_terms[layer].values():
                low_rank_shift = compute_low_rank_shift(states, down, up)
                shift = shift + alphas[rows].to(states.device) * low_rank_shift
            return states + (shift * is_steered[..., None].to(states.device)).to(states.dtype)

        return dict.fromkeys(self.vectors, steer_states)
