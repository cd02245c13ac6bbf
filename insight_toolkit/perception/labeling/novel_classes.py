"""Registers classes that first appear during training."""

from typing import Any

import numpy as np

from insight_toolkit.config.metadata import ObjectClassSpec
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.perception.labeling import clustering
from insight_toolkit.perception.labeling.catalog import UNASSIGNED, ClassCatalog, Classifier
from insight_toolkit.perception.labeling.clustering import TrackletCluster
from insight_toolkit.perception.labeling.naming import name_cluster
from insight_toolkit.perception.labeling.tracking import Rgb, TrackedDetections, Tracklet, find_tracklets

MIN_CLIP_COUNT = 12
MAX_TRACKLET_COUNT = 256
MULTICOLOR_COUNT = 3
"""A class with this many colors may appear in another color."""


class NovelClassDetector:
    """Accumulates the tracklets of moving objects with an unknown color."""

    def __init__(self) -> None:
        self._clip_count = 0
        self._tracklets: list[Tracklet] = []

    def update_catalog(
        self, catalog: ClassCatalog, classifier: Classifier, tracked: TrackedDetections, frame_size: int
    ) -> ClassCatalog:
        """Add a clip, and return `catalog`, or a copy with a class that has enough evidence."""

        def get_color(tracklet: Tracklet) -> Rgb:
            return clustering.canonicalize_color(tracklet.color, catalog.ground)

        self._clip_count += 1
        unassigned_mask = classifier.classify(tracked.detections) == UNASSIGNED
        unknown_mask = unassigned_mask & ~classifier.has_color(tracked.detections.colors)
        tracklets = find_tracklets(tracked, unknown_mask, self._clip_count)
        novel = [each for each in tracklets if get_color(each) not in catalog.familiar and each.is_moving]
        if not novel:
            return catalog
        self._tracklets = (self._tracklets + novel)[-MAX_TRACKLET_COUNT:]
        color = get_color(novel[0])
        candidates = TrackletCluster(each for each in self._tracklets if get_color(each) == color)
        if candidates.clip_count < MIN_CLIP_COUNT:
            return catalog
        self._tracklets = [each for each in self._tracklets if get_color(each) != color]
        cluster = clustering.cluster_by_color(candidates, catalog.ground)[0]
        if cluster.clip_count < MIN_CLIP_COUNT / 2 or not cluster.is_object():
            return catalog
        specs = _register_class(catalog.things, cluster, frame_size)
        return catalog.model_copy(update={"things": specs, "familiar": (*catalog.familiar, color)})

    def state_dict(self) -> dict[str, Any]:
        rows = [[t.clip_index, t.steps.tolist(), t.boxes.tolist(), t.colors] for t in self._tracklets]
        return {"clips": self._clip_count, "paths": rows}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._clip_count = state["clips"]
        self._tracklets = [
            Tracklet(clip_index, np.array(steps), np.array(boxes), list(map(tuple, colors)))
            for clip_index, steps, boxes, colors in state["paths"]
        ]


def _register_class(
    specs: dict[str, ObjectClassSpec], cluster: TrackletCluster, frame_size: int
) -> dict[str, ObjectClassSpec]:
    """Add `cluster` to a multicolored class of its size, or else assign it the first reserved class."""
    appearance = cluster.estimate_appearance()
    for name, spec in specs.items():
        multicolored = [each for each in spec.looks if len(each.colors) >= MULTICOLOR_COUNT]
        if name != PLAYER and any(map(cluster.matches_size, multicolored)):
            return specs | {name: spec.model_copy(update={"looks": (*spec.looks, appearance)})}
    reserved = next((name for name, spec in specs.items() if not spec.looks), None)
    if reserved is None:
        return specs
    new_name, phrase = name_cluster(cluster, frame_size, specs)
    new_spec = ObjectClassSpec(description=f"a {phrase}", count=specs[reserved].count, looks=(appearance,))
    return dict((new_name, new_spec) if name == reserved else (name, spec) for name, spec in specs.items())
