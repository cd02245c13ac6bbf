"""INSIGHT's variables: each slot's position in each of four frames."""

import torch
from torch import Tensor

from insight_toolkit.api import Scene
from insight_toolkit.observations.features.base import FeatureExtractor, FeatureInput
from insight_toolkit.observations.features.kinematic_variables import make_variable

FRAME_PHRASES = ("three steps ago", "two steps ago", "one step ago", "now")


class PositionHistoryFeatures(FeatureExtractor):
    """Variables such as `x_ball_1` to `x_ball_4`, of which the last is the newest."""

    history_length = len(FRAME_PHRASES)

    def __init__(self, scene: Scene) -> None:
        slots = [(kind, number) for kind in scene.kinds for number in range(1, kind.capacity + 1)]
        moving_slots = [index for index, (kind, _) in enumerate(slots) if not kind.fixed]
        self._moving_slots = torch.tensor(moving_slots, device=scene.device)
        variables = []
        for kind, number in (slots[index] for index in moving_slots):
            name = kind.name if kind.capacity == 1 else f"{kind.name}_{number}"
            for frame_number, phrase in enumerate(FRAME_PHRASES, 1):
                noun = f"the {name.replace('_', ' ')} ({phrase})"
                variables += [
                    make_variable(axis, scene, kind, f"{name}_{frame_number}", noun) for axis in "xy"
                ]
        self.variables = tuple(variables)

    def forward(self, inputs: FeatureInput) -> Tensor:
        positions = inputs.position_history[:, -self.history_length :, :, 1:]
        return positions.index_select(2, self._moving_slots).transpose(1, 2).flatten(1)
