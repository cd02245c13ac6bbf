"""Matches each frame's detections to the tracks with the Hungarian algorithm."""

from dataclasses import replace

import cv2
import numpy as np
from pydantic import Field
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from insight_toolkit import api
from insight_toolkit.api import Detections, Footage, Tracker, Tracks

COLOR_CHANGE_COST = 0.6
"""The cost of a color change, as a fraction of the maximum distance."""


class Hungarian(Tracker):
    """Matches by position, size and color. Between keyframes it uses template matching."""

    class Options(api.Options):
        reach: float = Field(0.08, gt=0, le=1)
        """The maximum distance from the predicted position, as a fraction of the frame's longer side."""
        patience: int = Field(3, ge=0, le=100)
        """The maximum number of consecutive frames that a track survives without a detection."""

    def __init__(self, options: Options, footage: Footage) -> None:
        self.max_distance = options.reach * max(footage.samples.shape[1:3])
        self.max_age = options.patience
        self.reset()

    def reset(self) -> None:
        self.detections = Detections.join([])
        self.track_ids = np.empty(0, int)
        self.velocities = np.empty((0, 4))
        self.ages = np.empty(0, int)
        self.next_id = 0
        self.previous_frame = np.empty((0, 0, 3), np.uint8)

    def update(self, frame: np.ndarray, detections: Detections | None) -> Tracks:
        if detections is None:
            old, boxes = self.locate_tracks(frame)
            current, new = replace(self.detections[old], boxes=boxes), np.arange(len(old))
        else:
            current, (old, new) = detections, self._match_detections(detections)
        track_ids = np.full(len(current), -1)
        track_ids[new] = self.track_ids[old]
        new_count = len(current) - len(new)
        track_ids[track_ids < 0] = np.arange(self.next_id, self.next_id + new_count)
        self.next_id += new_count

        shifts = (current.boxes[new] - self.detections.boxes[old]) / (self.ages[old, None] + 1)
        velocities = np.zeros((len(current), 4))
        velocities[new] = (shifts + shifts[:, [2, 3, 0, 1]]) / 2
        lost_mask = self.ages < self.max_age
        lost_mask[old] = False
        self.detections = (
            Detections.join([current, self.detections[lost_mask]]) if lost_mask.any() else current
        )
        self.track_ids = np.concatenate([track_ids, self.track_ids[lost_mask]])
        self.velocities = np.concatenate([velocities, self.velocities[lost_mask]])
        self.ages = np.concatenate([np.zeros(len(current), int), self.ages[lost_mask] + 1])
        self.previous_frame = frame
        return Tracks(track_ids, current)

    def _match_detections(self, current: Detections) -> tuple[np.ndarray, np.ndarray]:
        """Return the matching rows of the tracks and of `current`."""
        predicted = self.detections.boxes + self.velocities * (self.ages[:, None] + 1)
        # An object that has just bounced or stopped is nearer to its last box than to the predicted one.
        last_distances = cdist(self.detections.boxes, current.boxes)
        costs = np.minimum(cdist(predicted, current.boxes), last_distances + 2) / 2**0.5
        costs += (cdist(self.detections.colors, current.colors) > 0) * (COLOR_CHANGE_COST * self.max_distance)
        old, new = linear_sum_assignment(np.minimum(costs + self.ages[:, None], self.max_distance))
        accepted = costs[old, new] + self.ages[old] < self.max_distance
        return old[accepted], new[accepted]

    def locate_tracks(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the tracks that are located in `frame`, and their boxes there."""
        rows = np.flatnonzero(self.ages == 0)
        last = self.detections[rows]
        boxes, kept = last.boxes.copy(), np.zeros(len(last), bool)
        radius = round(self.max_distance)
        for row, (left, top, right, bottom) in enumerate(last.boxes):
            # A border of one pixel distinguishes a uniform sprite from a larger area of its color.
            left, top = max(left - 1, 0), max(top - 1, 0)
            template = self.previous_frame[top : bottom + 1, left : right + 1]
            x, y = max(left - radius, 0), max(top - radius, 0)
            window = frame[y : bottom + 1 + radius, x : right + 1 + radius]
            errors = cv2.matchTemplate(window, template, cv2.TM_SQDIFF) / template.size
            ys, xs = np.indices(errors.shape)
            dx, dy = xs + x - left, ys + y - top
            best = np.argmin(errors + np.hypot(dx, dy))
            boxes[row] += np.tile([dx.flat[best], dy.flat[best]], 2)
            kept[row] = errors.flat[best] <= template.var(axis=(0, 1)).mean()
        return rows[kept], boxes[kept]
