"""For each class with several instances, the proximity of the nearest one in eight directions."""

import math
from functools import partial

import torch
from torch import Tensor

from insight_toolkit.api import Kind, Scene, Variable
from insight_toolkit.api.task import Phrases, Unit
from insight_toolkit.observations.features.base import (
    PLAYER,
    FeatureExtractor,
    FeatureInput,
    find_player_slot,
    format_range,
)

ALIGNMENT_TOLERANCE = 0.033
"""An object this close to the player along one axis, in screen fractions, is in its row or its column."""
PROXIMITY_SCALE_PIXELS = 20
"""Proximity is this constant divided by its sum with the distance in pixels."""
SECTOR_PHRASES = {
    "upleft": "up and to the left of",
    "up": "straight above",
    "upright": "up and to the right of",
    "left": "straight to the left of",
    "": "",
    "right": "straight to the right of",
    "downleft": "down and to the left of",
    "down": "straight below",
    "downright": "down and to the right of",
}
"""A 3 x 3 partition of the screen in row-major order, with the player in the center."""
PERCENT = Unit("%", 100, 0.5)


def _describe_range(screen_diagonal: float, low: float, high: float) -> str:
    """Describe a range of proximity, in percent, as distances in pixels."""
    low, high = low - PERCENT.resolution / 2, high + PERCENT.resolution / 2
    min_distance, max_distance = (
        PROXIMITY_SCALE_PIXELS * (100 / min(bound, 100) - 1) if bound > PERCENT.resolution else math.inf
        for bound in (high, low)
    )
    if min_distance >= screen_diagonal:
        return "out of sight"
    if low <= 0:
        return f"over {min_distance:.0f} px away, or out of sight"
    if max_distance >= screen_diagonal:
        return f"on the screen, over {min_distance:.0f} px away" if round(min_distance) else "on the screen"
    if round(min_distance):
        return f"{format_range(round(min_distance), round(max_distance))} px away"
    return f"within {max_distance:.0f} px"


def _make_variable(scene: Scene, kind: Kind, sector: str) -> Variable:
    name = f"{kind.name}_{sector}"
    noun = f"the nearest {kind.name.replace('_', ' ')} {SECTOR_PHRASES[sector]} the player"
    description = (
        f"how near {noun} is: 0 for none, 0.5 at {PROXIMITY_SCALE_PIXELS} px, and towards 1 closer in"
    )
    phrases = Phrases(
        "how close {noun} is",
        ("{noun} is further off", "{noun} is closer"),
        ("{noun} is far or absent", "{noun} is near"),
        partial(_describe_range, math.hypot(scene.width, scene.height)),
    )
    sources = (kind.name, PLAYER)
    return Variable(
        f"near_{name}",
        "near",
        name,
        description,
        0.2,
        0.1,
        noun,
        sources,
        PERCENT,
        phrases,
        is_aggregate=True,
    )


class ProximityFeatures(FeatureExtractor):
    """Variables such as `near_ghost_left`. There are none if `scene` has no moving player."""

    def __init__(self, scene: Scene) -> None:
        self._width, self._height = scene.width, scene.height
        self._player_slot = find_player_slot(scene) or 0
        has_player = any(kind.name == PLAYER and not kind.fixed for kind in scene.kinds)
        sectors = [(kind, sector) for kind in scene.kinds for sector in SECTOR_PHRASES]
        columns = [
            index
            for index, (kind, sector) in enumerate(sectors)
            if has_player
            and sector
            and kind.capacity > 1
            and not (kind.fixed or kind.lanes or kind.name == PLAYER)
        ]
        self.variables = tuple(_make_variable(scene, *sectors[index]) for index in columns)
        self._columns, self._sector_count = torch.tensor(columns, device=scene.device), len(sectors)
        capacities = torch.tensor([kind.capacity for kind in scene.kinds])
        center_sectors = torch.arange(len(scene.kinds)) * len(SECTOR_PHRASES) + len(SECTOR_PHRASES) // 2
        self._center_sectors = center_sectors.repeat_interleave(capacities).to(scene.device)

    def forward(self, inputs: FeatureInput) -> Tensor:
        positions = inputs.position_history.select(1, -1)
        player = positions.narrow(1, self._player_slot, 1)
        dx, dy = (positions - player).unbind(2)[1:]
        column, row = ((offset.detach() / ALIGNMENT_TOLERANCE).long().sign() for offset in (dx, dy))
        # The square root has no gradient at 0, which is the player's own distance.
        distances = ((dx * self._width).square() + (dy * self._height).square() + 1e-9).sqrt()
        present = positions[..., 0] * player[..., 0]
        proximity = present * PROXIMITY_SCALE_PIXELS / (PROXIMITY_SCALE_PIXELS + distances)
        sectors = proximity.new_zeros(len(proximity), self._sector_count)
        sectors = sectors.scatter_reduce(
            1, self._center_sectors + column.add(row, alpha=3), proximity, "amax"
        )
        return sectors.index_select(1, self._columns)
