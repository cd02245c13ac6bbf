"""A run's object classes, and the classifier that assigns detections to them."""

import numpy as np
from pydantic import Field

from insight_toolkit.api import Detections, Kind
from insight_toolkit.common.options import Options
from insight_toolkit.config.metadata import Name, ObjectClassSpec
from insight_toolkit.perception.labeling.tracking import Rgb

UNASSIGNED = -1
CHANNEL_TOLERANCE = 4
PACKING_WEIGHTS = (1 << 16, 1 << 8, 1)


class ClassCatalog(Options):
    """The content of catalogue.json."""

    ground: Rgb
    """The background color: the most frequent one."""
    things: dict[Name, ObjectClassSpec] = Field(min_length=1)
    """The classes in slot order. One without appearances is reserved."""
    can_grow: bool = False
    """Whether classes that first appear during training may be registered."""
    familiar: tuple[Rgb, ...] = ()
    """The canonical colors that cannot belong to a novel class."""

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(
            Kind(name, spec.count, spec.lanes, spec.fixed, not spec.looks, spec.flickers)
            for name, spec in self.things.items()
        )


class Classifier:
    """Matches detections against the appearances of the classes in `specs`."""

    def __init__(self, specs: list[ObjectClassSpec], background: Rgb) -> None:
        self.specs, self.background = specs, background
        appearances = [appearance for spec in specs for appearance in spec.looks]
        self._class_ids = np.array([*(i for i, spec in enumerate(specs) for _ in spec.looks), UNASSIGNED])
        bounds = np.array([(each.width, each.height, each.x, each.y) for each in appearances])
        self._minimums, self._maximums = bounds.reshape(-1, 4, 2).transpose(2, 0, 1)
        self._static_matches = np.array(
            [[each.still in (is_static, None) for each in appearances] for is_static in (False, True)], bool
        )
        self._palettes = []
        for appearance in appearances:
            colors = parse_colors(appearance.colors)
            # Atari frames are max-pooled, which blends a moving or flickering sprite with the background.
            pooled = np.maximum(colors, background)
            self._palettes.append(np.concatenate([colors, pooled[(pooled != background).any(axis=1)]]))
        self._scenery = {i: parse_colors(each.scenery) for i, each in enumerate(appearances) if each.scenery}
        self._color_cache: dict[int, list[bool]] = {}

    def classify(self, detections: Detections, scenery_colors: np.ndarray | None = None) -> np.ndarray:
        """Return the index of the first class that each of `detections` matches, or UNASSIGNED.

        `scenery_colors`, (detections, 3), is the second most frequent color of their frames, if known.
        """
        geometry = compute_geometry(detections.boxes)[:, None]
        matches = np.ones((len(detections), len(self._class_ids)), bool)
        matches[:, :-1] = self._match_colors(detections.colors)
        matches[:, :-1] &= self._static_matches[detections.still.astype(int)]
        matches[:, :-1] &= ((self._minimums <= geometry) & (geometry <= self._maximums)).all(axis=2)
        if scenery_colors is not None:
            for column, palette in self._scenery.items():
                matches[:, column] &= _is_in_palette(scenery_colors, palette)
        return self._class_ids[matches.argmax(axis=1)]

    def has_color(self, colors: np.ndarray, class_id: int | None = None) -> np.ndarray:
        """Return whether each of `colors` matches the class `class_id`, or by default any that lists it."""
        listed_mask = np.array([len(palette) > 0 for palette in self._palettes], bool)
        columns = listed_mask if class_id is None else self._class_ids[:-1] == class_id
        return self._match_colors(colors) @ columns

    def _match_colors(self, colors: np.ndarray) -> np.ndarray:
        keys, rows, inverse = np.unique(colors @ PACKING_WEIGHTS, return_index=True, return_inverse=True)
        for key, row in zip(keys.tolist(), rows, strict=True):
            if key not in self._color_cache:
                self._color_cache[key] = [
                    not len(palette) or bool(_is_in_palette(colors[row], palette))
                    for palette in self._palettes
                ]
        table = np.array([self._color_cache[key] for key in keys.tolist()], bool)
        return table.reshape(len(keys), len(self._palettes))[inverse]


def compute_geometry(boxes: np.ndarray) -> np.ndarray:
    """Convert `boxes` of corners, (boxes, 4), to width, height, center x and center y."""
    return np.hstack([boxes[:, 2:] - boxes[:, :2], (boxes[:, :2] + boxes[:, 2:]) / 2])


def parse_colors(colors: tuple[str, ...]) -> np.ndarray:
    """Convert colors such as "#d2d240" to integers, (colors, 3)."""
    return np.array([list(bytes.fromhex(color[1:])) for color in colors], int).reshape(-1, 3)


def find_dominant_color(frames: np.ndarray, excluded_color: Rgb | None = None) -> Rgb:
    keys, counts = np.unique(frames[:, ::3, ::3] @ PACKING_WEIGHTS, return_counts=True)
    if excluded_color:
        counts[keys == np.dot(excluded_color, PACKING_WEIGHTS)] = 0
    red, green, blue = int(keys[counts.argmax()]).to_bytes(3)
    return red, green, blue


def _is_in_palette(colors: np.ndarray, palette: np.ndarray) -> np.ndarray:
    return np.abs(colors[..., None, :] - palette).max(axis=-1).min(axis=-1) <= CHANNEL_TOLERANCE
