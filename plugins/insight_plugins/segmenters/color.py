"""Segments sprites as small patches of uniform color. It needs no weights."""

from collections import Counter
from itertools import pairwise

import numpy as np
from pydantic import Field

from insight_plugins.segmenters.patches import STATIC_FLAG, Patches, PatchFinder, find_dominant_colors
from insight_plugins.segmenters.regions import find_components, merge_boxes, unpack_colors
from insight_toolkit import api

MIN_OCCURRENCES = 5
"""The number of occurrences that a color needs for its statistics to be used."""
CO_OCCURRENCE_THRESHOLD = 0.85
STANDALONE_AREA = 100
"""A color whose median area is this many pixels is a separate object, like the pole on a cart."""


class Color(api.Segmenter):
    """Splits a frame by color, discards the large regions, and merges the small ones into sprites.

    Color statistics of the footage decide what is merged: adjacent colors that often occur alone are
    separate sprites, and colors that do not are parts of one sprite.
    """

    class Options(api.Options):
        max_size: float = Field(0.25, gt=0, le=1)
        """Anything wider or taller than this fraction of the frame's longer side is scenery."""
        gap: int = Field(2, ge=0, le=16)
        """The maximum distance between two parts of a sprite, in pixels."""

    def __init__(self, options: Options, footage: api.Footage) -> None:
        max_size = options.max_size * max(footage.samples.shape[1:3])
        self.finder = PatchFinder(footage.samples, max_size, options.gap)
        patches = self.finder.find_patches(footage.samples)
        self.standalone_colors, self.co_occurring_colors = self._compute_color_statistics(patches)

    def segment(self, frames: np.ndarray) -> list[api.Detections]:
        patches = self.finder.find_patches(frames)
        _, rows, sprites = np.unique(self._assign_sprites(patches), return_index=True, return_inverse=True)
        detections = api.Detections(
            merge_boxes(patches.boxes, sprites, len(rows)),
            unpack_colors(find_dominant_colors(patches.colors, patches.areas, sprites, len(rows))),
            patches.flags[rows] == STATIC_FLAG,
        )
        ends = np.searchsorted(patches.frames[rows], np.arange(len(frames) + 1))
        return [detections[start:end] for start, end in pairwise(ends)]

    def _assign_sprites(self, patches: Patches) -> np.ndarray:
        """Return the sprite id of each patch. Ids increase with the frame index."""
        first, second, same_color = self.finder.find_pairs(patches)
        count, parts = find_components(len(patches.areas), first[same_color], second[same_color])
        standalone = np.bincount(parts, _is_in_sorted(patches.colors, self.standalone_colors), count) > 0
        dependent = ~standalone[parts[first]] & ~standalone[parts[second]]
        _, merged = find_components(count, parts[first[dependent]], parts[second[dependent]])
        sprites = merged[parts]

        # A detail, such as a tire or the overlap of two sprites, joins one neighbor and never bridges two.
        areas = np.bincount(sprites, patches.areas, count)
        sources, targets = _symmetrize_edges(first, second)
        details, hosts = sprites[sources], sprites[targets]
        color_pairs = patches.colors[sources] << 24 | patches.colors[targets]
        is_smaller = areas[hosts] >= 2 * areas[details]
        is_detail = _is_in_sorted(color_pairs, self.co_occurring_colors) | is_smaller
        attached = ~standalone[parts[sources]] & standalone[parts[targets]] & is_detail
        by_size = np.flatnonzero(attached)[np.argsort(areas[hosts[attached]], kind="stable")]
        parents = np.arange(count)
        parents[details[by_size]] = hosts[by_size]
        sprites = parents[sprites]

        # A chain across the screen, like the edge of a road, is not a sprite, but may contain one.
        small_mask = self.finder.is_small(merge_boxes(patches.boxes, sprites, count))[sprites]
        return np.where(small_mask, sprites, count + np.arange(len(sprites))) + (patches.frames << 32)

    def _compute_color_statistics(self, patches: Patches) -> tuple[np.ndarray, np.ndarray]:
        """Return the standalone colors, and the packed pairs whose first color needs the second."""
        first, second, same_color = self.finder.find_pairs(patches)
        count, parts = find_components(len(patches.areas), first[same_color], second[same_color])
        colors = find_dominant_colors(patches.colors, patches.areas, parts, count)
        areas = np.bincount(parts, patches.areas * (patches.flags != STATIC_FLAG), count)
        distinct = parts[first] != parts[second]
        sources, targets = parts[_symmetrize_edges(first[distinct], second[distinct])]
        has_neighbor = np.bincount(sources, minlength=count) > 0
        pair_areas: Counter[tuple[int, int]] = Counter()
        for part, neighbor in set(zip(sources, colors[targets], strict=True)):
            pair_areas[colors[part], neighbor] += areas[part]

        # Fractions are weighted by area, so that a sprite's isolated pixels have little effect.
        standalone_colors, min_areas = [-1], {}
        for color in np.unique(colors):
            mask = (colors == color) & (areas > 0)
            if mask.sum() < MIN_OCCURRENCES:
                continue
            min_areas[color] = CO_OCCURRENCE_THRESHOLD * areas[mask].sum()
            is_large = np.median(areas[mask]) >= STANDALONE_AREA
            if is_large or areas[mask & has_neighbor].sum() < min_areas[color]:
                standalone_colors.append(color)
        pairs = [a << 24 | b for (a, b), area in pair_areas.items() if area >= min_areas.get(a, np.inf)]
        return np.unique(standalone_colors), np.unique([-1, *pairs])


def _symmetrize_edges(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([[first, second], [second, first]], axis=1)


def _is_in_sorted(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """`np.isin` for a sorted table that is not empty, several times faster on small arrays."""
    return ordered.take(np.searchsorted(ordered, values), mode="clip") == values
