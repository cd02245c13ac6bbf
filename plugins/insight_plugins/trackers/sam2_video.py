"""Propagates masks between keyframes with SAM 2's video model, as DeAOT does in the paper."""

from typing import Any

import numpy as np
import torch
from pydantic import Field

from insight_plugins.segmenters import sam2_model
from insight_plugins.trackers.hungarian import Hungarian
from insight_toolkit import api

BOX_CORNER_LABELS = (2, 3)
"""The labels that tell SAM 2 that two points are the corners of a box."""


class Sam2Video(Hungarian):
    """Matches each keyframe's detections to the tracks, and prompts a new session with them.

    A session cannot add objects later and grows with each frame, so it is not reused.
    """

    heavy = True

    class Options(Hungarian.Options):
        model: str = Field(sam2_model.DEFAULT_MODEL, min_length=1)
        """A name on the Hugging Face Hub, or a directory, with safetensors weights."""

    def __init__(self, options: Options, footage: api.Footage) -> None:
        from transformers import Sam2VideoModel

        self.model = sam2_model.load_model(Sam2VideoModel, options.model, footage.device)
        super().__init__(options, footage)

    def reset(self) -> None:
        super().reset()
        self.session: Any = None
        self.step = 0

    def update(self, frame: np.ndarray, detections: api.Detections | None) -> api.Tracks:
        if detections is not None:
            self.session = None
        return super().update(frame, detections)

    def locate_tracks(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.session is None:
            if not (self.ages == 0).any():
                return np.empty(0, int), np.empty((0, 4), int)
            self._start_session()
        self.step += 1
        masks = self._propagate_masks(frame)
        session_ids = np.array(self.session.obj_ids)
        kept = masks.any(axis=(1, 2)) & np.isin(session_ids, self.track_ids)
        rows = (session_ids[kept, None] == self.track_ids).nonzero()[1]
        return rows, api.Detections.from_masks(frame, masks[kept]).boxes

    def _start_session(self) -> None:
        """Start a session on the previous frame, which was a keyframe."""
        from transformers import Sam2VideoInferenceSession

        device, visible_mask = self.model.device, self.ages == 0
        self.session = Sam2VideoInferenceSession(
            inference_device=device,
            inference_state_device=device,
            video_storage_device=device,
            dtype=torch.float32,
        )
        self.step = 0
        track_ids = self.track_ids[visible_mask].tolist()
        boxes = sam2_model.scale_boxes(self.detections.boxes[visible_mask], self.previous_frame, self.model)
        for track_id, box in zip(track_ids, boxes, strict=True):
            prompt = {
                "point_coords": box.view(1, 1, 2, 2),
                "point_labels": torch.tensor([[BOX_CORNER_LABELS]]),
            }
            self.session.add_point_inputs(self.session.obj_id_to_idx(track_id), 0, prompt)
        self.session.obj_with_new_inputs = track_ids
        self._propagate_masks(self.previous_frame)

    def _propagate_masks(self, frame: np.ndarray) -> np.ndarray:
        pixels = sam2_model.preprocess_frames(frame[None], self.model)
        outputs = self.model(self.session, frame_idx=self.step, frame=pixels)
        # The model attends to a bounded history, but the session would keep all of it.
        config = self.model.config
        expired_step = self.step - max(config.num_maskmem, config.max_object_pointers_in_encoder)
        self.session.processed_frames.pop(self.step - 1, None)
        for index, history in self.session.output_dict_per_obj.items():
            history["non_cond_frame_outputs"].pop(expired_step, None)
            self.session.frames_tracked_per_obj[index].pop(expired_step, None)
        return sam2_model.decode_masks(outputs.pred_masks, frame)
