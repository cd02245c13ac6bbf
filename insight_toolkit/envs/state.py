"""Finds the numbers in a state observation, and reads them as a vector."""

import math
import operator
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from insight_toolkit.api.spaces import MAX_STATE_SIZE, StateEntry
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.text import check_variable_name
from insight_toolkit.envs.images import find_images

type Path = tuple[int | str, ...]

NUMERIC_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def _iter_leaves(space: gym.Space, path: Path = ()) -> Iterator[tuple[Path, gym.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, subspace in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _iter_leaves(subspace, (*path, key))
    else:
        yield path, space


def is_state_space(space: gym.Space) -> bool:
    """Return whether `space` holds only numbers, and neither an image nor an integer grid of cell codes."""
    return not any(find_images(space)) and all(
        isinstance(leaf, NUMERIC_SPACES)
        and not (isinstance(leaf, spaces.Box) and len(leaf.shape) > 1 and leaf.dtype.kind != "f")
        for _, leaf in _iter_leaves(space)
    )


def list_state_entries(space: gym.Space, env_name: str) -> tuple[StateEntry, ...]:
    """Return an entry for each number in `space`. A Discrete space at the top level is one-hot encoded.

    Raises `UserError`, naming `env_name`, if `space` holds anything else or too many numbers.
    """
    leaves, remedy = list(_iter_leaves(space)), "Set observation=pixels, or wrap the environment."
    for path, leaf in leaves:
        if not isinstance(leaf, NUMERIC_SPACES):
            raise UserError(
                f"The observation{list(path) or ''} of {env_name} is {leaf}, not numeric. {remedy}"
            )
    size = space.n if isinstance(space, spaces.Discrete) else sum(math.prod(x.shape or ()) for _, x in leaves)
    if not 1 <= size <= MAX_STATE_SIZE:
        raise UserError(
            f"The state of {env_name} has {size:,} numbers. It must have 1 to {MAX_STATE_SIZE:,}. {remedy}"
        )
    if isinstance(space, spaces.Discrete):
        return tuple(
            StateEntry(name=f"obs_is_{value}".replace("-", "minus_"), path=(), category=value, is_binary=True)
            for value in range(space.start, space.start + space.n)
        )
    entries: dict[str, StateEntry] = {}
    for path, leaf in leaves:
        is_binary = isinstance(leaf, spaces.MultiBinary) or leaf == spaces.Discrete(2)
        for index in np.ndindex(leaf.shape or ()):
            name = _make_name((*path, *index) if math.prod(leaf.shape or ()) > 1 else path)
            while name in entries:
                name += "_"
            entries[name] = StateEntry(name=name, path=(*path, *index), is_binary=is_binary)
    return tuple(entries.values())


def _make_name(path: Path) -> str:
    name = re.sub(r"\W+", "_", "_".join(map(str, path)), flags=re.ASCII)[:60]
    try:
        return check_variable_name(name)
    except ValueError:
        return f"obs_{name}".rstrip("_")


class StateReader:
    """Reads `entries` from the observations of the environment `env_name`."""

    def __init__(self, entries: Sequence[StateEntry], env_name: str) -> None:
        self._entries, self._env_name = entries, env_name
        self._is_flat = all(entry.path == (index,) for index, entry in enumerate(entries))

    def read(self, observations: Sequence[Any]) -> np.ndarray:
        """Return float64 (observations, entries). Raises `UserError` if one is malformed or not finite."""
        try:
            rows = observations if self._is_flat else list(map(self._read_nested, observations))
            states = np.array(rows, dtype=np.float64)
            if states.shape[1:] != (len(self._entries),):
                raise ValueError(f"its shape is {states.shape[1:]}")
        except (LookupError, TypeError, ValueError) as error:
            raise UserError(
                f"The observation does not match the {len(self._entries)} state entries of {self._env_name}: "
                f"{type(error).__name__}: {error}."
            ) from error
        if not np.isfinite(states).all():
            row, column = np.argwhere(~np.isfinite(states))[0]
            raise UserError(
                f"{self._env_name} returned {states[row, column]} for {self._entries[int(column)].name}. "
                "An observation must be finite."
            )
        return states

    def _read_nested(self, observation: Any) -> list[float]:
        values = (reduce(operator.getitem, entry.path, observation) for entry in self._entries)
        return [
            float(value if entry.category is None else value == entry.category)
            for entry, value in zip(self._entries, values, strict=True)
        ]
