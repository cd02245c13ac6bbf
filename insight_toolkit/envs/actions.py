"""Converts between a Gymnasium action space and the actions that a policy outputs."""

import itertools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pydantic import ValidationError

from insight_toolkit.api import Action
from insight_toolkit.api.spaces import ActionSpace
from insight_toolkit.common.errors import UserError

MAX_BOUND = float(np.finfo(np.float32).max)
"""Replaces an infinite bound, which JSON cannot store."""


def describe_action_space(space: gym.Space, env_name: str) -> ActionSpace:
    """Return `space` as data. Raises `UserError`, naming `env_name`, if it is unsupported."""
    kind: Any
    bounds: Any
    match space:
        case spaces.Discrete():
            kind, bounds = "Discrete", (space.start, space.start + space.n - 1)
        case spaces.MultiDiscrete():
            kind, bounds = "MultiDiscrete", (space.start, space.start + space.nvec - 1)
        case spaces.MultiBinary():
            kind, bounds = "MultiBinary", (np.zeros(space.shape), np.ones(space.shape))
        case spaces.Box() if space.dtype.kind == "f":
            kind, bounds = "Box", (space.low, space.high)
        case _:
            raise UserError(
                f"{env_name} has the actions {space}. The supported action spaces are Discrete, "
                "MultiDiscrete, MultiBinary and a floating-point Box."
            )
    low, high = (np.ravel(bound).astype(float).clip(-MAX_BOUND, MAX_BOUND).tolist() for bound in bounds)
    try:
        return ActionSpace(kind=kind, shape=space.shape, dtype=str(space.dtype), low=low, high=high)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise UserError(f"The action space {space} of {env_name} is unsupported: {reason}.") from None


class ActionCodec:
    """Maps a policy's output to the argument of `env.step`, and back.

    For a Box the output is a vector with one entry for each of `actions`. Otherwise it is an index into
    `actions`, which lists every combination of the entries' values.
    """

    def __init__(self, space: ActionSpace) -> None:
        self.space, self.is_continuous = space, space.kind == "Box"
        self.actions: tuple[Action, ...]
        self._values: Any
        if self.is_continuous:
            bounds = enumerate(zip(space.low, space.high, strict=True))
            self.actions = tuple(Action(f"U{i}", i, (f"U{i}",), bounds=pair) for i, pair in bounds)
        elif space.kind == "Discrete":
            self._values = range(int(space.low[0]), int(space.high[0]) + 1)
            self.actions = tuple(Action(f"A{i}", value, (f"A{i}",)) for i, value in enumerate(self._values))
        else:
            combinations = list(itertools.product(*map(range, space.sizes)))
            self._values = np.add(combinations, space.low).astype(space.dtype).reshape(-1, *space.shape)
            self.actions = tuple(itertools.starmap(self._make_compound_action, enumerate(combinations)))

    def _make_compound_action(self, index: int, offsets: tuple[int, ...]) -> Action:
        """An entry at its lowest value adds no part, like a button that is not pressed."""
        parts = tuple(
            f"A{entry}" if size == 2 else f"A{entry}V{offset}"
            for entry, (offset, size) in enumerate(zip(offsets, self.space.sizes, strict=True))
            if offset
        )
        return Action("".join(parts) or "NOOP", index, parts)

    def decode(self, outputs: np.ndarray) -> Any:
        """Return a sequence with the argument of `env.step` for each row of `outputs`."""
        if self.is_continuous:
            return outputs.astype(self.space.dtype).reshape(-1, *self.space.shape)
        if self.space.kind == "Discrete":
            return (outputs + self._values.start).tolist()
        return self._values[outputs]

    def encode(self, env_actions: Any) -> np.ndarray:
        """Invert `decode`, clipping to the bounds of a Box. Raises `ValueError` for an invalid action."""
        values = np.asarray(env_actions, dtype=float).reshape(len(env_actions), len(self.space.low))
        if not np.isfinite(values).all():
            raise ValueError("an action is not finite")
        clipped = values.clip(self.space.low, self.space.high)
        if self.is_continuous:
            return clipped
        if (values != clipped.round()).any():
            raise ValueError(f"{values[values != clipped.round()][0]:g} is not in the action space")
        indices = tuple((values - self.space.low).astype(int).T)
        return np.asarray(np.ravel_multi_index(indices, self.space.sizes))
