"""Registers a function that returns an environment under a Gymnasium id, which a config can store."""

import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from insight_toolkit.common.errors import UserError

type EnvFactory = Callable[..., gym.Env]

ID_PREFIX = "Factory/"
"""An id is `Factory/MODULE.FUNCTION-v0`, or `Factory/NAME-v0` if the function cannot be imported."""


def get_import_name(function: Callable[..., Any]) -> str | None:
    """Return MODULE:NAME if another process can import `function` by that name."""
    module, name = getattr(function, "__module__", ""), getattr(function, "__name__", "")
    is_importable = module != "__main__" and getattr(sys.modules.get(module), name, None) is function
    return f"{module}:{name}" if is_importable else None


def find_factory(module: str, name: str) -> EnvFactory | None:
    """Return the function or class `name` if the imported `module` defines it, as opposed to importing it."""
    factory = getattr(sys.modules.get(module), name, None)
    if module.partition(".")[0] in sys.stdlib_module_names:
        return None
    return factory if callable(factory) and get_import_name(factory) == f"{module}:{name}" else None


def register_factory(factory: EnvFactory, env_kwargs: object = None) -> str:
    """Register `factory` and return its id. Raises `UserError` unless it returns new environments.

    A function that cannot be imported is called with `env_kwargs`, and named after its environment.
    """
    name = (get_import_name(factory) or "").replace(":", ".")
    if not name:
        kwargs = env_kwargs if isinstance(env_kwargs, dict) else {}
        with ExitStack() as stack:
            first, second = (stack.enter_context(_call_factory(factory, kwargs)) for _ in range(2))
            if first.unwrapped is second.unwrapped:
                raise UserError("The environment function must return a new environment from each call.")
            spec = first.unwrapped.spec
            name = re.sub(r"\W", "_", spec.name if spec else type(first.unwrapped).__name__)
    restore_factory(env_id := f"{ID_PREFIX}{name}-v0", factory)
    return env_id


def restore_factory(env_id: str, factory: EnvFactory) -> None:
    """Make `factory` the entry point of `env_id`. Raises `UserError` unless that is a factory's id."""
    if not env_id.startswith(ID_PREFIX) or not callable(factory):
        raise UserError(f"`env` takes the function that a run was trained from. This run's is '{env_id}'.")
    gym.registry[env_id] = EnvSpec(env_id, factory)


def _call_factory(factory: EnvFactory, kwargs: dict[str, Any]) -> gym.Env:
    try:
        env = factory(**kwargs)
    except Exception as error:
        raise UserError(f"The environment function failed: {type(error).__name__}: {error}") from error
    if not isinstance(env, gym.Env):
        raise UserError(f"The environment function returned a {type(env).__name__}, not a gymnasium.Env.")
    return env
