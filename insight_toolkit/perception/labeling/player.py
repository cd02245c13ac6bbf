"""Finds the player: the one object that differs between the branches of most interventions."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from insight_toolkit.api import Detections, Segmenter
from insight_toolkit.config.metadata import UNBOUNDED, Appearance, ObjectClassSpec
from insight_toolkit.perception.labeling import clustering
from insight_toolkit.perception.labeling.catalog import Classifier, compute_geometry
from insight_toolkit.perception.labeling.clustering import TrackletCluster
from insight_toolkit.perception.labeling.tracking import (
    Rgb,
    TrackedDetections,
    find_tracklets,
    make_single_step_tracklets,
)

MIN_RESPONSE = 0.25
HALF_WEIGHT_PIXELS = 16
"""A change of this many pixels counts half, so that a sprite outranks the specks around it."""
MIN_GAIN_FRACTION = 0.02
"""A bound or a color must make the player unique in this fraction of the recording's frames."""
BOUND_MARGIN_PIXELS = 4
GEOMETRY_FIELDS = ("width", "height", "x", "y")


class Effects(NamedTuple):
    """A row for each detection in the interventions that has pixels which another branch lacks."""

    detections: Detections
    frame_ids: np.ndarray
    pixel_counts: np.ndarray
    """The number of its pixels that differ."""
    frame_count: int


def find_effects(interventions: Sequence[np.ndarray], segmenter: Segmenter) -> Effects:
    """Segment `interventions`, each uint8 (branches, steps, height, width, 3), and compare the branches."""
    parts: list[Detections] = []
    frame_ids, pixel_counts = [], []
    for branches in (frames[:, step] for frames in interventions for step in range(frames.shape[1])):
        changed_mask = (branches != branches[0]).any(axis=(0, 3))
        segmented = segmenter.segment(branches)
        joined = Detections.join(segmented)
        for frame, detections in zip(branches, segmented, strict=True):
            counts = np.zeros(len(detections), int)
            for row in np.flatnonzero(~detections.still):
                box, color = detections.boxes[row], detections.colors[row]
                window = np.s_[box[1] : box[3], box[0] : box[2]]
                count = (frame[window][changed_mask[window]] == color).all(axis=1).sum()
                if count and not clustering.is_fragment(frame, box, color):
                    # An object that is only recolored in place, as by lighting, has not been moved.
                    counts[row] = count * (joined.colors[(joined.boxes == box).all(axis=1)] == color).all()
            frame_ids += [len(parts)] * np.count_nonzero(counts)
            pixel_counts += counts[counts > 0].tolist()
            parts.append(detections[counts > 0])
    return Effects(Detections.join(parts), np.array(frame_ids, int), np.array(pixel_counts, int), len(parts))


def find_player(
    effects: Effects, clips: Sequence[TrackedDetections], background: Rgb
) -> tuple[tuple[Appearance, ...], TrackletCluster] | None:
    """Return the player's appearances and its tracklets in `clips`, or None if no object responds."""
    seeds = effects.detections[_select_responsive_rows(effects, background)]
    if not len(seeds):
        return None
    samples = make_single_step_tracklets(seeds, clip_index=-1)
    fitter = _UniquenessFitter(
        clips, background, np.quantile(compute_geometry(seeds.boxes), [0.25, 0.75], axis=0)
    )
    seed_appearance = TrackletCluster(samples).estimate_appearance()
    appearance = fitter.restrict_ranges(seed_appearance)

    # The interventions show few poses and colors. The player's tracks in the recording show the others.
    cluster = TrackletCluster(samples)
    for index, clip in enumerate(clips):
        matched_ids = clip.track_ids[fitter.match(appearance, clip.detections)]
        track_ids, counts = np.unique(matched_ids, return_counts=True)
        lengths = (clip.track_ids == track_ids[:, None]).sum(axis=1)
        cluster += find_tracklets(clip, np.isin(clip.track_ids, track_ids[3 * counts >= lengths]), index)
    observed = cluster.estimate_appearance()
    appearance = fitter.restrict_ranges(observed.model_copy(update={"colors": seed_appearance.colors}))
    appearance = _exclude_static_rows(appearance, cluster, clips[0].detections, background)
    return fitter.add_colors(appearance, observed.colors), cluster


def _exclude_static_rows(
    appearance: Appearance, cluster: TrackletCluster, detections: Detections, background: Rgb
) -> Appearance:
    """Exclude the rows beyond `cluster` that hold static `detections` in its colors.

    A score that never changes in random play would otherwise match once it does.
    """
    classifier = Classifier([ObjectClassSpec(looks=(appearance,))], background)
    tops, bottoms = detections.boxes[detections.still & classifier.has_color(detections.colors), 1::2].T
    first, last = np.quantile(np.concatenate([each.centers[:, 1] for each in cluster]), [0.01, 0.99])
    low = bottoms[bottoms < first].max(initial=appearance.y[0])
    high = tops[tops > last].min(initial=appearance.y[1])
    return appearance.model_copy(update={"y": (int(low), int(max(low, high)))})


