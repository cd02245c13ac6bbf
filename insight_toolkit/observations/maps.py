"""Maps of where the player can go, learned from its own motion and kept for each level.

The colors that the player has been seen to move over are a level's floor. Every part of the floor that the
player fits into, and that connects to where it has been, is walkable. A new maze is thus known after a few
steps in it.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
import torch
from scipy.ndimage import distance_transform_edt
from scipy.sparse import coo_array, csgraph
from torch import Tensor

from insight_toolkit.api import DIRECTIONS, Scene

CELL_PIXELS = 4
UNREACHABLE = 255
"""In a table of distances, which are otherwise counts of cells."""
MAX_LEVEL_COUNT = 6
MIN_LEVEL_MATCH = 0.8
"""A frame belongs to the level whose thumbnail it matches best, if in at least this fraction of pixels."""
THUMBNAIL_STRIDE = 7
FRAMES_PER_LEVEL = 16
MIN_FLOOR_FRACTION = 0.2
"""A color is floor if it lies under this fraction of the positions that the player has visited."""
MIN_VISITED_POSITIONS = 32
REFIT_GROWTH = 1.2
"""A map is fitted again when its visited positions have grown by this factor."""
MIN_VISITED_COVERAGE = 0.7
"""The fraction of visited positions that must keep the margin from obstacles. The rest is jitter."""
PROBE_CELLS = 2
"""A direction is open if the player can get this far that way without a detour."""
MAX_SNAP_CELLS = 2
"""An object further than this from the walkable cells is unreachable."""


@dataclass
class Level:
    thumbnail: np.ndarray
    """int16 (pixels,)."""
    visited: np.ndarray
    """bool (height, width): the positions of the player's center."""
    walkable: np.ndarray
    """bool (rows, columns)."""
    frames: deque[np.ndarray] = field(default_factory=lambda: deque(maxlen=FRAMES_PER_LEVEL))
    next_refit_count: int = MIN_VISITED_POSITIONS


