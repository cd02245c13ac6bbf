"""INSIGHT's labeling procedure, for any segmenter and tracker, and the tracklets that it yields."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from insight_toolkit.api.vision import Detections, Segmenter, Tracker

UNTRACKED = -1
MIN_TRACKLET_LENGTH = 3

Rgb = tuple[int, int, int]


class TrackedDetections(NamedTuple):
    """One row for each detection in each frame of a clip. `track_ids` count from 0, or are UNTRACKED."""

    steps: np.ndarray
    track_ids: np.ndarray
    detections: Detections


def track_clip(clip: np.ndarray, segmenter: Segmenter, tracker: Tracker, interval: int) -> TrackedDetections:
    """Segment one frame of `clip` in `interval`, and track the detections through the other frames."""
    keyframes = segmenter.segment(clip[::interval])
    tracker.reset()
    parts, steps, id_parts = [], [], []
    for step, frame in enumerate(clip):
        keyframe = keyframes[step // interval]
        # Static objects need no tracking, and a maze has hundreds of them.
        static = keyframe[keyframe.still]
        tracks = tracker.update(frame, None if step % interval else keyframe[~keyframe.still])
        parts += [tracks.detections, static]
        id_parts += [tracks.identities, np.full(len(static), UNTRACKED)]
        steps.append(np.full(len(tracks.detections) + len(static), step))
    track_ids = np.concatenate(id_parts)
    tracked_mask = track_ids != UNTRACKED
    track_ids[tracked_mask] = np.unique(track_ids[tracked_mask], return_inverse=True)[1]
    return TrackedDetections(np.concatenate(steps), track_ids, Detections.join(parts))


@dataclass(frozen=True)
class Tracklet:
    """The detections of one track in one clip."""

    clip_index: int
    steps: np.ndarray
    boxes: np.ndarray
    colors: list[Rgb]

    @cached_property
    def color(self) -> Rgb:
        return Counter(self.colors).most_common(1)[0][0]

    @cached_property
    def centers(self) -> np.ndarray:
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @cached_property
    def median_size(self) -> np.ndarray:
        return np.median(self.sizes, axis=0)

    @cached_property
    def intact_mask(self) -> np.ndarray:
        """Whether each detection has the median size, and so is neither occluded nor merged with another."""
        return np.abs(self.sizes - self.median_size).max(axis=1) <= 1

    @cached_property
    def is_moving(self) -> bool:
        """Whether opposite edges shift in the same direction, unlike those of a digit that changes shape."""
        shifts = np.diff(self.boxes, axis=0)
        translated_mask = (shifts[:, :2] * shifts[:, 2:] > 0).any(axis=1)
        ranges = np.ptp(self.boxes, axis=0)
        return bool(translated_mask.sum() >= 2 and np.minimum(ranges[:2], ranges[2:]).max() >= 2)


def find_tracklets(tracked: TrackedDetections, selected_mask: np.ndarray, clip_index: int) -> list[Tracklet]:
    """Return the tracks of a clip that are mostly in `selected_mask`, without their other detections."""
    steps, track_ids, detections = tracked
    tracked_mask = track_ids != UNTRACKED
    lengths = np.bincount(track_ids[tracked_mask & selected_mask], minlength=track_ids.max(initial=0) + 1)
    lengths[2 * lengths <= np.bincount(track_ids[tracked_mask], minlength=len(lengths))] = 0
    tracklets = []
    for track_id in np.flatnonzero(lengths >= MIN_TRACKLET_LENGTH):
        rows = np.flatnonzero((track_ids == track_id) & selected_mask)
        colors = list(map(tuple, detections.colors[rows].tolist()))
        tracklets.append(Tracklet(clip_index, steps[rows], detections.boxes[rows], colors))
    return tracklets


def make_single_step_tracklets(detections: Detections, clip_index: int) -> list[Tracklet]:
    """Return a tracklet at step 0 for each of `detections`, so that untracked ones can be clustered."""
    return [
        Tracklet(clip_index, np.zeros(1, int), box[None], [tuple(color)])
        for box, color in zip(detections.boxes, detections.colors.tolist(), strict=True)
    ]
