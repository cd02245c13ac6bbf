"""What the variables that exist once for each direction share."""

from collections.abc import Sequence

import torch
from torch import Tensor

from insight_toolkit.api import Action, Variable
from insight_toolkit.api.task import Phrases, Unit
from insight_toolkit.policy.records import DIRECTIONS


def make_press_vectors(actions: Sequence[Action]) -> Tensor:
    """Return (actions + 1, 2): the sum of the directions that each presses, and 0 for no action."""
    pressed = [[float(name.upper() in action.parts) for name in DIRECTIONS] for action in actions]
    return torch.tensor([*pressed, [0.0] * len(DIRECTIONS)]) @ torch.tensor(list(DIRECTIONS.values())).float()


def make_direction_variables(
    attribute: str,
    description: str,
    unit: Unit,
    scale: float,
    sources: tuple[str, ...],
    effects: tuple[str, str],
    phrases: Phrases | None = None,
    noun: str = "{direction}",
    is_signed: bool = False,
    conditions: tuple[str, str] = ("", ""),
    baseline: str = "",
) -> list[Variable]:
    """Return `ATTRIBUTE_up` and the three others. `description` and `noun` have a field `{direction}`.

    `effects` says what a policy does that favors low values, and what one does that favors high values.
    """
    variables = []
    for direction in DIRECTIONS:
        name, text = f"{attribute}_{direction}", description.format(direction=direction)
        variables.append(
            Variable(
                name,
                attribute,
                name,
                text,
                scale,
                noun=noun.format(direction=direction),
                sources=sources,
                unit=unit,
                phrases=phrases or Phrases(),
                is_signed=is_signed,
                direction=direction,
                effects=effects,
                conditions=conditions,
                baseline=baseline,
            )
        )
    return variables
