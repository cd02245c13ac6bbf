"""Finds the patches of uniform color that sprites consist of, and their adjacency."""

from typing import NamedTuple

import numpy as np

from insight_plugins.segmenters.regions import find_regions, pack_colors, unpack_colors

COLOR_MASK = 0xFFFFFF
CHANNEL_WEIGHTS = np.array([1, 1 << 8, 1 << 16])
SCENERY_FLAG = 1 << 24
"""Set on the pixels of a large background region, so that a white ball separates from a white wall."""
STATIC_FLAG = 1 << 25
"""Set on the pixels of a small background region that is visible in nearly every frame."""
MIN_STATIC_VISIBILITY = 0.9
MAX_PALETTE_SIZE = 256
"""Footage with more colors than this is antialiased."""


class Patches(NamedTuple):
    """A row for each patch, in order of frame. Colors are packed."""

    frames: np.ndarray
    colors: np.ndarray
    pooled_colors: np.ndarray
    """The color max-pooled with the frame's dominant color, which appears around a moving sprite."""
    flags: np.ndarray
    """SCENERY_FLAG, STATIC_FLAG or 0."""
    boxes: np.ndarray
    areas: np.ndarray


class Pairs(NamedTuple):
    """The indices of adjacent patches."""

    first: np.ndarray
    second: np.ndarray
    same_color: np.ndarray
    """Whether their colors are equal, directly or after max-pooling."""


class PatchFinder:
    """Finds patches of up to `max_size` pixels against the median of the frames `samples`."""

    def __init__(self, samples: np.ndarray, max_size: float, gap: int) -> None:
        self.max_size, self.gap = max_size, gap
        pixels = pack_colors(samples)
        self.background = np.sort(pixels, axis=0)[len(pixels) // 2]
        self.is_antialiased = len(np.unique(find_regions(pixels[:32])[0].values)) > MAX_PALETTE_SIZE
        regions, runs, lengths = find_regions(self.background[None])
        region_map = np.repeat(runs, lengths)
        visibility = np.bincount(region_map, (pixels == self.background).mean(axis=0).ravel()) / regions.areas
        static_flags = np.where(visibility > MIN_STATIC_VISIBILITY, STATIC_FLAG, 0)
        flags = np.where(self.is_small(regions.boxes), static_flags, SCENERY_FLAG).astype(np.int32)
        self.flagged_background = self.background | flags[region_map].reshape(self.background.shape)

    def is_small(self, boxes: np.ndarray) -> np.ndarray:
        return np.maximum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]) <= self.max_size

    def find_patches(self, frames: np.ndarray) -> Patches:
        """Return the small regions of `frames`, except those in a frame's dominant color."""
        pixels = pack_colors(frames)
        np.copyto(pixels, self.flagged_background, where=pixels == self.background)
        (images, values, boxes, areas), _, _ = find_regions(pixels)
        colors = (values & COLOR_MASK).astype(int)
        backdrops = find_dominant_colors(colors, areas, images, len(frames))[images]
        keep = self.is_small(boxes) & (colors != backdrops)
        if self.is_antialiased:
            keep &= (boxes[:, 2:] - boxes[:, :2]).min(axis=1) > 1
        pooled = np.maximum(unpack_colors(colors[keep]), unpack_colors(backdrops[keep])) @ CHANNEL_WEIGHTS
        flags = values[keep] & ~COLOR_MASK
        return Patches(images[keep], colors[keep], pooled, flags, boxes[keep], areas[keep])

    def find_pairs(self, patches: Patches) -> Pairs:
        """Return the patches within `gap` of each other that might be parts of one sprite."""
        indices = np.flatnonzero(patches.flags != STATIC_FLAG)
        # In order of top edge, a patch can only be adjacent to those that start before it ends.
        frame_stride = len(self.background) + self.gap + 1
        extents = patches.frames[indices, None] * frame_stride + patches.boxes[indices, 1::2]
        order = np.argsort(extents[:, 0], kind="stable")
        indices, extents = indices[order], extents[order]
        ends = np.searchsorted(extents[:, 0], extents[:, 1] + self.gap, "right")
        counts = ends - np.arange(len(indices)) - 1
        earlier = np.repeat(np.arange(len(indices)), counts)
        later = earlier + 1 + np.arange(len(earlier)) - np.repeat(counts.cumsum() - counts, counts)
        first, second = indices[earlier], indices[later]
        left, right = patches.boxes[:, 0], patches.boxes[:, 2]
        adjacent = np.maximum(left[first] - right[second], left[second] - right[first]) <= self.gap
        first, second = first[adjacent], second[adjacent]

        colors, pooled_colors, flags = patches.colors, patches.pooled_colors, patches.flags
        # Remaining scenery, like the last brick of a row, is not part of a sprite of another color.
        keep = (colors[first] == colors[second]) | ((flags[first] | flags[second]) == 0)
        first, second = first[keep], second[keep]
        first_colors, second_colors = colors[first], colors[second]
        pooled_mask = (pooled_colors[first] == second_colors) | (pooled_colors[second] == first_colors)
        return Pairs(first, second, (first_colors == second_colors) | pooled_mask)


def find_dominant_colors(colors: np.ndarray, areas: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Return the color with the largest area in each of `count` groups."""
    keys, inverse = np.unique(groups.astype(int) << 24 | colors, return_inverse=True)
    by_area = keys[np.argsort(np.bincount(inverse, areas, len(keys)), kind="stable")]
    dominant_colors = np.zeros(count, int)
    dominant_colors[by_area >> 24] = by_area & COLOR_MASK
    return dominant_colors
