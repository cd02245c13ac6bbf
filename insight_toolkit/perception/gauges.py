"""Discovers bars and rows of icons in recorded frames.

Both are a region in which the pixels of one color are drawn in order from one end, so that each frame shows
a prefix of them. Digits and moving objects do not have this property.
"""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from insight_toolkit.api.perception import MAX_GAUGE_COUNT, Gauge, GaugeStyle
from insight_toolkit.config.metadata import GaugeSpec

logger = logging.getLogger(__name__)

SAMPLE_COUNT = 1024
"""The approximate number of frames that propose regions. Each region is then tested on all frames."""
MAX_COLOR_COUNT = 128
MAX_THICKNESS = 16
"""In pixels. It is also the largest gap between the icons of a row."""
MIN_PREFIX_FRACTION = 0.98
MIN_BAR_LEVEL_COUNT = 8
MIN_ICON_PIXELS = 8
MIN_VISIBLE_STEPS = 8
"""The minimum mean duration of an appearance. It excludes the colors of flashes and of max-pooling."""
DEFAULT_ICON_CAPACITY = 6
"""Random play rarely fills a row. An Atari console draws at most six copies of its sprites in a line."""

Region = tuple[slice, slice]


class _Candidate(NamedTuple):
    gauge: Gauge
    priority: tuple[bool, int]
    """Whether it fills from the left or the bottom, and its pixel count over the recording."""


