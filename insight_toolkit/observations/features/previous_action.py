"""Which controls the previous action pressed. A paddle keeps moving after a press, before frames show it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from insight_toolkit.api import Action, Variable
from insight_toolkit.api.task import BINARY, Phrases
from insight_toolkit.observations.features.base import FeatureExtractor, FeatureInput

PHRASES = Phrases(
    "whether it has just pressed {noun}",
    ("it has not just pressed {noun}", "it has just pressed {noun}"),
    ("{noun} was not pressed", "{noun} was pressed"),
)


def _make_variable(control: str) -> Variable:
    name, description = f"last_{control}", f"1 when the last action pressed {control}, else 0"
    return Variable(name, "last", control, description, 0.5, 0, control, (), BINARY, PHRASES, is_control=True)


class PreviousActionFeatures(FeatureExtractor):
    """A binary variable `last_CONTROL` for each control of `actions`."""

    def __init__(self, actions: Sequence[Action], device: torch.device) -> None:
        controls = list(dict.fromkeys(part for action in actions for part in action.parts))
        pressed = [*(action.parts for action in actions), ()]
        rows = [[float(name in parts) for name in controls] for parts in pressed]
        self._table = torch.tensor(rows, device=device)
        self.variables = tuple(map(_make_variable, controls))

    def forward(self, inputs: FeatureInput) -> Tensor:
        return self._table.index_select(0, inputs.previous_actions)
