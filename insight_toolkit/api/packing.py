"""Stores exact objects in the last bytes of a frame.

With `observation: objects`, this lets them pass through every stage and buffer that handles frames.
"""

import numpy as np
from torch import Tensor

from insight_toolkit.api.perception import Objects

BYTES_PER_SLOT = 9
"""The presence, then the center and the size as four little-endian 16-bit fractions of the frame."""
MAX_CODE = 65535


def pack_objects(frame: np.ndarray, presence: np.ndarray, boxes: np.ndarray) -> None:
    """Write `presence` (slots,) and `boxes` (slots, 4), as in `Objects`, to the contiguous uint8 `frame`."""
    codes = np.rint(boxes.clip(0, 1) * MAX_CODE).astype("<u2").view(np.uint8)
    data = np.column_stack([presence.astype(np.uint8), codes]).ravel()
    frame.reshape(-1)[-len(data) :] = data


def unpack_objects(frames: Tensor, slot_count: int) -> Objects:
    """Invert `pack_objects` for uint8 `frames` (frames, height, width, 3)."""
    data = frames.flatten(1)[:, -BYTES_PER_SLOT * slot_count :].unflatten(1, (slot_count, -1)).float()
    return Objects(data[..., 0], (data[..., 1::2] + 256 * data[..., 2::2]) / MAX_CODE)
