"""Presence, position, velocity and offset from the player, for the nearest instances of each class."""

import torch
from torch import Tensor

from insight_toolkit.api import Kind, Scene
from insight_toolkit.observations.features.base import (
    PLAYER,
    FeatureExtractor,
    FeatureInput,
    find_player_slot,
)
from insight_toolkit.observations.features.kinematic_variables import make_instance_variables

NEAREST_INSTANCE_COUNT = 3
TIE_BREAK_OFFSET = (0.011, 0.019)
"""Distances are measured from just beside the player, so that slot order never breaks a tie."""
LANE_OFFSETS = {"": 0, "_above": -1, "_above2": -2, "_below": 1}
"""The lanes that get variables, relative to the one closest to the player."""
MAX_DISPLACEMENT = (0.2, 0.07)
"""For a class of one instance and of several: a larger displacement in one step gives the velocity 0."""


def _get_instance_nouns(kind: Kind) -> dict[str, str]:
    """Return a noun phrase for each instance of `kind` that gets variables, by name."""
    if kind.fixed:
        return {}
    noun = kind.name.replace("_", " ")
    if kind.capacity == 1 or kind.name == PLAYER:
        return {kind.name: f"the {noun}"}
    if kind.lanes:
        lanes = ("in the player's lane", "one lane above", "two lanes above", "one lane below")
        return {
            kind.name + suffix: f"the {noun} {lane}" for suffix, lane in zip(LANE_OFFSETS, lanes, strict=True)
        }
    ranks = ("nearest", "second nearest", "third nearest")[: min(NEAREST_INSTANCE_COUNT, kind.capacity)]
    return {f"{kind.name}_{number}": f"the {rank} {noun}" for number, rank in enumerate(ranks, 1)}


class KinematicFeatures(FeatureExtractor):
    """Variables such as `has_ball`, `x_ball`, `vy_ball` and `dy_ghost_1`."""

    def __init__(self, scene: Scene) -> None:
        self._kinds, device = scene.kinds, scene.device
        self._player_slot = find_player_slot(scene)
        self._half_pixel_counts = torch.tensor([2.0 * scene.width, 2.0 * scene.height], device=device)
        self._lane_offsets = torch.tensor(list(LANE_OFFSETS.values()), device=device)
        instances = [(kind, *item) for kind in scene.kinds for item in _get_instance_nouns(kind).items()]
        instance_classes = torch.tensor([scene.kinds.index(kind) for kind, _, _ in instances])
        slot_classes = torch.repeat_interleave(torch.tensor([kind.capacity for kind in scene.kinds]))
        self._class_penalty = 1.0 + (instance_classes[:, None] != slot_classes).to(device)
        limits = [[MAX_DISPLACEMENT[kind.capacity > 1]] for kind, _, _ in instances]
        self._max_displacement = torch.tensor(limits, device=device)
        has_player = any(name == PLAYER for _, name, _ in instances)
        candidates = [
            variable for instance in instances for variable in make_instance_variables(scene, *instance)
        ]
        columns = [
            index
            for index, variable in enumerate(candidates)
            if not variable.difference_of or (has_player and variable.object != PLAYER)
        ]
        self._columns = torch.tensor(columns, device=device)
        self.variables = tuple(candidates[index] for index in columns)
        first_slots = torch.searchsorted(slot_classes, instance_classes.long())
        self._first_slots, self._capacities = first_slots.to(device), [kind.capacity for kind in scene.kinds]
        self._tie_break = torch.tensor(TIE_BREAK_OFFSET, device=device)
        self._uses_all_slots = all(kind.capacity == 1 and not kind.fixed for kind in scene.kinds)

    def forward(self, inputs: FeatureInput) -> Tensor:
        previous, positions = inputs.position_history.unbind(1)[-2:]
        slot = self._player_slot
        player = positions[:, slot : slot + 1] if slot is not None else torch.full_like(positions[:, :1], 0.5)
        instances = positions if self._uses_all_slots else self._select_instances(positions, player)
        present, centers = instances.split_with_sizes([1, 2], 2)
        was_present, origins = previous.split_with_sizes([1, 2], 2)
        # Slots carry no identity, so each instance is matched to the closest previous one of its class.
        x, y = centers.detach().split_with_sizes([1, 1], 2)
        origin_x, origin_y = origins.detach().mT.split_with_sizes([1, 1], 1)
        costs = (
            (x - origin_x)
            .abs_()
            .add_((y - origin_y).abs_())
            .add_(self._class_penalty - was_present.detach().mT)
        )
        min_costs, origin_slots = costs.min(2, keepdim=True)
        displacements = centers - origins.gather(1, origin_slots.expand_as(centers))
        velocities = displacements * (min_costs < self._max_displacement)
        has_player, player_center = player.split_with_sizes([1, 2], 2)
        offsets = (centers - player_center) * has_player
        values = (torch.cat([instances, velocities, offsets], 2) * present).flatten(1)
        return values.index_select(1, self._columns)

    def _select_instances(self, positions: Tensor, player: Tensor) -> Tensor:
        """Return (envs, instances, 3): the rows of `positions` that get variables."""
        offsets, absence_penalties = (
            (positions - player).detach()[..., 1:],
            (1 - positions[..., 0].detach()) * 9,
        )
        dx, dy = (offsets * self._half_pixel_counts).add_(self._tie_break).square_().unbind(2)
        distances = (dx + dy).add_(absence_penalties * 1e9).split_with_sizes(self._capacities, 1)
        orders, lane_masks, first_slot, first_instance = [], {}, 0, 0
        for kind, own_distances in zip(self._kinds, distances, strict=True):
            own, first_slot = slice(first_slot, first_slot + kind.capacity), first_slot + kind.capacity
            if kind.fixed:
                continue
            if kind.capacity == 1 or kind.name == PLAYER:
                orders.append(own_distances.new_zeros(positions.shape[0], 1, dtype=torch.long))
            elif kind.lanes:
                order, lane_masks[first_instance] = self._select_lanes(
                    offsets[:, own, 1] + absence_penalties[:, own]
                )
                orders.append(order)
            else:
                orders.append(
                    own_distances.topk(min(NEAREST_INSTANCE_COUNT, kind.capacity), largest=False).indices
                )
            first_instance += orders[-1].shape[1]
        slots = torch.cat(orders, 1).add_(self._first_slots)
        instances = positions.gather(1, slots.unsqueeze(2).expand(-1, -1, 3))
        for start, mask in lane_masks.items():
            instances[:, start : start + len(LANE_OFFSETS)] *= mask.unsqueeze(2)
        return instances

    def _select_lanes(self, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the slot in each lane and whether that lane exists, given the slots' vertical `offsets`."""
        offsets, order = offsets.sort(dim=1, stable=True)
        lanes = offsets.abs().argmin(1, keepdim=True) + self._lane_offsets
        clamped = lanes.clamp(0, offsets.shape[1] - 1)
        return order.gather(1, clamped), lanes == clamped
