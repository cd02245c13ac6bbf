"""Labels clips, in the label stage and during training."""

from typing import Any

import numpy as np
import torch

from insight_toolkit.api import Footage, Objects, Segmenter, Tracker
from insight_toolkit.common.devices import resolve_device
from insight_toolkit.config import RunConfig
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.perception.labeling import postprocessing
from insight_toolkit.perception.labeling.catalog import ClassCatalog, Classifier, find_dominant_color
from insight_toolkit.perception.labeling.novel_classes import NovelClassDetector
from insight_toolkit.perception.labeling.tracking import UNTRACKED, TrackedDetections, track_clip
from insight_toolkit.registry import create_component

MAX_FRAGMENT_GAP_PIXELS = 4
OCCLUSION_WINDOW_STEPS = 2
"""A missing single-instance object may be occluded if it is detected within this many steps."""


class ClipTracker:
    """The segmenter and tracker of `config`, calibrated on the frames `samples`."""

    def __init__(self, config: RunConfig, samples: np.ndarray) -> None:
        footage = Footage(samples, resolve_device(config.device))
        segmenter, tracker = config.segmenter, config.tracker
        self.segmenter: Segmenter = create_component("segmenter", segmenter.name, segmenter.options, footage)
        self.tracker: Tracker = create_component("tracker", tracker.name, tracker.options, footage)
        self.keyframe_interval = config.label.every
        self.is_slow = footage.device.type == "cpu" and (self.segmenter.heavy or self.tracker.heavy)

    def track(self, clip: np.ndarray) -> TrackedDetections:
        return track_clip(clip, self.segmenter, self.tracker, self.keyframe_interval)


class Labeler:
    """Labels clips with the classes of `catalog`. A reserved class may be filled, but slots never change."""

    def __init__(self, clip_tracker: ClipTracker, catalog: ClassCatalog) -> None:
        self._clip_tracker = clip_tracker
        self._novel_classes = NovelClassDetector()
        self._set_catalog(catalog)

    def label(self, clip: np.ndarray | torch.Tensor) -> Objects:
        """Label consecutive frames, uint8 (steps, height, width, 3).

        Heavy models on a CPU would stall training, so with those every presence is NaN.
        """
        if self._clip_tracker.is_slow:
            return self.make_unknown_labels(len(clip))
        frames = np.ascontiguousarray(torch.as_tensor(clip).cpu())
        tracked = self._clip_tracker.track(frames)
        if self.catalog.can_grow:
            frame_size = max(frames.shape[1:3])
            catalog = self._novel_classes.update_catalog(self.catalog, self._classifier, tracked, frame_size)
            if catalog is not self.catalog:
                self._set_catalog(catalog)
        return self.label_detections(frames, tracked)

    def label_detections(self, clip: np.ndarray, tracked: TrackedDetections) -> Objects:
        """Classify the detections `tracked` of `clip`, and assign them to the slots of their classes."""
        classifier, specs = self._classifier, self.catalog.things
        scenery_colors = np.array([find_dominant_color(frame[None], self.catalog.ground) for frame in clip])
        class_ids = classifier.classify(tracked.detections, scenery_colors[tracked.steps])
        classified = postprocessing.split_merged_detections(clip, tracked, class_ids, classifier)
        if PLAYER in specs and specs[PLAYER].looks:
            player_id = list(specs).index(PLAYER)
            classified = postprocessing.recover_missing_detection(clip, *classified, classifier, player_id)
        tracked, class_ids = postprocessing.merge_fragments(*classified, classifier)

        ends = np.cumsum([kind.capacity for kind in self.kinds])
        presence = np.zeros((len(clip), ends[-1]), np.float32)
        corners = np.zeros((*presence.shape, 4), np.float32)
        for class_id, (kind, end) in enumerate(zip(self.kinds, ends, strict=True)):
            rows, slots = np.flatnonzero(class_ids == class_id), slice(end - kind.capacity, end)
            if len(rows):
                fill = _fill_single_slot if kind.capacity == 1 else _fill_slots
                rows = rows[np.argsort(tracked.steps[rows], kind="stable")]
                fill(tracked, rows, presence[:, slots], corners[:, slots])
        top_left, bottom_right = corners[..., :2], corners[..., 2:]
        boxes = np.concatenate([(top_left + bottom_right) / 2, bottom_right - top_left], axis=-1)
        boxes /= np.array(clip.shape[2:0:-1] * 2, np.float32)
        return Objects(torch.from_numpy(presence), torch.from_numpy(boxes))

    def make_unknown_labels(self, *shape: int) -> Objects:
        """Return labels of NaN presence for a batch of frames of `shape`."""
        shape += (sum(kind.capacity for kind in self.kinds),)
        return Objects(torch.full(shape, torch.nan), torch.zeros(*shape, 4))

    def state_dict(self) -> dict[str, Any]:
        """Return the catalog and the evidence for novel classes, as JSON data."""
        state = {"catalogue": self.catalog.model_dump(mode="json")}
        return state | ({"newcomers": self._novel_classes.state_dict()} if self.catalog.can_grow else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._set_catalog(ClassCatalog.model_validate(state["catalogue"]))
        if self.catalog.can_grow:
            self._novel_classes.load_state_dict(state["newcomers"])

    def _set_catalog(self, catalog: ClassCatalog) -> None:
        self.catalog, self.kinds = catalog, catalog.kinds
        self._classifier = Classifier(list(catalog.things.values()), catalog.ground)


def _fill_single_slot(
    tracked: TrackedDetections, rows: np.ndarray, presence: np.ndarray, corners: np.ndarray
) -> None:
    steps, boxes = tracked.steps[rows], tracked.detections.boxes[rows]
    presence[np.abs(np.arange(len(presence))[:, None] - steps).min(axis=1) <= OCCLUSION_WINDOW_STEPS] = np.nan
    presence[steps], corners[steps, 0] = 1, boxes
    for step in set(steps[1:][steps[1:] == steps[:-1]]):
        starts, ends = np.hsplit(boxes[steps == step], 2)
        if (starts.max(axis=0) - ends.min(axis=0)).max() <= MAX_FRAGMENT_GAP_PIXELS:
            corners[step] = *starts.min(axis=0), *ends.max(axis=0)
        else:
            presence[step], corners[step] = np.nan, 0


def _fill_slots(
    tracked: TrackedDetections, rows: np.ndarray, presence: np.ndarray, corners: np.ndarray
) -> None:
    steps, boxes, track_ids = tracked.steps[rows], tracked.detections.boxes[rows], tracked.track_ids[rows]
    # With more detections than slots, the largest are the most likely to be complete objects.
    order = np.lexsort((-(boxes[:, 2:] - boxes[:, :2]).prod(axis=1), steps))
    ranks = np.arange(len(rows)) - np.searchsorted(steps, steps)
    kept = ranks < presence.shape[1]
    presence[steps[kept], ranks[kept]], corners[steps[kept], ranks[kept]] = 1, boxes[order][kept]

    # An instance that is visible before and after a frame is occluded in it, so the empty slots are unknown.
    tracked_mask = track_ids != UNTRACKED
    visible = np.zeros((len(presence), track_ids.max(initial=0) + 1), bool)
    visible[steps[tracked_mask], track_ids[tracked_mask]] = True
    alive = np.logical_or.accumulate(visible) & np.logical_or.accumulate(visible[::-1])[::-1]
    presence[(alive & ~visible).any(axis=1, keepdims=True) & (presence == 0)] = np.nan
