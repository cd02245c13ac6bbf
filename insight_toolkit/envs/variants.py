"""The other modes and difficulties of an Atari game."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import ale_py
import gymnasium as gym

from insight_toolkit.envs.emulator import load_game
from insight_toolkit.envs.factory import strip_module


def list_game_variants(env_id: str) -> dict[Literal["mode", "difficulty"], list[int]]:
    """Return the modes and the difficulties other than those that `env_id` plays."""
    env_kwargs, ale = gym.spec(strip_module(env_id)).kwargs, ale_py.ALEInterface()
    load_game(ale, env_kwargs)

    def list_others(key: str, values: list[int]) -> list[int]:
        current = values[0] if env_kwargs.get(key) is None else env_kwargs[key]
        return [value for value in values if value != current]

    return {
        "mode": list_others("mode", ale.getAvailableModes()),
        "difficulty": list_others("difficulty", ale.getAvailableDifficulties()),
    }


@contextmanager
def register_game_variant(env_id: str, env_kwargs: dict[str, int]) -> Iterator[str]:
    """Yield an id that is registered, inside this context, as `env_id` with `env_kwargs`."""
    if not env_kwargs:
        yield env_id
        return
    spec = gym.spec(strip_module(env_id))
    variant_id = f"InsightVariant/{spec.name}-v0"
    gym.register(variant_id, spec.entry_point, kwargs=spec.kwargs | env_kwargs)
    try:
        yield variant_id
    finally:
        del gym.registry[variant_id]
