"""Skips perception in episodes that repeat themselves.

Such an episode cannot simply end, because a hidden timer may break the cycle: Breakout's does after 65,536
frames. Nor does the emulator's state repeat, since games count frames. So the emulator keeps running.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from insight_toolkit.observations.encoder import EncodedObservation

MAX_ENTRY_COUNT = 2048
"""An entry holds a prepared frame stack, which is about 100 KB with the default backbone."""


class ObservationCache:
    """Memoizes the encoder for one environment at a time, by its previous inputs, the action and the frame.

    For each step call `lookup`, and then `store` if that missed. Call `reset` after any other step.
    """

    def __init__(self) -> None:
        self._entries: dict[tuple[bytes, int, int], tuple[bytes, EncodedObservation]] = {}
        self.reset()

    def reset(self) -> None:
        self._input_digests: Sequence[bytes] = ()

    def lookup(self, actions: np.ndarray, frames: np.ndarray) -> EncodedObservation | None:
        """Return the observation after `actions` led to `frames`, if every environment's is known."""
        # Twice as fast as SHA-256. Its 64 bits only separate frames that follow equal inputs and actions.
        frame_hashes = (hash(frame.tobytes()) for frame in frames)
        self._keys = list(zip(self._input_digests, actions.tolist(), frame_hashes, strict=False))
        if not self._keys or not all(key in self._entries for key in self._keys):
            return None
        self._input_digests, rows = zip(*(self._entries[key] for key in self._keys), strict=True)
        return _concatenate(rows)

    def store(self, observation: EncodedObservation) -> None:
        """Record the `observation` that the latest `lookup` missed."""
        arrays = [tensor.cpu().numpy() for tensor in observation.inputs]
        self._input_digests = [_compute_digest(*row) for row in zip(*arrays, strict=True)]
        if len(self._entries) >= MAX_ENTRY_COUNT:
            self._entries.clear()
        for row, key in enumerate(self._keys):
            if key not in self._entries:
                indices = torch.tensor([row], device=observation.variables.device)
                self._entries[key] = (self._input_digests[row], observation.select_envs(indices))


def _compute_digest(*arrays: np.ndarray) -> bytes:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()


def _concatenate(rows: Sequence[Any]) -> Any:
    """Concatenate tensors, or nested named tuples of them."""
    if len(rows) == 1:
        return rows[0]
    if isinstance(rows[0], torch.Tensor):
        return torch.cat(list(rows))
    return type(rows[0])(*map(_concatenate, zip(*rows, strict=True)))
