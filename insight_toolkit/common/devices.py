"""Device selection, host-to-device transfer and CPU thread limits."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import joblib
import numpy as np
import torch

from insight_toolkit.common.errors import UserError


def resolve_device(name: str) -> torch.device:
    """Return the device for `auto`, `cpu` or `cuda`. Raises `UserError` for `cuda` without a GPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("The device 'cuda' was requested, but torch finds no GPU. Use --device cpu.")
    return torch.device(name)


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Return `array` as a tensor on `device`, without a host synchronization. A CPU tensor shares memory."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def get_cpu_count() -> int:
    """Return the number of usable cores, given the CPU affinity, the container and OMP_NUM_THREADS."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(joblib.cpu_count(), int(limit))) if limit.isdecimal() else joblib.cpu_count()


@contextmanager
def limit_torch_threads(thread_count: int) -> Iterator[None]:
    """Limit torch to `thread_count` threads. Beside an emulator use 1: torch's idle workers busy-wait."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
