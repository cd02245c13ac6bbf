"""Names and descriptions for classes that are not in a card."""

import colorsys
from bisect import bisect
from collections import Counter
from collections.abc import Container
from itertools import count

import numpy as np

from insight_toolkit.perception.labeling.clustering import TrackletCluster
from insight_toolkit.perception.labeling.tracking import Rgb

HUE_NAMES = ("red", "orange", "yellow", "green", "cyan", "blue", "purple", "pink", "red")
HUE_BOUNDARIES_DEGREES = (15, 45, 70, 160, 195, 255, 290, 340)


def name_cluster(cluster: TrackletCluster, frame_size: int, used_names: Container[str]) -> tuple[str, str]:
    """Return an unused name and a phrase, such as `red_small_1` and "small red object".

    `frame_size` is the longer side of a frame, in pixels.
    """
    counts = Counter(_name_color(tracklet.color) for tracklet in cluster for _ in tracklet.steps)
    [(color, color_count)] = counts.most_common(1)
    if color_count < 0.6 * counts.total():
        color = "mixed"
    width, height = cluster.median_size
    if max(width, height) >= 3 * min(width, height):
        size = "wide" if width > height else "tall"
    else:
        size = ("tiny", "small", "large")[bisect((0.025, 0.06), np.sqrt(width * height) / frame_size)]
    names = (f"{color}_{size}_{number}" for number in count(1))
    return next(name for name in names if name not in used_names), f"{size} {color} object"


def _name_color(color: Rgb) -> str:
    hue, saturation, value = colorsys.rgb_to_hsv(*(channel / 255 for channel in color))
    if saturation < 0.15 or value < 0.15:
        return ("black", "grey", "white")[bisect((0.2, 0.8), value)]
    return HUE_NAMES[bisect(HUE_BOUNDARIES_DEGREES, hue * 360)]
