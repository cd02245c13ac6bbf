"""Distances along the paths that the player can take, and the directions that are blocked."""

import math
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from insight_toolkit.api import Scene
from insight_toolkit.api.task import BINARY, Phrases, Unit
from insight_toolkit.common.text import pluralize
from insight_toolkit.observations.features.base import (
    PLAYER,
    FeatureInput,
    LearnedFeatureExtractor,
    find_player_slot,
    format_range,
)
from insight_toolkit.observations.features.directional import make_direction_variables
from insight_toolkit.observations.maps import CELL_PIXELS, UNREACHABLE, LevelMaps
from insight_toolkit.policy.records import DIRECTIONS

MAX_PATH_PIXELS = 300
MAX_PURSUER_COUNT = 8
"""Classes with at most this many instances get an `escape` variable."""


def _describe_length(low: float, high: float) -> str:
    return f"{format_range(low, high if high < MAX_PATH_PIXELS else math.inf)} px long"


def _describe_path_length(low: float, high: float) -> str:
    return _describe_length(low, high) + " (or there is none)" * (high >= MAX_PATH_PIXELS)


BLOCKED_PHRASES = Phrases(
    "whether the way {noun} is blocked", ("the way {noun} is open", "the way {noun} is blocked")
)
_LENGTH_TEMPLATES = "the length of {noun}", ("{noun} is shorter", "{noun} is longer")
PATH_PHRASES = Phrases(*_LENGTH_TEMPLATES, describe_range=_describe_path_length)
ESCAPE_PHRASES = Phrases(*_LENGTH_TEMPLATES, describe_range=_describe_length)


