"""Corrects a segmenter with the class catalog: splits objects that touch, and merges fragments."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components

from insight_toolkit.api.vision import Detections
from insight_toolkit.config.metadata import Appearance
from insight_toolkit.perception.labeling.catalog import UNASSIGNED, Classifier, parse_colors
from insight_toolkit.perception.labeling.tracking import UNTRACKED, Rgb, TrackedDetections

ClassifiedDetections = tuple[TrackedDetections, np.ndarray]
"""Detections, and the class id of each."""


def split_merged_detections(
    clip: np.ndarray, tracked: TrackedDetections, class_ids: np.ndarray, classifier: Classifier
) -> ClassifiedDetections:
    """Where a single-instance class is missing, split it from an unassigned blob of its color."""
    additions = []
    for class_id, spec in enumerate(classifier.specs):
        if spec.count > 1 or not spec.looks or not spec.looks[0].colors:
            continue
        rows = _find_candidate_rows(tracked, class_ids, class_id)
        if not len(rows):
            continue
        for row in rows[classifier.has_color(tracked.detections.colors[rows], class_id)]:
            step, blob = tracked.steps[row], tracked.detections[row : row + 1]
            for fragments in _generate_splits(clip[step], blob, spec.looks[0], classifier.background):
                if classifier.classify(fragments)[0] == class_id:
                    additions.append((step, fragments))
                    break
    return _append_detections(tracked, class_ids, additions, classifier)


def recover_missing_detection(
    clip: np.ndarray, tracked: TrackedDetections, class_ids: np.ndarray, classifier: Classifier, class_id: int
) -> ClassifiedDetections:
    """Where the class `class_id` is missing, search the unassigned blobs for its colors.

    Scenery that a later level recolors is no longer background, and merges with a sprite that touches it.
    """
    additions = []
    colors = parse_colors(classifier.specs[class_id].looks[0].colors).astype(np.uint8)
    for row in _find_candidate_rows(tracked, class_ids, class_id):
        step, (left, top, right, bottom) = tracked.steps[row], tracked.detections.boxes[row]
        for color in colors:
            mask = cv2.inRange(clip[step, top:bottom, left:right], color, color)
            x, y, width, height = cv2.boundingRect(mask)
            box = np.array([[left + x, top + y, left + x + width, top + y + height]])
            detection = Detections(box, color[None], np.zeros(1, bool))
            if width and classifier.classify(detection)[0] == class_id:
                additions.append((step, detection))
    return _append_detections(tracked, class_ids, additions, classifier)


def merge_fragments(
    tracked: TrackedDetections, class_ids: np.ndarray, classifier: Classifier
) -> ClassifiedDetections:
    """Give the first fragment of each instance the box of all its fragments, and unassign the others."""
    boxes, class_ids = tracked.detections.boxes.copy(), class_ids.copy()
    for class_id, spec in enumerate(classifier.specs):
        if not spec.gap:
            continue
        rows = np.flatnonzero(class_ids == class_id)
        steps, gaps = tracked.steps[rows], (boxes[rows, None, :2] - boxes[rows, 2:]).max(axis=2)
        _, instances = connected_components((np.maximum(gaps, gaps.T) < spec.gap) & (steps[:, None] == steps))
        for instance in np.flatnonzero(np.bincount(instances) > 1):
            fragments = rows[instances == instance]
            boxes[fragments[0]] = *boxes[fragments, :2].min(axis=0), *boxes[fragments, 2:].max(axis=0)
            class_ids[fragments[1:]] = UNASSIGNED
    # Fragments appear and disappear, so a gap in their tracks does not imply an occlusion.
    fragment_mask = np.array([*(spec.gap > 0 for spec in classifier.specs), False])[class_ids]
    track_ids = np.where(fragment_mask, UNTRACKED, tracked.track_ids)
    return TrackedDetections(tracked.steps, track_ids, replace(tracked.detections, boxes=boxes)), class_ids


def _find_candidate_rows(tracked: TrackedDetections, class_ids: np.ndarray, class_id: int) -> np.ndarray:
    """Return the unassigned, non-static detections of the frames that lack the class `class_id`."""
    missing_mask = ~np.isin(tracked.steps, tracked.steps[class_ids == class_id])
    return np.flatnonzero(missing_mask & (class_ids == UNASSIGNED) & ~tracked.detections.still)


def _append_detections(
    tracked: TrackedDetections,
    class_ids: np.ndarray,
    additions: list[tuple[int, Detections]],
    classifier: Classifier,
) -> ClassifiedDetections:
    if not additions:
        return tracked, class_ids
    added = Detections.join([detections for _, detections in additions])
    steps = np.r_[tracked.steps, [step for step, detections in additions for _ in detections.boxes]]
    track_ids = np.r_[tracked.track_ids, np.full(len(added), UNTRACKED)]
    tracked = TrackedDetections(steps, track_ids, Detections.join([tracked.detections, added]))
    return tracked, np.r_[class_ids, classifier.classify(added)]


def _generate_splits(
    frame: np.ndarray, blob: Detections, appearance: Appearance, background: Rgb
) -> Iterator[Detections]:
    """Yield splits of `blob` into a body and its longest protrusion that is thinner than `appearance`."""
    left, top, right, bottom = blob.boxes[0]
    pixels, color = frame[top:bottom, left:right], blob.colors[0]
    mask = ((pixels == color).all(2) | (pixels == np.maximum(color, background)).all(2)).astype(np.uint8)
    width, height = max(appearance.width[0], 1), max(appearance.height[0], 1)
    kernel = np.ones((height, width), np.uint8)
    eroded = cv2.erode(mask, kernel, anchor=(0, 0), borderType=cv2.BORDER_CONSTANT, borderValue=[0])
    opened = cv2.dilate(eroded, kernel, anchor=(width - 1, height - 1))
    count, components, statistics, _ = cv2.connectedComponentsWithStats(mask - opened)
    if count == 1 or not opened.any():
        return
    protrusion = (components == 1 + statistics[1:, 2:4].max(axis=1).argmax()).astype(np.uint8)
    for body in (mask - protrusion, opened):
        rectangles = map(cv2.boundingRect, (body, protrusion))
        boxes = np.array([(left + x, top + y, left + x + w, top + y + h) for x, y, w, h in rectangles])
        yield Detections(boxes, blob.colors.repeat(2, axis=0), np.zeros(2, bool))