def discover_gauges(frames: np.ndarray) -> tuple[Gauge, ...]:
    """Return the gauges in the clips `frames`, uint8 (clips, steps, height, width, 3), from the top down."""
    flat_frames = frames.reshape(-1, *frames.shape[2:])
    samples = _pack_colors(flat_frames[:: max(1, len(flat_frames) // SAMPLE_COUNT)])
    candidates = []
    for color, mask in _compute_color_masks(samples).items():
        components, _ = ndimage.label(mask)
        for region in ndimage.find_objects(components):
            candidates.append(_detect_bar(frames, samples, color, region) if mask[region].all() else None)
        rows, _ = ndimage.label(ndimage.maximum_filter(mask, (2, MAX_THICKNESS + 1)))
        for region in filter(None, ndimage.find_objects(rows * mask)):
            candidates.append(_detect_icons(frames, samples, color, region))

    # The empty part of a bar, and each further color of an icon, is a candidate in the same region.
    gauges: list[Gauge] = []
    for gauge, _ in sorted(filter(None, candidates), key=lambda each: each.priority, reverse=True):
        if len(gauges) < MAX_GAUGE_COUNT and not any(_has_overlap(gauge, other) for other in gauges):
            gauges.append(gauge)
    counts: Counter[str] = Counter()
    numbered = []
    for gauge in sorted(gauges, key=lambda each: (each.top, each.left)):
        counts[gauge.style] += 1
        numbered.append(replace(gauge, name=f"{gauge.style}_{counts[gauge.style]}"))
    return tuple(numbered)


def apply_gauge_names(gauges: Sequence[Gauge], specs: Mapping[str, GaugeSpec]) -> tuple[Gauge, ...]:
    """Return `gauges` with the name and description of the first of `specs` whose point each contains."""
    named = list(gauges)
    for name, spec in specs.items():
        for index, gauge in enumerate(named):
            is_inside = 0 <= spec.x - gauge.left < gauge.width and 0 <= spec.y - gauge.top < gauge.height
            if is_inside and gauge.name not in specs:
                named[index] = replace(gauge, name=name, description=spec.description)
                break
        else:
            logger.warning(
                "The card's gauge '%s' is ignored: no unnamed gauge contains x=%d, y=%d. Correct the point, "
                "or raise record.clips if the gauge does not change in the recording.",
                name,
                spec.x,
                spec.y,
            )
    return tuple(named)


def _pack_colors(pixels: np.ndarray) -> np.ndarray:
    """Return int32 0xRRGGBB for uint8 (..., 3)."""
    packed = pixels[..., 0].astype(np.int32)
    for channel in (1, 2):
        packed <<= 8
        packed |= pixels[..., channel]
    return packed


def _match_color(pixels: np.ndarray, color: int) -> np.ndarray:
    """Return whether each of `pixels`, uint8 (..., 3), has the packed `color`."""
    bounds = np.array(list(color.to_bytes(3)))
    image = np.ascontiguousarray(pixels).reshape(len(pixels), -1, 3)
    return cv2.inRange(image, bounds, bounds).reshape(pixels.shape[:-1]) > 0


def _compute_color_masks(samples: np.ndarray) -> dict[int, np.ndarray]:
    """Return, for the most frequent colors that change, the pixels that have the color in any sample."""
    is_changed = samples[1:] != samples[:-1]
    pixel_indices = np.tile(np.flatnonzero(is_changed) % samples[0].size, 2)
    changed_colors = np.concatenate([samples[1:][is_changed], samples[:-1][is_changed]])
    colors, counts = np.unique(changed_colors, return_counts=True)
    masks = {}
    for color in colors[np.argsort(-counts, kind="stable")[:MAX_COLOR_COUNT]].tolist():
        masks[color] = samples[0] == color
        masks[color].flat[pixel_indices[changed_colors == color]] = True
    return masks


def _is_foreground(samples: np.ndarray, color: int, region: Region) -> bool:
    """Return whether `color` varies in `region`, and is rare on the one-pixel border around it."""
    inside = samples[:, *region] == color
    padded = samples[:, *(slice(max(each.start - 1, 0), each.stop + 1) for each in region)] == color
    return bool(
        (inside != inside[0]).any() and padded.sum() - inside.sum() <= (padded.size - inside.size) / 2
    )


def _find_fill_order(masks: np.ndarray) -> tuple[bool, np.ndarray] | None:
    """Return whether bool `masks` (clips, steps, pixels) are prefixes, not suffixes, and their lengths.

    Return None if they are neither, if they have one length, or if the color appears only briefly.
    """
    counts, indices = masks.sum(2), np.arange(masks.shape[2])
    is_visible = counts > 0
    if is_visible.sum() < MIN_VISIBLE_STEPS * max(1, (is_visible[:, 1:] > is_visible[:, :-1]).sum()):
        return None
    for is_prefix, order in ((True, indices), (False, indices[::-1])):
        matches = (masks == (order < counts[..., None])).all(2)
        levels = np.unique(counts[matches])
        if matches[is_visible].mean() >= MIN_PREFIX_FRACTION and len(levels) > 1:
            return is_prefix, levels
    return None


def _detect_bar(frames: np.ndarray, samples: np.ndarray, color: int, region: Region) -> _Candidate | None:
    """Test the solid rectangle `region`. It includes any part that is filled in all frames."""
    height, width = (each.stop - each.start for each in region)
    thickness, length = sorted((height, width))
    if (
        thickness > MAX_THICKNESS
        or length < MIN_BAR_LEVEL_COUNT
        or not _is_foreground(samples, color, region)
    ):
        return None
    masks = _match_color(frames[:, :, *region], color)
    is_vertical = height > width
    ordered = masks[:, :, ::-1] if is_vertical else masks.swapaxes(2, 3)
    fill_order = _find_fill_order(ordered.reshape(*masks.shape[:2], -1))
    if not fill_order or len(fill_order[1]) < MIN_BAR_LEVEL_COUNT:
        return None
    is_prefix = fill_order[0]
    image = samples[(samples[:, *region] == color).sum((1, 2)).argmin()]
    if is_vertical:
        columns, rows = _extend_bar(image.T, region[::-1], not is_prefix)
    else:
        rows, columns = _extend_bar(image, region, is_prefix)
    area = (rows.stop - rows.start) * (columns.stop - columns.start)
    return _Candidate(_make_gauge("bar", color, (rows, columns), area, 1), (is_prefix, int(masks.sum())))


def _extend_bar(image: np.ndarray, region: Region, fills_rightward: bool) -> Region:
    """Extend a horizontal bar that was never full over its empty part, if that has a color of its own."""
    rows, columns = region
    end, step = (columns.stop - 1, 1) if fills_rightward else (columns.start, -1)
    is_empty_color = image[max(rows.start - 1, 0) : rows.stop + 1] == image[rows.start, end]
    is_track = (image[rows] == image[rows.start, end]).all(0) & ~is_empty_color.all(0)
    while 0 <= end + step < len(is_track) and is_track[end + step]:
        end += step
    return rows, slice(min(columns.start, end), max(columns.stop, end + 1))


def _detect_icons(frames: np.ndarray, samples: np.ndarray, color: int, region: Region) -> _Candidate | None:
    rows, columns = region
    if rows.stop - rows.start > MAX_THICKNESS or not _is_foreground(samples, color, region):
        return None
    masks = _match_color(frames[:, :, *region], color).swapaxes(2, 3)
    union = masks.any((0, 1))
    fill_order = None if union.all() else _find_fill_order(masks[:, :, union])
    if not fill_order:
        return None
    is_prefix, levels = fill_order
    icon_pixels = int(np.gcd.reduce([*levels, union.sum()]))
    icons = np.argwhere(union).reshape(-1, icon_pixels, 2)
    icon_count, icon_width = len(icons), int(np.ptp(icons[0, :, 0])) + 1
    offsets = np.diff(icons, axis=0)
    # The pitch and the direction of a single icon are unknown, so its region allows for either direction.
    pitch = int(offsets[0, 0, 0]) if icon_count > 1 else 2 * icon_width
    if icon_pixels < MIN_ICON_PIXELS or icon_width > MAX_THICKNESS or (offsets != (pitch, 0)).any():
        return None

    # The row may grow over the adjacent columns that have the color of its background in most samples.
    strip = samples[:, rows]
    background = strip[:, :, columns][:, ~union.T][:, :1, None]
    is_free = (strip == background).all(1).mean(0) >= MIN_PREFIX_FRACTION
    reach = max(DEFAULT_ICON_CAPACITY - icon_count, 0) * pitch
    left = _count_leading(is_free[: columns.start][::-1][:reach]) * (not is_prefix or icon_count == 1)
    right = _count_leading(is_free[columns.stop :][:reach]) * is_prefix
    extra_count = max(left, right) // (pitch if icon_count > 1 else icon_width)
    capacity = max(icon_count, min(icon_count + extra_count, DEFAULT_ICON_CAPACITY))
    if icon_count == 1 and capacity < DEFAULT_ICON_CAPACITY:
        return None
    region = rows, slice(columns.start - left, columns.stop + right)
    return _Candidate(_make_gauge("icons", color, region, icon_pixels, capacity), (True, int(masks.sum())))


def _count_leading(mask: np.ndarray) -> int:
    return int(mask.cumprod().sum())


def _make_gauge(style: GaugeStyle, color: int, region: Region, unit_pixels: int, capacity: int) -> Gauge:
    rows, columns = region
    size = columns.stop - columns.start, rows.stop - rows.start
    return Gauge(style, style, f"#{color:06x}", columns.start, rows.start, *size, unit_pixels, capacity)


def _has_overlap(first: Gauge, second: Gauge) -> bool:
    return (
        -first.width < first.left - second.left < second.width
        and -first.height < first.top - second.top < second.height
    )
