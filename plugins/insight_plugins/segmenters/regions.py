"""Connected-component labeling for a batch of images."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components


class Regions(NamedTuple):
    """A row for each region, in order of image."""

    images: np.ndarray
    values: np.ndarray
    boxes: np.ndarray
    """(regions, 4): left, top, right and bottom. The last two are exclusive."""
    areas: np.ndarray


def pack_colors(frames: np.ndarray) -> np.ndarray:
    """Convert uint8 (frames, height, width, 3) to one int32 per pixel, 0xBBGGRR."""
    rgba = cv2.cvtColor(frames.reshape(-1, *frames.shape[2:]), cv2.COLOR_RGB2RGBA)
    packed = rgba.view(np.int32).reshape(frames.shape[:3])
    packed &= 0xFFFFFF
    return packed


def unpack_colors(colors: np.ndarray) -> np.ndarray:
    """Convert packed colors (...) to uint8 (..., 3)."""
    return (colors[..., None] >> np.array([0, 8, 16])).astype(np.uint8)


def find_components(count: int, first: np.ndarray, second: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the component count and labels of a graph of `count` nodes and edges (`first`, `second`)."""
    graph = csr_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return connected_components(graph, directed=False)


def merge_boxes(boxes: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Return the bounding box of the `boxes` of each of `count` groups."""
    edges = np.empty((4, count), int)
    edges[:2], edges[2:] = np.iinfo(int).max, 0
    for side, extreme in enumerate((np.minimum, np.minimum, np.maximum, np.maximum)):
        extreme.at(edges[side], groups, boxes[:, side])
    return edges.T


def find_regions(images: np.ndarray) -> tuple[Regions, np.ndarray, np.ndarray]:
    """Split `images` (images, height, width) into 4-connected regions of one value.

    Also returns the region and the length of each run of equal pixels, for `np.repeat`.
    Run-length encoding makes this fast: a game's frame has about 30 times fewer runs than pixels.
    """
    _, height, width = images.shape
    flat = images.ravel()
    start_mask = np.empty(flat.size, bool)
    np.not_equal(flat[1:], flat[:-1], out=start_mask[1:])
    start_mask[::width] = True
    starts = np.flatnonzero(start_mask)
    lengths, values = np.diff(starts, append=flat.size), flat[starts]
    rows, lefts = np.divmod(starts, width)
    image_indices, tops = np.divmod(rows, height)

    # Two runs in adjacent rows overlap exactly when one of them starts within the other.
    up = np.flatnonzero((tops > 0) & (flat.take(starts - width, mode="clip") == values))
    down = np.flatnonzero((tops < height - 1) & (flat.take(starts + width, mode="clip") == values))
    adjacent_pixels = np.concatenate([starts[up] - width, starts[down] + width])
    adjacent = np.searchsorted(starts, adjacent_pixels, "right") - 1
    count, groups = find_components(len(starts), np.concatenate([up, down]), adjacent)

    representatives = np.empty(count, int)
    representatives[groups] = np.arange(len(starts))
    boxes = merge_boxes(np.stack([lefts, tops, lefts + lengths, tops + 1]).T, groups, count)
    areas = np.bincount(groups, lengths, count).astype(int)
    return Regions(image_indices[representatives], values[representatives], boxes, areas), groups, lengths
