"""Discovers a game's object classes, and which of them is the player, from a recording."""

import numpy as np
from scipy.ndimage import grey_closing

from insight_toolkit.common.errors import UserError
from insight_toolkit.config.metadata import MAX_INSTANCES, Appearance, GameMetadata, ObjectClassSpec
from insight_toolkit.config.schema import LabelOptions
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.perception.labeling import catalog, clustering
from insight_toolkit.perception.labeling.catalog import UNASSIGNED, ClassCatalog, Classifier, compute_geometry
from insight_toolkit.perception.labeling.clustering import TrackletCluster, is_similar_size
from insight_toolkit.perception.labeling.naming import name_cluster
from insight_toolkit.perception.labeling.player import Effects, find_player
from insight_toolkit.perception.labeling.tracking import (
    Rgb,
    TrackedDetections,
    Tracklet,
    find_tracklets,
    make_single_step_tracklets,
)

MIN_MOVING_CLIP_FRACTION = 0.04
"""A moving class must appear in this fraction of the clips. Rarer ones may be registered during training."""
MIN_STATIC_CLIP_FRACTION = 0.25
STATIC_SAMPLE_CLIP_COUNT = 16
MAX_ITEM_SIZE_FRACTION = 0.04
"""A stationary object in the color of the walls is a pill or a rung up to this size, and otherwise a wall."""
RESERVED_INSTANCE_COUNT = 3
MIN_FLICKER_FRACTION = 0.05


def discover_classes(
    clips: list[TrackedDetections],
    frames: np.ndarray,
    effects: Effects | None,
    metadata: GameMetadata | None,
    options: LabelOptions,
) -> ClassCatalog:
    """Return the classes of `metadata` and those found in `clips`, the detections of the recording `frames`.

    The player is found from `effects`, if they are given. Raises `UserError` if there is no class.
    """
    background = catalog.find_dominant_color(frames[:, -1])
    specs = dict(metadata.objects) if metadata else {}
    if metadata and metadata.complete:
        return ClassCatalog(ground=background, things=specs)
    player = find_player(effects, clips, background) if effects else None
    if player:
        looks, cluster = player
        _, phrase = name_cluster(cluster, max(frames.shape[2:4]), specs)
        counts = _count_instances(clips, frames.shape[1], [*specs.values()], looks, background)
        specs[PLAYER] = ObjectClassSpec(
            description=f"the {phrase} that the actions move",
            flickers=_is_flickering(counts.clip(max=1)),
            looks=looks,
        )
    discovery = ClassDiscovery(clips, frames, specs, background, player is not None)
    specs = discovery.find_classes(options.max_kinds)
    if not specs:
        raise UserError(
            "No moving object was detected in the recording. Record more clips (record.clips), allow larger "
            "sprites (segmenter.options.max_size), or write a card (label.card)."
        )
    specs |= {f"spare_{i + 1}": ObjectClassSpec(count=RESERVED_INSTANCE_COUNT) for i in range(options.spares)}
    known_colors = discovery.find_known_colors()
    return ClassCatalog(ground=background, things=specs, can_grow=True, familiar=known_colors)


