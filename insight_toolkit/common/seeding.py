"""Seed derivation, and the global random number generators."""

import random
import zlib
from typing import Any

import numpy as np
import torch


def derive_seeds(run_seed: int, seed_namespace: str, count: int) -> np.ndarray:
    """Return `count` seeds below 2**31, independent of those of any other `run_seed` or `seed_namespace`.

    Stored scores depend on the namespace strings, so the existing ones must not change.
    """
    sequence = np.random.SeedSequence([run_seed, zlib.crc32(seed_namespace.encode())])
    return (sequence.generate_state(count) >> 1).astype(np.int64)


def seed_global_generators(*entropy: int) -> None:
    """Seed the global generators of Python, NumPy and torch from the integers in `entropy`."""
    seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


class GlobalGenerators:
    """Exposes the state of the global generators to a checkpoint."""

    def state_dict(self) -> dict[str, Any]:
        state = {"python": random.getstate(), "numpy": np.random.get_state(), "torch": torch.get_rng_state()}
        return state | {"cuda": torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        random.setstate(state["python"])
        np.random.set_state(state["numpy"])
        torch.set_rng_state(state["torch"])
        if state["cuda"] is not None and torch.cuda.is_initialized():
            torch.cuda.set_rng_state(state["cuda"])
