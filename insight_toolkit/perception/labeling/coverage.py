"""Checks that the classes of a card occur in the labels."""

from collections.abc import Sequence

import numpy as np

from insight_toolkit.api import Detections
from insight_toolkit.perception.labeling.catalog import (
    UNASSIGNED,
    ClassCatalog,
    Classifier,
    compute_geometry,
    parse_colors,
)
from insight_toolkit.perception.labeling.tracking import TrackedDetections

NEAREST_COLOR_COUNT, MAX_COLOR_COUNT = 2, 6
"""After the nearest colors, a message lists only unassigned ones, since the missing object is one."""


def find_unlabeled_classes(catalog: ClassCatalog, presence: np.ndarray) -> list[str]:
    """Return the classes, except reserved ones, that are in no frame of `presence`, (..., slots)."""
    slot_names = np.repeat(list(catalog.things), [spec.count for spec in catalog.things.values()])
    labeled_names = set(slot_names[(presence == 1).reshape(-1, len(slot_names)).any(axis=0)])
    return [name for name, spec in catalog.things.items() if spec.looks and name not in labeled_names]


def describe_unlabeled_class(name: str, catalog: ClassCatalog, clips: Sequence[TrackedDetections]) -> str:
    """Describe the detections in `clips` whose colors are nearest to those of the class `name`."""
    codes = tuple(code for appearance in catalog.things[name].looks for code in appearance.colors)
    summary = f"The class '{name}' ({', '.join(codes) or 'any color'}) is labeled in no frame."
    detections = Detections.join([clip.detections for clip in clips])
    if not len(detections):
        return f"{summary} The segmenter detected nothing."
    class_ids = Classifier(list(catalog.things.values()), catalog.ground).classify(detections)
    keys = np.column_stack([detections.colors, detections.still, class_ids])
    groups, group_ids, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    if codes:
        distances = np.linalg.norm(groups[:, None, :3] - parse_colors(codes), axis=2).min(axis=1)
    else:
        distances = groups[:, 4] != UNASSIGNED
    lines = [f"{summary} The nearest colors that were detected:"]
    order = np.lexsort((-counts, distances))
    listed_mask = (np.arange(len(order)) < NEAREST_COLOR_COUNT) | (groups[order, 4] == UNASSIGNED)
    for index in order[listed_mask][:MAX_COLOR_COUNT]:
        *color, is_static, class_id = groups[index].tolist()
        geometry = compute_geometry(detections.boxes[group_ids == index])
        bounds = np.transpose([np.floor(geometry.min(axis=0)), np.ceil(geometry.max(axis=0))]).astype(int)
        fields = "width {}, height {}, x {}, y {}".format(*bounds.tolist()) + ", still" * is_static
        owner = "unassigned" if class_id == UNASSIGNED else f"assigned to '{list(catalog.things)[class_id]}'"
        if owner == f"assigned to '{name}'":
            owner += ", but several in a frame exceed its count, or its scenery differs"
        lines.append(f"  #{bytes(color).hex()}: {fields} ({counts[index]:,} detections, {owner})")
    return "\n".join(lines)