class ClassDiscovery:
    """Clusters the tracklets in `clips` that match none of the classes in `known_specs`."""

    def __init__(
        self,
        clips: list[TrackedDetections],
        frames: np.ndarray,
        known_specs: dict[str, ObjectClassSpec],
        background: Rgb,
        has_discovered_player: bool,
    ) -> None:
        self._clips, self._frames = clips, frames
        self._known_specs, self._background = known_specs, background
        classifier = Classifier(list(known_specs.values()), background)
        self._player_id = list(known_specs).index(PLAYER) if has_discovered_player else len(known_specs)
        self._class_ids = [classifier.classify(clip.detections) for clip in clips]
        self._tracklets = [
            tracklet
            for index, clip in enumerate(clips)
            for tracklet in find_tracklets(clip, self._class_ids[index] == UNASSIGNED, index)
        ]
        stationary = [tracklet for tracklet in self._tracklets if not tracklet.is_moving]
        self._stationary_clusters = clustering.cluster_by_color(stationary, background)

    def find_classes(self, max_count: int) -> dict[str, ObjectClassSpec]:
        """Return the known classes and up to `max_count` others: moving ones, then stationary ones."""
        moving = self._find_moving_clusters()
        specs, step_count = dict(self._known_specs), self._frames.shape[1]
        parts = [cluster for cluster in moving if self._is_part_of_player(cluster)]
        if parts:
            looks = (
                *specs[PLAYER].looks,
                *(self._restrict_row_range(c.estimate_appearance(), c) for c in parts),
            )
            specs[PLAYER] = specs[PLAYER].model_copy(update={"looks": looks})
            moving = [cluster for cluster in moving if not any(cluster is part for part in parts)]
        candidates = [(c, self._restrict_row_range(_separate_sizes(c, moving), c)) for c in moving]
        if rows := self._find_playfield_rows(moving):
            for cluster in self._find_static_clusters(*rows):
                appearance = cluster.estimate_appearance().model_copy(update={"still": None, "y": rows})
                candidates.append((cluster, appearance))

        for cluster, appearance in candidates:
            if len(specs) - len(self._known_specs) == max_count:
                break
            counts = _count_instances(
                self._clips, step_count, [*specs.values()], (appearance,), self._background
            )
            if (counts > 0).mean() >= 2 * MIN_MOVING_CLIP_FRACTION:
                name, phrase = name_cluster(cluster, max(self._frames.shape[2:4]), specs)
                count = min(int(np.quantile(counts[counts > 0], 0.97)), MAX_INSTANCES)
                specs[name] = ObjectClassSpec(
                    description=f"a {phrase}",
                    count=count,
                    lanes=_has_lanes(cluster, count),
                    flickers=_is_flickering(counts),
                    looks=(appearance,),
                )
        return specs

    def find_known_colors(self) -> tuple[Rgb, ...]:
        """Return the canonical colors that are frequent in the recording, whether or not a class has them."""
        clip_indices: dict[Rgb, set[int]] = {}
        for tracklet in self._tracklets:
            clip_indices.setdefault(self._get_color(tracklet), set()).add(tracklet.clip_index)
        min_count = MIN_STATIC_CLIP_FRACTION * len(self._clips)
        return tuple(sorted(color for color, indices in clip_indices.items() if len(indices) >= min_count))

    def _get_color(self, tracklet: Tracklet) -> Rgb:
        return clustering.canonicalize_color(tracklet.color, self._background)

    def _find_moving_clusters(self) -> list[TrackletCluster]:
        """Return the moving classes in order of frequency."""
        min_clip_count = MIN_MOVING_CLIP_FRACTION * len(self._clips)
        moving = [tracklet for tracklet in self._tracklets if tracklet.is_moving]
        clusters = [
            cluster
            for cluster in clustering.cluster_by_color(moving, self._background)
            if cluster.clip_count >= min_clip_count / 4
            and cluster.is_object()
            and self._moves_often(cluster)
            and not cluster.is_scenery(self._frames)
        ]
        clusters = clustering.merge_by_shape(clusters, self._frames)
        return [cluster for cluster in clusters if cluster.clip_count >= min_clip_count]

    def _is_part_of_player(self, cluster: TrackletCluster) -> bool:
        """Return whether `cluster` touches the player at a constant offset, like a head."""
        offsets = []
        for tracklet in cluster:
            steps, _, detections = self._clips[tracklet.clip_index]
            rows = np.flatnonzero(self._class_ids[tracklet.clip_index] == self._player_id)
            own, other = np.nonzero(tracklet.steps[:, None] == steps[rows])
            boxes, player_boxes = tracklet.boxes[own], detections.boxes[rows[other]]
            gaps = np.maximum(boxes[:, :2] - player_boxes[:, 2:], player_boxes[:, :2] - boxes[:, 2:])
            offsets.append(
                (compute_geometry(boxes) - compute_geometry(player_boxes))[gaps.max(axis=1) <= 2, 2:]
            )
        touching = np.concatenate(offsets)
        if not len(touching):
            return False
        rigid_mask = np.abs(touching - np.median(touching, axis=0)).max(axis=1) <= 1
        return bool(rigid_mask.sum() >= 0.9 * cluster.detection_count)

    def _moves_often(self, cluster: TrackletCluster) -> bool:
        """Return False if the motion is rare enough to be identity switches between stationary objects."""
        top, bottom = _get_row_range(cluster)
        stationary = TrackletCluster(
            tracklet
            for other in self._find_stationary_by_color(cluster)
            if is_similar_size(other.median_size, cluster.median_size)
            for tracklet in other
            if top <= tracklet.centers[0, 1] <= bottom
        )
        return cluster.detection_count >= 0.05 * stationary.detection_count

    def _find_stationary_by_color(self, cluster: TrackletCluster) -> list[TrackletCluster]:
        colors = set(map(self._get_color, cluster))
        return [other for other in self._stationary_clusters if self._get_color(other[0]) in colors]

    def _find_playfield_rows(self, moving: list[TrackletCluster]) -> tuple[int, int] | None:
        """Return the rows that the known classes and `moving` cover. Scores and lives are outside them."""
        boxes = np.concatenate(
            [
                *(
                    c.detections.boxes[ids != UNASSIGNED]
                    for c, ids in zip(self._clips, self._class_ids, strict=True)
                ),
                *(tracklet.boxes for cluster in moving for tracklet in cluster),
            ]
        )
        if not len(boxes):
            return None
        return int(np.quantile(boxes[:, 1], 0.01)), int(np.quantile(boxes[:, 3], 0.99))

    def _find_static_clusters(self, top: int, bottom: int) -> list[TrackletCluster]:
        """Return the objects of constant size that stay in place between two rows, such as pills."""
        clip_indices = range(0, len(self._clips), max(1, len(self._clips) // STATIC_SAMPLE_CLIP_COUNT))
        tracklets = [
            each for each in self._tracklets if each.clip_index in clip_indices and not each.is_moving
        ]
        for index in clip_indices:
            steps, _, detections = self._clips[index]
            static = detections[detections.still & (steps == 0) & (self._class_ids[index] == UNASSIGNED)]
            tracklets += make_single_step_tracklets(static, index)
        tracklets = [each for each in tracklets if top < each.centers[0, 1] < bottom]
        max_item_area = (MAX_ITEM_SIZE_FRACTION * max(self._frames.shape[2:4])) ** 2
        return [
            cluster
            for cluster in clustering.cluster_by_color(tracklets, self._background)
            if cluster.clip_count >= MIN_STATIC_CLIP_FRACTION * len(clip_indices)
            and cluster.median_size.prod() >= 6
            and np.mean([np.ptp(tracklet.sizes, axis=0).max() <= 2 for tracklet in cluster]) > 0.7
            and not cluster.is_scenery(self._frames)
            and (
                cluster.median_size.prod() <= max_item_area or cluster.compute_color_share(self._frames) > 0.5
            )
        ]

    def _restrict_row_range(self, appearance: Appearance, cluster: TrackletCluster) -> Appearance:
        """Exclude the rows above and below `cluster` in which its colors never move, such as the score's."""
        top, bottom = _get_row_range(cluster)
        stationary = [each.boxes for other in self._find_stationary_by_color(cluster) for each in other]
        above = [boxes[:, 3].max() for boxes in stationary if boxes[:, 3].max() < top]
        below = [boxes[:, 1].min() for boxes in stationary if boxes[:, 1].min() > bottom]
        rows = int(max(above, default=0)), int(min(below, default=appearance.y[1]))
        return appearance.model_copy(update={"y": rows})


def _count_instances(
    clips: list[TrackedDetections],
    step_count: int,
    earlier_specs: list[ObjectClassSpec],
    looks: tuple[Appearance, ...],
    background: Rgb,
) -> np.ndarray:
    """Return the number of detections, (clips, steps), that match `looks` and no earlier class."""
    classifier = Classifier([*earlier_specs, ObjectClassSpec(looks=looks)], background)
    steps = [clip.steps[classifier.classify(clip.detections) == len(earlier_specs)] for clip in clips]
    return np.array([np.bincount(each, minlength=step_count) for each in steps])


def _is_flickering(counts: np.ndarray) -> bool:
    """Return whether the instance `counts`, (clips, steps), often drop for one or two steps."""
    filled = grey_closing(counts, size=(1, 3))
    return bool((filled - counts).sum() > MIN_FLICKER_FRACTION * filled.sum())


def _get_row_range(tracklets: list[Tracklet]) -> tuple[int, int]:
    """Return the first and last row that the centers of `tracklets` reach, ignoring outliers."""
    top, bottom = np.quantile(np.concatenate([each.centers[:, 1] for each in tracklets]), [0.002, 0.998])
    return int(top) - 2, int(bottom) + 3


def _separate_sizes(cluster: TrackletCluster, clusters: list[TrackletCluster]) -> Appearance:
    """Return the appearance of `cluster`, bounded halfway to the size of any other cluster of its color."""
    appearance, size = cluster.estimate_appearance(), cluster.median_size
    ranges = [appearance.width, appearance.height]
    for other in clusters:
        if other[0].color == cluster[0].color and not is_similar_size(size, other.median_size):
            ratios = np.log(other.median_size / size)
            axis = np.abs(ratios).argmax()
            midpoint, (low, high) = int(size[axis] * np.exp(ratios[axis] / 2)), ranges[axis]
            ranges[axis] = (low, min(high, midpoint)) if ratios[axis] > 0 else (max(low, midpoint + 1), high)
    width, height = (tuple(sorted(bounds)) for bounds in ranges)
    return appearance.model_copy(update={"width": width, "height": height})


def _has_lanes(cluster: TrackletCluster, instance_count: int) -> bool:
    is_horizontal = np.mean([each.is_moving and np.ptp(each.centers[:, 1]) <= 2 for each in cluster]) > 0.9
    rows = np.sort([np.median(tracklet.centers[:, 1]) for tracklet in cluster])
    return bool(instance_count >= 3 and is_horizontal and (np.diff(rows) > 3).sum() + 1 >= instance_count)
