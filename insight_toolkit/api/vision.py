"""The `segmenter` and `tracker` interfaces: they produce the labels that a backbone is trained on."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch

from insight_toolkit.common.options import Options


@dataclass(frozen=True)
class Footage:
    """The data and the device that segmenters and trackers are constructed with."""

    samples: np.ndarray
    """Frames sampled from the recording, uint8 RGB (frames, height, width, 3)."""
    device: torch.device


@dataclass(frozen=True)
class Detections:
    """The detections of one frame, one row each. There may be none."""

    boxes: np.ndarray
    """Integers (detections, 4): left, top, right and bottom in pixels. The last two are exclusive."""
    colors: np.ndarray
    """uint8 (detections, 3): the most frequent RGB color of each detection."""
    still: np.ndarray
    """bool (detections,): whether it is static throughout the footage, like a road marking."""

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Detections":
        return Detections(self.boxes[rows], self.colors[rows], self.still[rows])

    @classmethod
    def join(cls, parts: Sequence["Detections"]) -> Self:
        """Concatenate the rows of `parts`."""
        return cls(
            np.concatenate([np.empty((0, 4), int), *(part.boxes for part in parts)]),
            np.concatenate([np.empty((0, 3), np.uint8), *(part.colors for part in parts)]),
            np.concatenate([np.empty(0, bool), *(part.still for part in parts)]),
        )

    @classmethod
    def from_masks(cls, frame: np.ndarray, masks: np.ndarray) -> Self:
        """Return the detections of the non-empty `masks`, bool (detections, height, width), in `frame`."""
        boxes, colors = np.empty((len(masks), 4), int), np.empty((len(masks), 3), np.uint8)
        for row, mask in enumerate(masks):
            ys, xs = np.nonzero(mask)
            boxes[row] = xs.min(), ys.min(), xs.max() + 1, ys.max() + 1
            palette, counts = np.unique(frame[mask], axis=0, return_counts=True)
            colors[row] = palette[counts.argmax()]
        return cls(boxes, colors, np.zeros(len(masks), bool))


class Tracks(NamedTuple):
    """The tracked objects of one frame."""

    identities: np.ndarray
    """Integers (detections,), 0 or more: track ids, which are not reused before a reset."""
    detections: Detections


class Segmenter(ABC):
    """Detects objects without classifying them. Constructed as `cls(options, footage)`."""

    Options: ClassVar[type[Options]] = Options
    heavy: ClassVar[bool] = False
    """Whether a frame takes about a second on a CPU, where only `label.cpu_frames` are then labeled."""

    @abstractmethod
    def segment(self, frames: np.ndarray) -> list[Detections]:
        """Return the detections in each of `frames`, uint8 RGB (frames, height, width, 3), in any order."""


class Tracker(ABC):
    """Assigns track ids to detections, in bounded memory. Constructed as `cls(options, footage)`."""

    Options: ClassVar[type[Options]] = Options
    heavy: ClassVar[bool] = False
    """As for a segmenter."""

    @abstractmethod
    def reset(self) -> None:
        """Drop every track: the next frame starts another clip."""

    @abstractmethod
    def update(self, frame: np.ndarray, detections: Detections | None) -> Tracks:
        """Advance the tracks to `frame`, uint8 RGB (height, width, 3).

        On a keyframe, `detections` that match no track start new ones. Between keyframes `detections` is
        None, and the tracker locates its objects in `frame` itself.
        """
