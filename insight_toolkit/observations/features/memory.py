"""Short memory: the direction in which the player last moved, and the side that it faces."""

from collections.abc import Sequence

import torch
from torch import Tensor

from insight_toolkit.api import Action, Scene
from insight_toolkit.api.task import BINARY, Phrases
from insight_toolkit.observations.features.base import (
    PLAYER,
    FeatureExtractor,
    FeatureInput,
    find_player_slot,
)
from insight_toolkit.observations.features.directional import make_direction_variables, make_press_vectors
from insight_toolkit.policy.records import DIRECTIONS

MIN_DISPLACEMENT_PIXELS = 1.25
"""A sprite's animation moves its center by up to a pixel."""
ATTRIBUTES = {
    "forward": ("1 when the player last moved {direction}, else 0", ("change course", "keep going")),
    "reverse": (
        "1 when {direction} is opposite to the player's last move, else 0",
        ("do not turn back", "turn back"),
    ),
    "facing": (
        "1 when {direction} was pressed more recently than its opposite, else 0",
        ("turn round", "keep facing the same way"),
    ),
}
CONDITIONS = {"forward": "when going on", "reverse": "when turning back", "facing": "when facing that way"}
PHRASES = {
    "forward": Phrases(
        "whether the player last moved {noun}",
        ("the player's last move was not {noun}", "the player last moved {noun}"),
    ),
    "reverse": Phrases(
        "whether going {noun} would be turning back",
        ("going {noun} would not be turning back", "going {noun} would be turning back"),
    ),
    "facing": Phrases(
        "whether it pressed {noun} more recently than its opposite",
        (
            "it did not press {noun} more recently than its opposite",
            "it pressed {noun} more recently than its opposite",
        ),
    ),
}


class MemoryFeatures(FeatureExtractor):
    """Its state is the unit vector of the last move, then the sign of the last press along each axis."""

    state_size = 4

    def __init__(self, scene: Scene, actions: Sequence[Action]) -> None:
        self._player_slot = find_player_slot(scene) or 0
        self._size = torch.tensor([scene.width, scene.height], device=scene.device)
        vectors = torch.tensor(list(DIRECTIONS.values()), dtype=torch.float32)
        self._press_vectors = make_press_vectors(actions).to(scene.device)
        zeros = torch.zeros_like(vectors)
        rows = [torch.cat(pair, 1) for pair in ((vectors, zeros), (-vectors, zeros), (zeros, vectors))]
        self._projection = torch.cat(rows).T.to(scene.device)
        self.variables = tuple(
            variable
            for name, (description, effects) in ATTRIBUTES.items()
            for variable in make_direction_variables(
                name,
                description,
                BINARY,
                0.5,
                (PLAYER,),
                effects,
                PHRASES[name],
                conditions=("", CONDITIONS[name]),
            )
        )

    def update_state(self, inputs: FeatureInput) -> Tensor:
        previous, current = inputs.position_history[:, -2:, self._player_slot].detach().unbind(1)
        displacement = (current[:, 1:] - previous[:, 1:]) * self._size * (current[:, :1] * previous[:, :1])
        size, axis = displacement.abs().max(1, keepdim=True)
        move = torch.zeros_like(displacement).scatter_(1, axis, displacement.gather(1, axis).sign())
        press = self._press_vectors.index_select(0, inputs.previous_actions)
        last_move, last_press = inputs.state.split(2, 1)
        return torch.cat(
            [move.where(size > MIN_DISPLACEMENT_PIXELS, last_move), press.where(press != 0, last_press)], 1
        )

    def forward(self, inputs: FeatureInput) -> Tensor:
        return (inputs.state @ self._projection).relu_()
