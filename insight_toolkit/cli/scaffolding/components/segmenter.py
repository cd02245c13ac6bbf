"""A segmenter: connected components of the difference from the median frame."""

import numpy as np
from pydantic import Field
from scipy import ndimage

from insight_toolkit import api


class Template(api.Segmenter):
    class Options(api.Options):
        threshold: int = Field(16, ge=0, le=255)
        """A pixel is foreground if a channel differs from the background by more than this."""

    def __init__(self, options: Options, footage: api.Footage) -> None:
        self.threshold = options.threshold
        self.background = np.median(footage.samples, axis=0)

    def segment(self, frames: np.ndarray) -> list[api.Detections]:
        return [api.Detections.from_masks(frame, self._compute_masks(frame)) for frame in frames]

    def _compute_masks(self, frame: np.ndarray) -> np.ndarray:
        labels, count = ndimage.label(np.abs(frame - self.background).max(axis=2) > self.threshold)
        return labels == np.arange(1, count + 1)[:, None, None]