class LevelMaps:
    """The tables have an entry for each level, and a last one, with no obstacle, for an unknown level."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.shape = (-(-scene.height // CELL_PIXELS), -(-scene.width // CELL_PIXELS))
        offsets = torch.arange(scene.height * scene.width * 3).view(scene.height, scene.width, 3)
        samples = offsets[::THUMBNAIL_STRIDE, ::THUMBNAIL_STRIDE].flatten(0, 1)
        self.thumbnail_size, self._thumbnail_offsets = len(samples), samples.T.flatten().to(scene.device)
        self._min_match_count = round(MIN_LEVEL_MATCH * self.thumbnail_size)
        self._levels: list[Level] = []
        self._player_sizes: deque[np.ndarray] = deque(maxlen=256)
        self._distance_cache: dict[bytes, np.ndarray] = {}
        self._build_tables()

    def make_thumbnails(self, frames: Tensor) -> Tensor:
        """Return float (frames, `thumbnail_size`): a sample of uint8 RGB `frames`, one number a color."""
        samples = frames.flatten(1).gather(1, self._thumbnail_offsets.expand(frames.shape[0], -1))
        red, green, blue = samples.float().chunk(3, 1)
        return red.add(green, alpha=7).add_(blue, alpha=49)

    def find_levels(self, thumbnails: Tensor) -> Tensor:
        """Return (frames,): the index of each frame's level in the tables."""
        return self._match_levels(thumbnails, self._thumbnails)

    def _match_levels(self, thumbnails: Tensor, references: Tensor) -> Tensor:
        match_counts = (thumbnails.unsqueeze(1) - references).eq_(0).sum(2)
        return torch.constant_pad_nd(match_counts, (0, 1), self._min_match_count).argmax(1)

    def _stack_thumbnails(self, levels: list[Level]) -> Tensor:
        stacked = np.array([level.thumbnail for level in levels], np.float32)
        return torch.from_numpy(stacked.reshape(-1, self.thumbnail_size))

    def add_observations(
        self, frames: list[np.ndarray], thumbnails: np.ndarray, player_boxes: np.ndarray
    ) -> None:
        """Learn from `frames` in which the player has the `player_boxes` (frames, 4), in pixels."""
        indices = self._match_levels(
            torch.from_numpy(thumbnails), self._stack_thumbnails(self._levels)
        ).numpy()
        height, width = frames[0].shape[:2]
        xs, ys = np.minimum(player_boxes[:, :2], (width - 1, height - 1)).astype(int).T
        self._player_sizes.append(player_boxes[0, 2:])
        for index in np.unique(indices):
            rows = np.flatnonzero(indices == index)
            if index == len(self._levels):
                rows = rows[:1]
                level = Level(
                    thumbnails[rows[0]].astype(np.int16),
                    np.zeros((height, width), bool),
                    np.zeros(self.shape, bool),
                )
                if len(self._levels) == MAX_LEVEL_COUNT:
                    self._levels.pop(int(np.argmin([each.visited.sum() for each in self._levels])))
                self._levels.append(level)
            else:
                level = self._levels[index]
            level.visited[ys[rows], xs[rows]] = True
            level.frames.append(frames[np.random.choice(rows)].copy())

    def refit(self) -> None:
        """Derive the walkable cells from the observations so far."""
        for level in self._levels:
            visited_count = int(level.visited.sum())
            if len(level.frames) == FRAMES_PER_LEVEL and visited_count >= level.next_refit_count:
                level.walkable = _find_walkable_cells(level, np.median(self._player_sizes, 0))
                level.next_refit_count = round(REFIT_GROWTH * visited_count)
        self._build_tables()

    def _build_tables(self) -> None:
        levels, device = [level for level in self._levels if level.walkable.any()], self._scene.device
        masks = [*(level.walkable for level in levels), np.ones(self.shape, bool)]
        if [mask.tobytes() for mask in masks] == list(self._distance_cache):
            return
        cache = self._distance_cache
        tables = [
            cache[key] if (key := mask.tobytes()) in cache else _compute_distances(mask) for mask in masks
        ]
        self._distance_cache = {mask.tobytes(): table for mask, table in zip(masks, tables, strict=True)}
        self._thumbnails = self._stack_thumbnails(levels).to(device)
        self.probe_cells = torch.from_numpy(
            np.concatenate([_find_probe_cells(table, self.shape) for table in tables])
        ).to(device)
        """((levels + 1) * cells, directions): where each move leads, or the cell itself if it is blocked."""
        self.nearest_cells = torch.from_numpy(np.stack([_snap_cells(mask) for mask in masks])).to(device)
        """(levels + 1, cells): the walkable cell that an object in each cell counts as being in."""
        self.distances = torch.from_numpy(
            np.concatenate([*tables, np.full_like(tables[0][:1], UNREACHABLE)])
        ).to(device)
        """uint8 ((levels + 1) * cells + 1, cells): the length of the shortest path between two cells. The
        last row is for an absent object, which reaches no cell."""

    def state_dict(self) -> dict[str, Any]:
        return {
            f"{index}.{name}": torch.as_tensor(getattr(level, name))
            for index, level in enumerate(self._levels)
            for name in ("thumbnail", "visited", "walkable")
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Raises `ValueError` unless `state` fits the scene, since tables grow with the square of a map."""
        height, width = self._scene.height, self._scene.width
        shapes = {"thumbnail": (self.thumbnail_size,), "visited": (height, width), "walkable": self.shape}
        if len(state) > 3 * MAX_LEVEL_COUNT or any(
            state[key].shape != shapes[key.split(".")[1]] for key in state
        ):
            raise ValueError(f"it must hold at most {MAX_LEVEL_COUNT} maps of shape {self.shape}.")
        self._levels = [
            Level(
                state[f"{index}.thumbnail"].numpy(),
                state[f"{index}.visited"].numpy(),
                state[f"{index}.walkable"].numpy(),
            )
            for index in range(len(state) // 3)
        ]
        self._build_tables()


def _find_walkable_cells(level: Level, player_size: np.ndarray) -> np.ndarray:
    colors = np.stack(level.frames).astype(np.int32) @ np.array([1, 2**8, 2**16], np.int32)
    visited_colors, counts = np.unique(colors[:, level.visited], return_counts=True)
    floor_colors = visited_colors[counts >= min(MIN_FLOOR_FRACTION * counts.sum(), counts.max())]
    obstacles = np.isin(colors, floor_colors).mean(0) < 0.5
    # What is smaller than the player, such as a pill, is an object and no wall.
    _, components, statistics, _ = cv2.connectedComponentsWithStats(obstacles.astype(np.uint8))
    obstacles &= (statistics[:, 2:4] > player_size).any(1)[components]
    free = _find_free_positions(obstacles, level.visited, player_size)
    padding = [(0, -side % CELL_PIXELS) for side in free.shape]
    cells = np.pad(free, padding)[CELL_PIXELS // 2 :: CELL_PIXELS, CELL_PIXELS // 2 :: CELL_PIXELS]
    region_count, labels = cv2.connectedComponents(cells.astype(np.uint8), connectivity=4)
    regions: np.ndarray = labels
    ys, xs = np.nonzero(level.visited)
    visit_counts = np.bincount(regions[ys // CELL_PIXELS, xs // CELL_PIXELS], minlength=region_count)
    return cells & (visit_counts >= MIN_VISITED_POSITIONS // 2)[regions]


def _find_free_positions(obstacles: np.ndarray, visited: np.ndarray, player_size: np.ndarray) -> np.ndarray:
    """Return the positions that are as far from `obstacles` as the player is seen to stay."""

    def erode(margins: np.ndarray) -> np.ndarray:
        return cv2.dilate(obstacles.astype(np.uint8), np.ones(2 * margins[::-1] + 1, np.uint8)) == 0

    margins = np.zeros(2, int)
    for step in np.tile(np.eye(2, dtype=int), (int(player_size.max()), 1)):
        if erode(margins + step)[visited].mean() >= MIN_VISITED_COVERAGE:
            margins += step
    # A corridor must stay a cell wide, or the grid could miss it.
    return erode((margins - CELL_PIXELS // 2).clip(min=0))


def _find_probe_cells(distances: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return (cells, directions): the cell that a move leads to, or the cell itself if it is blocked."""
    rows, columns = np.indices(shape).reshape(2, -1, 1)
    cells = rows * shape[1] + columns
    probes = cells.repeat(len(DIRECTIONS), 1)
    x, y = np.array(list(DIRECTIONS.values())).T
    for lateral in (1, -1, 0):  # A turn may begin a cell before or after its corridor.
        row, column = rows + PROBE_CELLS * y + lateral * x, columns + PROBE_CELLS * x + lateral * y
        inside = (row >= 0) & (row < shape[0]) & (column >= 0) & (column < shape[1])
        targets = np.where(inside, row * shape[1] + column, cells)
        probes = np.where(inside & (distances[cells, targets] <= PROBE_CELLS + 1), targets, probes)
    return probes


def _compute_distances(walkable: np.ndarray) -> np.ndarray:
    """Return uint8 (cells, cells), with `UNREACHABLE` for a cell that is not `walkable`."""
    if walkable.all():
        rows, columns = np.indices(walkable.shape, np.int16).reshape(2, -1)
        return (abs(rows[:, None] - rows) + abs(columns[:, None] - columns)).astype(np.uint8)
    cells = np.arange(walkable.size).reshape(walkable.shape)
    across, down = walkable[:, :-1] & walkable[:, 1:], walkable[:-1] & walkable[1:]
    starts = np.concatenate([cells[:, :-1][across], cells[:-1][down]])
    ends = np.concatenate([cells[:, 1:][across], cells[1:][down]])
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(walkable.size,) * 2)
    table = np.full((walkable.size,) * 2, UNREACHABLE, np.uint8)
    lengths = csgraph.dijkstra(graph.tocsr(), directed=False, indices=cells[walkable], unweighted=True)
    table[cells[walkable]] = lengths.clip(max=UNREACHABLE)
    return table


def _snap_cells(walkable: np.ndarray) -> np.ndarray:
    distances, (rows, columns) = distance_transform_edt(~walkable, return_indices=True)
    cells = np.arange(walkable.size).reshape(walkable.shape)
    return np.where(distances <= MAX_SNAP_CELLS, cells[rows, columns], cells).ravel()
