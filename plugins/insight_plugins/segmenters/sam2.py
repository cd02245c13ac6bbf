"""Masks from SAM 2 (Ravi et al., 2024)."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from insight_plugins.segmenters import sam2_model
from insight_plugins.segmenters.color import Color
from insight_toolkit import api

PROMPT_BATCH_SIZE = 32
"""Each prompt takes a copy of the image's features."""


class Sam2(api.Segmenter):
    """Prompts SAM 2 with the boxes of `color`: a grid of points would miss sprites of a few pixels."""

    heavy = True

    class Options(Color.Options):
        model: str = Field(sam2_model.DEFAULT_MODEL, min_length=1)
        """A name on the Hugging Face Hub, or a directory, with safetensors weights."""
        batch_size: int = Field(8, ge=1, le=256)
        """Frames that a GPU encodes at once."""

    def __init__(self, options: Options, footage: api.Footage) -> None:
        from transformers import Sam2Model

        self.model = sam2_model.load_model(Sam2Model, options.model, footage.device)
        self.proposer = Color(options, footage)
        self.batch_size = 1 if footage.device.type == "cpu" else options.batch_size

    @torch.inference_mode()
    def segment(self, frames: np.ndarray) -> list[api.Detections]:
        detections = self.proposer.segment(frames)
        # Static detections need no mask.
        indices = [index for index, proposals in enumerate(detections) if not proposals.still.all()]
        for start in range(0, len(indices), self.batch_size):
            batch = indices[start : start + self.batch_size]
            levels = self.model.get_image_embeddings(sam2_model.preprocess_frames(frames[batch], self.model))
            for row, index in enumerate(batch):
                features = [level[row : row + 1] for level in levels]
                detections[index] = self._refine_proposals(frames[index], features, detections[index])
        return detections

    def _refine_proposals(
        self, frame: np.ndarray, features: list[Tensor], proposals: api.Detections
    ) -> api.Detections:
        parts = [proposals[proposals.still]]
        moving = proposals[~proposals.still]
        for start in range(0, len(moving), PROMPT_BATCH_SIZE):
            batch = moving[start : start + PROMPT_BATCH_SIZE]
            prompts = sam2_model.scale_boxes(batch.boxes, frame, self.model)
            outputs = self.model(image_embeddings=features, input_boxes=prompts[None], multimask_output=False)
            masks = sam2_model.decode_masks(outputs.pred_masks[0], frame)
            kept = masks.any(axis=(1, 2))
            # A mask fills a sprite's holes, so the proposal has the more accurate color.
            boxes = api.Detections.from_masks(frame, masks[kept]).boxes
            parts.append(api.Detections(boxes, batch.colors[kept], batch.still[kept]))
        detections = api.Detections.join(parts)
        return detections[self.proposer.finder.is_small(detections.boxes)]
