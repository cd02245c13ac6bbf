"""Masks from FastSAM (Zhao et al., 2023), the paper's segmenter. ultralytics is licensed AGPL-3.0."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np
import torch
from pydantic import Field

from insight_toolkit import api

ENVIRONMENT = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "ULTRALYTICS_SAFE_LOAD": "true"}
"""By default, ultralytics sends telemetry, installs packages, and runs any code in a weights file."""
THREAD_VARIABLES = ("OMP_NUM_THREADS", "NUMEXPR_MAX_THREADS")


@contextmanager
def _preserve_thread_settings() -> Iterator[None]:
    """Undo the process-wide thread limits that ultralytics sets on import and on its first prediction."""
    torch_count, opencv_count = torch.get_num_threads(), cv2.getNumThreads()
    variables = {name: os.environ[name] for name in THREAD_VARIABLES if name in os.environ}
    try:
        yield
    finally:
        for name in THREAD_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(variables)
        torch.set_num_threads(torch_count)
        cv2.setNumThreads(opencv_count)


class FastSam(api.Segmenter):
    """Runs FastSAM in its segment-everything mode. Raises `UserError` if the weights do not load."""

    heavy = True

    class Options(api.Options):
        weights: str = Field("FastSAM-s.pt", min_length=1)
        """FastSAM-s.pt or FastSAM-x.pt, which are downloaded, or a path."""
        image_size: int = Field(1024, ge=32, le=4096, multiple_of=32)
        """Frames are resized to this."""
        confidence: float = Field(0.4, ge=0, le=1)
        overlap: float = Field(0.9, ge=0, le=1)
        """The IoU threshold of non-maximum suppression."""
        max_size: float = Field(0.25, gt=0, le=1)
        """Anything wider or taller than this fraction of the frame's longer side is scenery."""
        batch_size: int = Field(8, ge=1, le=256)

    @_preserve_thread_settings()
    def __init__(self, options: Options, footage: api.Footage) -> None:
        for name, value in ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        from ultralytics import FastSAM

        self.options, self.device = options, footage.device
        try:
            self.model = FastSAM(options.weights)
        except Exception as error:  # A failed download or a damaged pickle may raise anything.
            raise api.UserError(
                f"The weights {options.weights} could not be loaded: {error}\n"
                "Finished stages are kept, and the same command resumes after them."
            ) from error

    @_preserve_thread_settings()
    def segment(self, frames: np.ndarray) -> list[api.Detections]:
        options, detections = self.options, []
        for start in range(0, len(frames), options.batch_size):
            batch = frames[start : start + options.batch_size]
            results = self.model.predict(
                list(np.ascontiguousarray(batch[..., ::-1])),  # It takes arrays as BGR.
                device=self.device,
                imgsz=options.image_size,
                conf=options.confidence,
                iou=options.overlap,
                retina_masks=True,
                verbose=False,
            )
            detections += [
                self._convert_masks(frame, result.masks) for frame, result in zip(batch, results, strict=True)
            ]
        return detections

    def _convert_masks(self, frame: np.ndarray, result: Any) -> api.Detections:
        if result is None:
            return api.Detections.join([])
        masks = result.data.bool().cpu().numpy()
        detections = api.Detections.from_masks(frame, masks[masks.any(axis=(1, 2))])
        sizes = detections.boxes[:, 2:] - detections.boxes[:, :2]
        return detections[sizes.max(axis=1) <= self.options.max_size * max(frame.shape[:2])]
