"""The base of the wrappers for environments other than Atari, which checks their use of Gymnasium's API."""

import inspect
import traceback
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TimeLimit

from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.errors import UserError
from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.envs.actions import ActionCodec, describe_action_space

MAX_REWARD = float(np.finfo(np.float32).max)


def get_env_name(env: gym.Env) -> str:
    return env.unwrapped.spec.id if env.unwrapped.spec else type(env.unwrapped).__name__


def convert_reward(reward: Any, env: gym.Env) -> float:
    """Return the `reward` of `env` as a float. Raises `UserError` unless it is one finite number."""
    try:
        value = float(reward if isinstance(reward, float) else np.asarray(reward).item())
    except (TypeError, ValueError):
        value = np.nan
    if not abs(value) <= MAX_REWARD:
        raise UserError(
            f"{get_env_name(env)} returned the reward {reward}. It must be one finite float32 number."
        )
    return value


class CheckedWrapper(gym.Wrapper):
    """Applies the time limit in `options`, and raises `UserError` when `env` violates Gymnasium's API.

    A MultiDiscrete or MultiBinary action space becomes a Discrete one over its combinations.
    """

    def __init__(self, env: gym.Env, options: EnvOptions) -> None:
        if not isinstance(env, gym.Env):
            raise UserError(f"Expected a single gymnasium.Env, not a {type(env).__name__}.")
        super().__init__(TimeLimit(env, options.max_frames))
        self._name = get_env_name(env)
        self.codec = ActionCodec(describe_action_space(env.action_space, self._name))
        self._actions = [action.index for action in self.codec.actions]
        self.action_names = {action.index: action.name for action in self.codec.actions}
        if self.codec.is_continuous:
            self.action_space = Box(-np.inf, np.inf, (len(self._actions),), np.float64)
        else:
            self.action_space = Discrete(len(self._actions), start=self._actions[0])
        try:
            inspect.signature(env.unwrapped.reset).bind(seed=None, options=None)
        except TypeError:
            raise self._make_api_error("reset() must accept `seed` and `options`") from None

    def require_actions(self, expected: EnvInfo) -> None:
        """Raise `UserError` unless the discrete actions are as `expected`."""
        if self._actions != [action.index for action in expected.actions]:
            expected_space = Discrete(len(expected.actions), start=expected.actions[0].index)
            raise UserError(
                f"{self._name} has the actions {self.action_space}, "
                f"but the agent was trained on {expected.id} with {expected_space}."
            )

    def _decode_action(self, action: Any) -> Any:
        return action if self.codec.space.kind == "Discrete" else self.codec.decode(np.array([action]))[0]

    def _reset_env(self, seed: int | None, options: Any) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, options=options)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise self._make_api_error("reset() must return (observation, info)")
        return result

    def _step_env(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        try:
            return self.env.step(self._decode_action(action))
        except ValueError as error:
            # The innermost Gymnasium wrapper is the first to unpack the environment's result.
            source = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
            if "unpack" not in str(error) or not source.is_relative_to(Path(gym.__file__).parent):
                raise
            message = "step() must return (observation, reward, terminated, truncated, info)"
            raise self._make_api_error(message) from error

    def _make_api_error(self, requirement: str) -> UserError:
        return UserError(
            f"{self._name} uses the legacy Gym API: {requirement}. "
            "See https://gymnasium.farama.org/introduction/migration_guide/"
        )