class PathFeatures(LearnedFeatureExtractor):
    """The attributes `blocked`, `path_CLASS` and `escape_CLASS` of each direction."""

    def __init__(self, scene: Scene) -> None:
        self._maps, device = LevelMaps(scene), scene.device
        self._player_slot = find_player_slot(scene) or 0
        self.reading_size = self._maps.thumbnail_size
        self._size = torch.tensor([scene.width, scene.height], device=device).float()
        rows, columns = self._maps.shape
        self._last_cell = torch.tensor([columns - 1, rows - 1], device=device)
        ends = torch.tensor([kind.capacity for kind in scene.kinds]).cumsum(0).tolist()
        classes = {
            kind: slice(end - kind.capacity, end)
            for kind, end in zip(scene.kinds, ends, strict=True)
            if kind.name != PLAYER and not kind.fixed
        }
        self._path_slots = list(classes.values())
        pursuers = {kind: slots for kind, slots in classes.items() if 1 < kind.capacity <= MAX_PURSUER_COUNT}
        # A smaller class repeats its last slot, so that all have the same number.
        width = max((kind.capacity for kind in pursuers), default=0)
        padded = [min(own.start + index, own.stop - 1) for own in pursuers.values() for index in range(width)]
        self._pursuer_slots = torch.tensor(padded, dtype=torch.long, device=device)
        self._pursuer_shape = (len(pursuers), width)
        description = "1 when a wall keeps the player from going {direction}, else 0"
        effects = ("do not steer into walls", "steer into walls")
        variables = make_direction_variables(
            "blocked",
            description,
            BINARY,
            0.5,
            (PLAYER,),
            effects,
            BLOCKED_PHRASES,
            conditions=("", "into a wall"),
        )
        unit = Unit("px", 1, CELL_PIXELS)
        for kind in classes:
            noun = kind.name.replace("_", " ")
            description = (
                f"the length in pixels of the {{direction}}ward path to the nearest {noun}; "
                f"{MAX_PATH_PIXELS} if it is longer, or if there is none"
            )
            effects = (f"go towards {pluralize(noun)}", f"keep away from {pluralize(noun)}")
            variables += make_direction_variables(
                f"path_{kind.name}",
                description,
                unit,
                100,
                (kind.name, PLAYER),
                effects,
                PATH_PHRASES,
                f"the {{direction}}ward path to the nearest {noun}",
                conditions=(f"with {pluralize(noun)} that way", ""),
            )
        for kind in pursuers:
            noun = kind.name.replace("_", " ")
            description = (
                f"how many pixels the player can travel, starting {{direction}}, before any {noun} could be "
                f"there, at most {MAX_PATH_PIXELS}"
            )
            effects = (f"go where {pluralize(noun)} come soon", f"do not get trapped by {pluralize(noun)}")
            variables += make_direction_variables(
                f"escape_{kind.name}",
                description,
                unit,
                100,
                (kind.name, PLAYER),
                effects,
                ESCAPE_PHRASES,
                f"the {{direction}}ward escape route from the {pluralize(noun)}",
                conditions=(f"where {pluralize(noun)} come soon", ""),
            )
        self.variables = tuple(variables)

    def read_frames(self, frames: Tensor, previous_positions: Tensor) -> Tensor:
        """Return the thumbnails, which identify each frame's level."""
        return self._maps.make_thumbnails(frames)

    def _find_cells(self, centers: Tensor) -> Tensor:
        half_pixels = (centers * self._size).mul_(2).round_()
        column, row = (
            half_pixels.div_(2 * CELL_PIXELS).long().clamp_(min=0).minimum(self._last_cell).unbind(-1)
        )
        return column.add(row, alpha=self._maps.shape[1])

    def forward(self, inputs: FeatureInput) -> Tensor:
        maps, positions = self._maps, inputs.position_history.select(1, -1).detach()
        absent = positions.select(2, 0).logical_not()
        level_start = maps.find_levels(inputs.readings).unsqueeze(1) * maps.distances.shape[1]
        cells = maps.nearest_cells.take(self._find_cells(positions.narrow(2, 1, 2)).add_(level_start))
        player_cell = cells.narrow(1, self._player_slot, 1)
        probe_cells = maps.probe_cells.index_select(0, (level_start + player_cell).view(-1))
        # Rows of distances: (envs, 1, cells) from the player, and (envs, directions, cells) from the probes.
        rows = torch.embedding(maps.distances, torch.cat([player_cell, probe_cells], 1).add_(level_start))
        is_blocked = (probe_cells == player_cell).logical_or_(absent.narrow(1, self._player_slot, 1))

        # An instance lies in the directions from which it is nearest, to within a cell. Penalties stand in
        # for masks, because arithmetic is several times faster here than `where`.
        lengths = rows.gather(2, cells.unsqueeze(1).expand(-1, rows.shape[1], -1)).float()
        own_lengths, probe_lengths = lengths.split_with_sizes([1, len(DIRECTIONS)], 1)
        penalties = is_blocked.unsqueeze(2) * (2.0 * UNREACHABLE)
        probe_lengths = probe_lengths + penalties
        detours = probe_lengths.sub_(probe_lengths.amin(1, keepdim=True))
        own_lengths = own_lengths.add(absent.unsqueeze(1), alpha=UNREACHABLE)
        lengths = detours.add((detours - 1).relu_(), alpha=UNREACHABLE).add_(own_lengths).add_(penalties)
        values = [lengths[..., slots].amin(2) for slots in self._path_slots]
        if self._pursuer_slots.shape[0]:
            table_rows = (cells + level_start).masked_fill_(absent, maps.distances.shape[0] - 1)
            values.append(
                self._compute_escapes(rows, table_rows, absent)
                .masked_fill_(is_blocked[:, None], 0)
                .flatten(1)
            )
        columns = torch.cat([is_blocked, *values], 1).float()
        columns[:, len(DIRECTIONS) :].mul_(CELL_PIXELS).clamp_(max=MAX_PATH_PIXELS)
        return columns

    def _compute_escapes(self, rows: Tensor, table_rows: Tensor, absent: Tensor) -> Tensor:
        """Return (envs, pursuer classes, directions) in cells. It overwrites `rows`.

        `table_rows` (envs, slots) has each slot's row in the table of distances. Comparisons are in place,
        because on a CPU only those that keep the dtype are vectorized.
        """
        from_player, from_probes = rows.split_with_sizes([1, len(DIRECTIONS)], 1)
        shape = (rows.shape[0], *self._pursuer_shape)
        from_pursuers = torch.embedding(self._maps.distances, table_rows.index_select(1, self._pursuer_slots))
        arrivals = reduce(torch.minimum, from_pursuers.view(*shape, -1).unbind(2))
        safe_lengths = arrivals.gt_(from_player).mul_(from_player)
        escapes = (safe_lengths.unsqueeze(2) * from_probes.lt_(from_player).unsqueeze(1)).amax(3)
        is_class_absent = absent.index_select(1, self._pursuer_slots).view(shape).all(2, keepdim=True)
        return escapes.masked_fill_(is_class_absent, UNREACHABLE)

    def add_observations(self, frames: np.ndarray, inputs: FeatureInput) -> None:
        rows = np.flatnonzero(inputs.position_history.numpy(force=True)[:, -1, self._player_slot, 0])
        if len(rows):
            size = np.tile(self._size.numpy(force=True), 2)
            boxes = inputs.boxes.numpy(force=True)[rows, self._player_slot] * size
            thumbnails = inputs.readings.numpy(force=True)[rows]
            self._maps.add_observations([frames[row] for row in rows], thumbnails, boxes)

    def refit(self) -> None:
        self._maps.refit()

    def state_dict(self) -> dict[str, Tensor]:
        return self._maps.state_dict()

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._maps.load_state_dict(state)
