"""Clusters tracklets into object classes by color, size and shape."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from insight_toolkit.config.metadata import Appearance
from insight_toolkit.perception.labeling.tracking import Rgb, Tracklet

MAX_LOG_SIZE_RATIO = 0.4
MAX_LOG_POSE_RATIO = 0.7
"""Poses and max-pooling change the size of a sprite by up to a factor of 2."""
MAX_SILHOUETTE_DIFFERENCE = 0.13
SILHOUETTE_SIZE = (8, 8)
FRAGMENT_GAP_PIXELS = 2


class TrackletCluster(list[Tracklet]):
    """Tracklets that show the same class."""

    @property
    def detection_count(self) -> int:
        return sum(len(tracklet.steps) for tracklet in self)

    @property
    def clip_count(self) -> int:
        return len({tracklet.clip_index for tracklet in self})

    @property
    def median_size(self) -> np.ndarray:
        return self.compute_size_quantiles(0.5)[0]

    def compute_size_quantiles(self, *levels: float) -> np.ndarray:
        return np.quantile(np.concatenate([tracklet.sizes for tracklet in self]), levels, axis=0)

    def is_object(self) -> bool:
        """Return False for an animated texture, such as waves, whose specks vanish and change size."""
        if self.detection_count == len(self):
            return False
        continuity = np.concatenate([np.diff(each.steps) == 1 for each in self]).mean()
        stability = np.concatenate([np.abs(np.diff(each.sizes, axis=0)).max(1) <= 2 for each in self]).mean()
        return bool(self.median_size.prod() >= 3 and (continuity >= 0.95 or continuity * stability >= 0.85))

    def is_scenery(self, frames: np.ndarray) -> bool:
        """Return whether most detections are fragments of something larger in the recording `frames`."""
        return bool(np.mean([is_fragment(*sample) for sample in self.sample_detections(frames)]) > 0.5)

    def compute_color_share(self, frames: np.ndarray) -> float:
        """Return the mean fraction of a frame's pixels in its color that are inside its instances."""
        shares = []
        for tracklet in self[:: max(1, len(self) // 8)]:
            mask = (frames[tracklet.clip_index, tracklet.steps[0]] == tracklet.colors[0]).all(axis=2)
            total = mask.sum()
            for left, top, right, bottom in (e.boxes[0] for e in self if e.clip_index == tracklet.clip_index):
                mask[top:bottom, left:right] = False
            shares.append(1 - mask.sum() / max(total, 1))
        return float(np.mean(shares))

    def sample_detections(self, frames: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, Rgb]]:
        """Yield the frame, box and color of about 40 detections in the recording `frames`."""
        for tracklet in self[:: max(1, len(self) // 40)]:
            index = len(tracklet.steps) // 2
            frame = frames[tracklet.clip_index, tracklet.steps[index]]
            yield frame, tracklet.boxes[index], tracklet.colors[index]

    def matches_size(self, appearance: Appearance) -> bool:
        minimums, maximums = np.transpose([appearance.width, appearance.height])
        return bool(((minimums <= self.median_size) & (self.median_size <= maximums)).all())

    def estimate_appearance(self) -> Appearance:
        """Return the colors and the size range, with a margin for sizes that were not observed."""
        # A size far from the median of its track is a merge with, or a switch to, another object.
        sizes = [
            each.sizes[is_similar_size(each.sizes, each.median_size, MAX_LOG_POSE_RATIO)] for each in self
        ]
        minimums, maximums = np.quantile(np.concatenate([*sizes, [self.median_size]]), [0.01, 0.99], axis=0)
        width, height = np.transpose([np.floor(minimums * 0.75), np.ceil(maximums * 1.25)]).tolist()
        # The dominant color of a multicolored sprite varies between frames.
        counts = Counter(color for each in self for color in compress(each.colors, each.intact_mask))
        colors = {color for color, count in counts.items() if count >= 0.03 * counts.total()}
        codes = sorted("#" + bytes(color).hex() for color in colors | {each.color for each in self})
        return Appearance.model_validate({"colors": codes, "width": width, "height": height})


def canonicalize_color(color: Rgb, background: Rgb) -> Rgb:
    """Map a sprite's `color`, and that color max-pooled with `background`, to the same value."""
    red, green, blue = map(max, color, background)
    return color if (red, green, blue) == background else (red, green, blue)


def is_similar_size(
    first: np.ndarray, second: np.ndarray, max_log_ratio: float = MAX_LOG_SIZE_RATIO
) -> np.ndarray:
    """Compare sizes, (..., 2)."""
    # The offset keeps a max-pooling artifact of a pixel or two from dominating the ratio of tiny sprites.
    return np.abs(np.log((first + 3) / (second + 3))).max(axis=-1) < max_log_ratio


def is_fragment(frame: np.ndarray, box: np.ndarray, color: Rgb | np.ndarray) -> bool:
    """Return whether `color` continues just outside `box`, as that of a floor tile or a road's edge does."""
    left, top, right, bottom = box.tolist()
    outer_left, outer_top = max(left - FRAGMENT_GAP_PIXELS, 0), max(top - FRAGMENT_GAP_PIXELS, 0)
    window = frame[outer_top : bottom + FRAGMENT_GAP_PIXELS, outer_left : right + FRAGMENT_GAP_PIXELS]
    mask = (window == color).all(axis=2)
    mask[top - outer_top : bottom - outer_top, left - outer_left : right - outer_left] = False
    return bool(mask.any())


def cluster_by_color(tracklets: list[Tracklet], background: Rgb) -> list[TrackletCluster]:
    """Cluster `tracklets` of equal color and similar size. The cluster with most detections comes first."""
    by_color: dict[Rgb, list[TrackletCluster]] = {}
    for tracklet in sorted(tracklets, key=lambda tracklet: -tracklet.intact_mask.sum()):
        clusters = by_color.setdefault(canonicalize_color(tracklet.color, background), [])
        for cluster in clusters:
            if is_similar_size(cluster[0].median_size, tracklet.median_size):
                cluster.append(tracklet)
                break
        else:
            clusters.append(TrackletCluster([tracklet]))
    return _sort_by_frequency([each for clusters in by_color.values() for each in _merge_occluded(clusters)])


def merge_by_shape(clusters: list[TrackletCluster], frames: np.ndarray) -> list[TrackletCluster]:
    """Merge the `clusters` that differ only in color. `frames` is the recording, (clips, steps, ...)."""
    if not clusters:
        return []
    sizes = [cluster.median_size for cluster in clusters]
    silhouettes = np.array([_compute_silhouette(cluster, frames).ravel() for cluster in clusters])
    similar = cdist(silhouettes, silhouettes, "cityblock") < MAX_SILHOUETTE_DIFFERENCE * silhouettes.shape[1]
    similar &= [[is_similar_size(first, second) for first in sizes] for second in sizes]
    count, components = connected_components(similar)
    merged = [TrackletCluster() for _ in range(count)]
    for cluster, component in zip(clusters, components, strict=True):
        merged[component] += cluster
    return _sort_by_frequency(merged)


def _sort_by_frequency(clusters: list[TrackletCluster]) -> list[TrackletCluster]:
    return sorted(clusters, key=lambda cluster: -cluster.detection_count)


def _merge_occluded(clusters: list[TrackletCluster]) -> list[TrackletCluster]:
    """Merge each cluster into a more frequent one that sometimes has its size, as when partly occluded."""
    kept: list[tuple[TrackletCluster, np.ndarray]] = []
    for cluster in _sort_by_frequency(clusters):
        size = cluster.median_size
        for target, (minimums, maximums) in kept:
            if ((minimums <= size) & (size <= maximums)).all():
                target += cluster
                break
        else:
            # An animated texture takes every size, and would absorb the objects of its color.
            bounds = cluster.compute_size_quantiles(0.02, 0.98) if cluster.is_object() else np.zeros((2, 2))
            kept.append((cluster, bounds))
    return [cluster for cluster, _ in kept]


def _compute_silhouette(cluster: TrackletCluster, frames: np.ndarray) -> np.ndarray:
    """Return the mean of a sample of the masks of `cluster` and of their mirror images."""
    masks = []
    for frame, (left, top, right, bottom), _ in cluster.sample_detections(frames):
        crop = frame[max(top - 2, 0) : bottom + 2, max(left - 2, 0) : right + 2]
        background = np.median(np.concatenate([crop[0], crop[-1], crop[:, 0], crop[:, -1]]), axis=0)
        mask = (frame[top:bottom, left:right] != background).any(axis=2).astype(np.float32)
        masks.append(cv2.resize(mask, SILHOUETTE_SIZE, interpolation=cv2.INTER_AREA))
    mean = np.mean(masks, axis=0)
    return (mean + mean[:, ::-1]) / 2