def _select_responsive_rows(effects: Effects, background: Rgb) -> np.ndarray:
    """Return the most changed row in each frame for the color and size with the highest response, if any.

    The response is the mean over the frames of that row's share of the changes in its color and size. It is
    low for a shot, which most branches lack, and for enemies and scrolling scenery, which come in numbers.
    """
    order = np.lexsort((-effects.pixel_counts, effects.frame_ids))
    detections, frame_ids = effects.detections[order], effects.frame_ids[order]
    pixel_counts = effects.pixel_counts[order]
    colors = [clustering.canonicalize_color(tuple(color), background) for color in detections.colors.tolist()]
    keys = np.column_stack([np.reshape(colors, (-1, 3)), compute_geometry(detections.boxes)[:, :2]])
    best_score, best_rows = 0.0, np.empty(0, int)
    for key in np.unique(keys, axis=0):
        rows = np.flatnonzero((keys[:, :3] == key[:3]).all(axis=1))
        rows = rows[clustering.is_similar_size(keys[rows, 3:], key[3:], clustering.MAX_LOG_POSE_RATIO)]
        starts = np.unique(frame_ids[rows], return_index=True)[1]
        largest, totals = pixel_counts[rows[starts]], np.add.reduceat(pixel_counts[rows], starts)
        score = (largest / (totals + HALF_WEIGHT_PIXELS)).sum()
        if score > best_score and (largest / totals).sum() >= MIN_RESPONSE * effects.frame_count:
            best_score, best_rows = score, rows[starts]
    return order[best_rows]


class _UniquenessFitter:
    """Fits an appearance so that it matches exactly one detection in most frames of `clips`.

    This excludes what resembles the player: spare lives, a score, an idle second player. The ranges keep
    containing `typical_geometry`, the quartiles of the player's width, height, x and y.
    """

    def __init__(
        self, clips: Sequence[TrackedDetections], background: Rgb, typical_geometry: np.ndarray
    ) -> None:
        self._background, self._typical_geometry = background, typical_geometry
        step_count = 1 + max(clip.steps.max(initial=0) for clip in clips)
        frame_ids = np.concatenate([index * step_count + clip.steps for index, clip in enumerate(clips)])
        detections = Detections.join([clip.detections for clip in clips])
        self._detections, self._frame_ids = detections[~detections.still], frame_ids[~detections.still]
        self._min_gain = MIN_GAIN_FRACTION * step_count * len(clips)

    def match(self, appearance: Appearance, detections: Detections) -> np.ndarray:
        return Classifier([ObjectClassSpec(looks=(appearance,))], self._background).classify(detections) == 0

    def restrict_ranges(self, appearance: Appearance) -> Appearance:
        """Greedily move the bound that gains most, and no further than necessary."""
        while True:
            matched_mask = self.match(appearance, self._detections)
            geometry = compute_geometry(self._detections.boxes[matched_mask])
            # Rows come first and win ties, because status displays have rows of their own.
            bounds = []
            for axis, sign in product((3, 1, 0, 2), (1, -1)):
                typical = max(sign * self._typical_geometry[:, axis])
                bounds.append(
                    (*self._find_bound(sign * geometry[:, axis], typical, matched_mask), axis, sign)
                )
            best_gain = max(gain for gain, *_ in bounds)
            if best_gain < self._min_gain:
                return appearance
            _, limit, axis, sign = next(bound for bound in bounds if bound[0] >= 0.9 * best_gain)
            low, high = getattr(appearance, GEOMETRY_FIELDS[axis])
            new_range = (low, max(low, limit)) if sign > 0 else (min(-limit, high), high)
            if new_range == (low, high):
                return appearance
            appearance = appearance.model_copy(update={GEOMETRY_FIELDS[axis]: new_range})

    def add_colors(self, appearance: Appearance, colors: Sequence[str]) -> tuple[Appearance, ...]:
        """Return `appearance`, and a second one with those of `colors` that make more frames unique.

        Another color is dominant in some poses or on another background. It matches only the typical size.
        """
        minimums, maximums = self._typical_geometry[:, :2]
        width, height = np.transpose([minimums * 0.7, np.ceil(maximums * 1.3)]).astype(int).tolist()
        variant = appearance.model_copy(update={"colors": (), "width": tuple(width), "height": tuple(height)})
        matched_mask = self.match(appearance, self._detections)
        for color in sorted(set(colors) - set(appearance.colors)):
            extended = variant.model_copy(update={"colors": (*variant.colors, color)})
            extended_mask = matched_mask | self.match(extended, self._detections)
            if _count_unique(self._frame_ids[extended_mask]) > _count_unique(self._frame_ids[matched_mask]):
                variant, matched_mask = extended, extended_mask
        return (appearance, variant) if variant.colors else (appearance,)

    def _find_bound(self, values: np.ndarray, typical: float, matched_mask: np.ndarray) -> tuple[int, int]:
        """Return the gain in unique frames, and the inclusive upper bound on `values` that achieves it."""
        frame_ids, levels = self._frame_ids[matched_mask], np.unique(values[values > typical + 1])
        if not len(levels):
            return 0, UNBOUNDED[1]
        gains = np.array([_count_unique(frame_ids[values < level]) for level in levels])
        gains -= _count_unique(frame_ids)
        index = np.flatnonzero(gains >= gains.max() - 0.05 * abs(gains.max()))[-1]
        gap = levels[index] - values[values < levels[index]].max(initial=typical)
        return int(gains[index]), int(np.floor(levels[index] - min(gap / 2, BOUND_MARGIN_PIXELS)))


def _count_unique(frame_ids: np.ndarray) -> int:
    return int((np.bincount(frame_ids) == 1).sum())
