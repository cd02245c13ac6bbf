"""When and where an object will cross the player's row or column, and where the player will be by then."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from insight_toolkit.api import Action, Scene
from insight_toolkit.api.task import Phrases, Unit
from insight_toolkit.observations.dynamics import (
    RESPONSE_STEPS,
    ControlResponse,
    ReflectingWalls,
    reflect_positions,
)
from insight_toolkit.observations.features.base import (
    PLAYER,
    FeatureInput,
    LearnedFeatureExtractor,
    find_player_slot,
)
from insight_toolkit.observations.features.directional import make_direction_variables, make_press_vectors
from insight_toolkit.observations.features.kinematic import MAX_DISPLACEMENT

MAX_CAPACITY = 16
"""More numerous classes are not predicted."""
MAX_TIME_STEPS = 100
MAX_GAP_PIXELS = 200
MAX_AVERAGED_STEPS = 6
NOISE_PIXELS = 1.5
"""A position further than this from its prediction restarts the average of the velocity."""
MIN_SPEED = 0.25
PIXELS = Unit("px", 1, 0.5)
ATTRIBUTES = {
    "time": (
        "the time until a {noun} reaches the line that runs {{direction}} through the player",
        f"in steps, at most {MAX_TIME_STEPS}",
        Unit("steps", 1, 0.5),
        20,
        ("move when the {noun} is about to arrive", "hold still when the {noun} is about to arrive"),
    ),
    "gap": (
        "the distance by which the next {noun} will pass the player, along the {{direction}}ward line",
        f"in pixels if nothing more is pressed; {MAX_GAP_PIXELS} if none is coming",
        PIXELS,
        30,
        ("move when on course to meet the {noun}", "hold still when on course to meet the {noun}"),
    ),
    "miss": (
        "the distance by which the next {noun} will pass the player after one press {{direction}}",
        f"in pixels; {MAX_GAP_PIXELS} if none is coming",
        PIXELS,
        30,
        ("center on the {noun}'s course", "stay off the center of the {noun}'s course"),
    ),
    "gain": (
        "the distance that one press {{direction}} gains on where the next {noun} will arrive",
        "in pixels",
        PIXELS,
        10,
        ("move away from where the {noun} will arrive", "move towards where the {noun} will arrive"),
    ),
}
"""The topic, the rest of the description, the unit, the scale and the effects of each attribute."""
CONDITIONS = {
    "time": "as the {noun} arrives",
    "gap": "when already on course for the {noun}",
    "miss": "when the move would meet the {noun}",
    "gain": "towards the {noun}'s course",
}


class PredictionFeatures(LearnedFeatureExtractor):
    """The attributes `time_CLASS`, `gap_CLASS`, `miss_CLASS` and `gain_CLASS` of each direction.

    Its state has, for each axis, the player's last two presses and displacements, and each instance's mean
    velocity, the number of steps in that mean, and the turning point that it has just passed.
    """

    def __init__(self, scene: Scene, actions: Sequence[Action]) -> None:
        device = scene.device
        self._player_slot = find_player_slot(scene) or 0
        self._size = torch.tensor([scene.width, scene.height], device=device)
        self._press_vectors = make_press_vectors(actions).to(device)
        kinds = [
            kind
            for kind in scene.kinds
            if kind.name != PLAYER and not kind.fixed and kind.capacity <= MAX_CAPACITY
        ]
        slot_kinds = [kind for kind in scene.kinds for _ in range(kind.capacity)]
        slots = [index for index, kind in enumerate(slot_kinds) if kind in kinds]
        self._slots = torch.tensor(slots, dtype=torch.long, device=device)
        self._classes = torch.tensor([kinds.index(slot_kinds[slot]) for slot in slots], dtype=torch.long)
        classes = self._classes.to(device)
        self._match_penalties = (classes[:, None] != classes).float()
        self._class_penalties = 1e6 * (
            torch.arange(len(kinds), device=device)[:, None, None] != classes[:, None]
        )
        self._max_displacements = torch.tensor(
            [[MAX_DISPLACEMENT[slot_kinds[slot].capacity > 1]] for slot in slots], device=device
        )
        self._knots = torch.arange(RESPONSE_STEPS + 1, device=device)
        self._response = ControlResponse(device)
        self._walls = ReflectingWalls(len(kinds), max(scene.width, scene.height), device)
        self._pending: list[tuple[Tensor, Tensor]] = []
        self.state_size = 2 * (4 + 3 * len(slots))
        self.refit()
        self.variables = tuple(
            variable
            for kind in kinds
            for noun in [kind.name.replace("_", " ")]
            for name, (topic, detail, unit, scale, (low_effect, high_effect)) in ATTRIBUTES.items()
            for variable in make_direction_variables(
                f"{name}_{kind.name}",
                f"{topic.format(noun=noun)}, {detail}",
                unit,
                scale,
                (kind.name, PLAYER),
                (low_effect.format(noun=noun), high_effect.format(noun=noun)),
                Phrases("{noun}", ("{noun} is less", "{noun} is greater")),
                topic.format(noun=noun),
                is_signed=name == "gain",
                conditions=(CONDITIONS[name].format(noun=noun),) * 2,
                baseline=f"gap_{kind.name}" if name == "miss" else "",
            )
        )

    def _split_state(self, state: Tensor) -> tuple[Tensor, ...]:
        """Return (envs, 4, axes) for the player, and three of (envs, instances, axes)."""
        return state.view(state.shape[0], -1, 2).split_with_sizes([4, *[len(self._slots)] * 3], 1)

    def update_state(self, inputs: FeatureInput) -> Tensor:
        history = inputs.position_history[:, -2:].detach()
        own, velocities, counts, _ = self._split_state(inputs.state)
        before, now = history[:, :, self._player_slot].unbind(1)
        displacement = (now[:, 1:] - before[:, 1:]) * self._size * (now[:, :1] * before[:, :1])
        own = torch.stack(
            [self._press_vectors[inputs.previous_actions], displacement, own[:, 0], own[:, 1]], 1
        )

        # Slots carry no identity, so each instance is matched to the closest previous one of its class.
        before, now = history.index_select(2, self._slots).unbind(1)
        costs = (
            torch.cdist(now[..., 1:], before[..., 1:], 1) + self._match_penalties + 1 - before[:, None, :, 0]
        )
        cost, match = costs.min(2, keepdim=True)
        is_matched = (cost < self._max_displacements) * now[..., :1]
        previous = torch.cat([before[..., 1:] * self._size, velocities, counts], 2)
        origins, velocities, counts = previous.take_along_dim(match, 1).split(2, 2)
        positions = now[..., 1:] * self._size
        moves = positions - origins

        straight = origins + velocities
        bounced = reflect_positions(straight, *self._slot_walls)
        has_bounced = (positions - bounced).abs() < (positions - straight).abs() - 0.01
        errors = positions - bounced.where(has_bounced, straight)
        is_steady = (errors.abs() <= NOISE_PIXELS) & (counts > 0)
        has_turned = (counts > 1) & (moves * velocities.sign() < velocities.abs() - NOISE_PIXELS)
        turns = (origins + (velocities + moves) / 2) * velocities.sign() * has_turned
        counts = (counts * is_steady + 1).clamp_(max=MAX_AVERAGED_STEPS)
        velocities = ((-velocities).where(has_bounced, velocities) + errors / counts).where(is_steady, moves)
        return torch.cat([own, velocities * is_matched, counts * is_matched, turns * is_matched], 1).flatten(
            1
        )

    def forward(self, inputs: FeatureInput) -> Tensor:
        # The last dimension is the axis of the player's line: x for left and right, and y for up and down.
        own, velocities, *_ = self._split_state(inputs.state)
        current, player = inputs.position_history[:, -1], slice(self._player_slot, self._player_slot + 1)
        positions, origin = current[:, self._slots, 1:] * self._size, current[:, player, 1:] * self._size
        reach = (inputs.boxes[:, self._slots, 2:] + inputs.boxes[:, player, 2:]) * self._size / 2
        distances, speeds = (origin - positions) * velocities.sign(), velocities.abs()
        times = (distances.relu() / speeds.clamp(min=MIN_SPEED)).flip(2)
        is_coming = ((distances > -reach) & (speeds > MIN_SPEED)).flip(2) & (times < MAX_TIME_STEPS)
        is_coming &= current[:, player, :1] > 0
        targets = reflect_positions(positions + velocities * times, *self._slot_walls)

        # Of each class, the instance that will arrive soonest and nearest counts.
        costs = (times + (targets - origin).abs()).masked_fill(~is_coming, 1e5)
        nearest = (costs[:, None] + self._class_penalties).argmin(2)
        times, targets, is_coming = (each.gather(1, nearest) for each in (times, targets, is_coming))
        weights = (1 - (times.clamp(max=RESPONSE_STEPS)[..., None] - self._knots).abs()).relu_()
        press, last_press, last_move = (weights[..., None] * self._response.table).sum(3).unbind(3)
        idle = origin + last_press * own[:, :1] + last_move * own[:, 1:2]
        ends = torch.stack([idle, idle - press, idle + press]).clamp(*self._response.limits)
        gaps = (targets - ends).abs().clamp_(max=MAX_GAP_PIXELS).masked_fill_(~is_coming, MAX_GAP_PIXELS)
        times, gap, misses = times.masked_fill(~is_coming, MAX_TIME_STEPS), gaps[:1], gaps[1:]
        values = torch.stack([times.expand_as(misses), gap.expand_as(misses), misses, gap - misses])
        return (values.permute(2, 3, 0, 4, 1).flip(3).flatten(1) * 2).round() / 2

    def add_observations(self, frames: np.ndarray, inputs: FeatureInput) -> None:
        self._pending.append((inputs.state, inputs.position_history[:, -2:, self._player_slot].clone()))

    def _add_samples(self, state: Tensor, player: Tensor) -> None:
        """Add the steps since the last refit at once, since the cost is in the number of calls."""
        own, _, _, turns = self._split_state(state.cpu())
        self._walls.add_turns(self._classes, turns)
        positions = (player[..., 1:] * self._size).cpu()
        visible = player[..., 0].all(1).cpu()
        if visible.any():
            self._response.add_samples(own[visible][:, [0, 2, 3]].mT, *positions[visible].unbind(1))

    def refit(self) -> None:
        if self._pending:
            self._add_samples(*map(torch.cat, zip(*self._pending, strict=True)))
            self._pending.clear()
        self._response.refit()
        self._walls.refit()
        self._slot_walls = self._walls.limits[:, self._classes].unbind()

    def state_dict(self) -> dict[str, Tensor]:
        return self._response.state_dict() | self._walls.state_dict()

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._response.load_state_dict(state)
        self._walls.load_state_dict(state)
        self.refit()
