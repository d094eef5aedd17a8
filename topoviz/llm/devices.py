"""Choose a model's device and dtype, and measure and release device memory."""

import gc
import os
from pathlib import Path

import psutil
import torch

from topoviz.errors import TopovizError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
CGROUP_LIMIT_FILES = (  # of cgroup v2 and v1
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def choose_device(device: str | None) -> str:
    """Validate `device`, or return the fastest available one if it is None."""
    if device is None:
        if torch.cuda.is_available():
            return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
        return "mps" if torch.backends.mps.is_available() else "cpu"
    availability = {
        "auto": True,
        "cpu": True,
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
    }
    if not availability.get(device.partition(":")[0]):
        choices = ", ".join(name for name, is_available in availability.items() if is_available)
        raise TopovizError(f"The device {device!r} is not available. Choose from: {choices}.")
    return device if device != "auto" or availability["cuda"] else choose_device(None)


def choose_dtype(dtype: str | None, device: str) -> torch.dtype:
    """Return the named dtype. The default is bfloat16 on a GPU that supports it, else float32."""
    if dtype is None:
        is_cuda = device.startswith(("cuda", "auto"))
        has_bfloat16 = is_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_bfloat16 else torch.float32
    if dtype not in DTYPES:
        raise TopovizError(f"Unknown dtype {dtype!r}. Choose from: {', '.join(DTYPES)}.")
    return DTYPES[dtype]


def get_memory_pools(device: str) -> set[str]:
    """Return the devices whose memory `device` uses. An MPS device uses the CPU's."""
    if device == "auto":
        return {f"cuda:{index}" for index in range(torch.cuda.device_count())}
    if device == "cuda":
        return {f"cuda:{torch.cuda.current_device()}"}
    return {device if device.startswith("cuda") else "cpu"}


def get_free_bytes(device: str) -> int:
    return sum(
        get_free_cpu_bytes() if pool == "cpu" else torch.cuda.mem_get_info(pool)[0]
        for pool in get_memory_pools(device)
    )


def get_free_cpu_bytes() -> int:
    """Return the available memory, within a container's limit, which psutil does not see."""
    limits = [path.read_text().strip() for path in CGROUP_LIMIT_FILES if path.exists()]
    used_bytes = psutil.Process().memory_info().rss
    remainders = [max(int(limit) - used_bytes, 0) for limit in limits if limit.isdigit()]
    return min([psutil.virtual_memory().available, *remainders])


def release_memory() -> None:
    """Free unreachable tensors, and return torch's cached blocks so that they count as free."""
    gc.collect()
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()
