"""Every instance of each class relative to the player, and the number of instances."""

import torch
from torch import Tensor

from insight_toolkit.api import Scene, Variable
from insight_toolkit.api.task import Phrases, Unit
from insight_toolkit.common.text import pluralize
from insight_toolkit.observations.features.base import (
    PLAYER,
    FeatureExtractor,
    FeatureInput,
    find_player_slot,
    format_range,
)
from insight_toolkit.observations.features.kinematic import MAX_DISPLACEMENT, TIE_BREAK_OFFSET
from insight_toolkit.policy.records import INSTANCE_COLUMNS, Collection

MAX_TRACKED_CAPACITY = 64
"""Instances of a more numerous class have the velocity 0: matching them costs the square of their number."""
COUNT_PHRASES = Phrases("{noun}", ("{noun} is lower", "{noun} is higher"), describe_range=format_range)


class InstanceFeatures(FeatureExtractor):
    """Variables such as `count_pill`, and the columns behind collections such as `move.pills`."""

    def __init__(self, scene: Scene) -> None:
        self._player_slot = find_player_slot(scene) or 0
        self._size = torch.tensor([scene.width, scene.height], device=scene.device).float().view(2, 1, 1)
        self._tie_break = torch.tensor(TIE_BREAK_OFFSET, device=scene.device).view(2, 1, 1)
        ends = torch.tensor([kind.capacity for kind in scene.kinds]).cumsum(0).tolist()
        self._classes = [
            (kind, end - kind.capacity)
            for kind, end in zip(scene.kinds, ends, strict=True)
            if kind.name != PLAYER and not kind.fixed
        ]
        counted = [kind for kind, _ in self._classes if kind.capacity > 1]
        slot_kinds = [kind for kind in scene.kinds for _ in range(kind.capacity)]
        membership = [[float(each == kind) for kind in counted] for each in slot_kinds]
        self._membership = torch.tensor(membership, device=scene.device)
        slot_classes = torch.tensor([scene.kinds.index(kind) for kind in slot_kinds], device=scene.device)
        slots = [slot for kind, start in self._classes for slot in range(start, start + kind.capacity)]
        tracked = [slot for slot in slots if slot_kinds[slot].capacity <= MAX_TRACKED_CAPACITY]
        self._slots, self._tracked_slots = (
            torch.tensor(each, dtype=torch.long, device=scene.device) for each in (slots, tracked)
        )
        tracked_classes = slot_classes[self._tracked_slots]
        self._class_penalties = 1.0 + (tracked_classes[:, None] != tracked_classes)
        limits = [MAX_DISPLACEMENT[slot_kinds[slot].capacity > 1] for slot in tracked]
        self._max_displacements = torch.tensor(limits, device=scene.device)
        self._class_keys = slot_classes * 2**32
        self.variables = tuple(
            Variable(
                f"count_{kind.name}",
                "count",
                kind.name,
                text := f"the number of {pluralize(kind.name.replace('_', ' '))} on the screen",
                kind.capacity / 2,
                noun=text,
                sources=(kind.name,),
                unit=Unit(resolution=1),
                phrases=COUNT_PHRASES,
                is_aggregate=True,
            )
            for kind in counted
        )

    def get_collections(self, first_column: int) -> dict[str, Collection]:
        """Return the collections, by their names in a policy, if their columns start at `first_column`."""
        collections = {}
        for kind, _ in self._classes:
            collections[pluralize(kind.name)] = Collection(kind.name, first_column, kind.capacity)
            first_column += kind.capacity * len(INSTANCE_COLUMNS)
        return collections

    def forward(self, inputs: FeatureInput) -> Tensor:
        return inputs.position_history[:, -1, :, 0] @ self._membership

    def compute_instance_columns(self, inputs: FeatureInput) -> Tensor:
        """Return (envs, instance columns). Without a visible player, no instance is present."""
        # (presence or axis, steps, envs, slots)
        presence, centers = (
            inputs.position_history[:, -2:].detach().permute(3, 1, 0, 2).split_with_sizes([1, 2])
        )
        pixels = (centers * self._size.unsqueeze(1)).mul_(2).round_().div_(2)
        present, current = presence.select(1, 1), pixels.select(1, 1)
        present = present * present.narrow(2, self._player_slot, 1)
        offsets = current - current.narrow(2, self._player_slot, 1)
        rows = torch.cat([present, offsets, self._compute_velocities(presence[0, 0], pixels)]).mul_(present)
        dx, dy = offsets.add_(self._tie_break).square_()
        distances = (dx + dy).add_((1 - present[0]) * 1e9)
        # The bits of a positive float sort as it does, so one sort orders each class by distance.
        order = (distances.view(torch.int32) + self._class_keys).argsort(dim=1, stable=True)
        order = order.gather(1, self._slots.expand(order.shape[0], -1))
        return rows.gather(2, order.expand(rows.shape[0], -1, -1)).permute(1, 2, 0).flatten(1)

    def _compute_velocities(self, was_present: Tensor, pixels: Tensor) -> Tensor:
        """Return (axes, envs, slots) from `pixels`, (axes, the last two steps, envs, slots)."""
        velocities = torch.zeros_like(pixels.select(1, 1))
        if not self._tracked_slots.shape[0]:
            return velocities
        slots = self._tracked_slots.expand(*pixels.shape[:3], -1)
        previous, current = pixels.gather(3, slots).unbind(1)
        # Slots carry no identity, so each instance is matched to the closest previous one of its class.
        dx, dy = (current.unsqueeze(3) - previous.unsqueeze(2)).abs_().div_(self._size.unsqueeze(3))
        costs = dx.add_(dy).add_(self._class_penalties).sub_(was_present.gather(1, slots[0, 0]).unsqueeze(1))
        cost, origin = costs.min(2)
        moves = (current - previous.gather(2, origin.expand_as(previous))).mul_(
            cost < self._max_displacements
        )
        return velocities.scatter_(2, slots[0], moves)
