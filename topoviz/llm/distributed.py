"""Shard work across the processes of `accelerate launch`, if there are several."""

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from accelerate import PartialState


def _get_process_state() -> PartialState | None:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return None
    import torch
    from accelerate import PartialState

    # One process trains while the others wait, which may take longer than the default timeout.
    return PartialState(cpu=not torch.cuda.is_available(), timeout=timedelta(days=1))


def get_process_shard[T](items: Sequence[T]) -> Sequence[T]:
    """Return this process's contiguous slice, so that sorted questions still share prefixes."""
    state = _get_process_state()
    if state is None:
        return items
    shard_size = -(-len(items) // state.num_processes)
    return items[state.process_index * shard_size : (state.process_index + 1) * shard_size]


def wait_for_processes() -> None:
    if state := _get_process_state():
        state.wait_for_everyone()


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"
