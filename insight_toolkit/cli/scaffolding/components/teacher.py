"""A teacher. Until you load your agent in the constructor, it is a fixed linear policy."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from insight_toolkit import api


class Template(api.Teacher):
    class Options(api.Options):
        # A run notices a changed file if its option is named `model`, `weights` or `checkpoint`.
        gain: float = 1.0
        """Multiplies the sum of the observation's entries."""

    def __init__(self, options: Options, observation_space: gym.Space, action_space: gym.Space) -> None:
        if not isinstance(action_space, gym.spaces.Discrete | gym.spaces.Box):
            raise api.UserError(f"Template cannot play the actions {action_space}.")
        self.gain, self.observation_space, self.action_space = options.gain, observation_space, action_space

    def select_actions(self, observations: Sequence[Any], episode_indices: np.ndarray) -> Sequence[Any]:
        # Apply your agent's preprocessing here. Keep any memory by episode index, and clear it in `reset`.
        space = self.action_space
        states = [np.asarray(gym.spaces.flatten(self.observation_space, each)) for each in observations]
        values = [self.gain * state.sum() for state in states]
        if isinstance(space, gym.spaces.Box):
            return [np.clip(value, space.low, space.high).astype(space.dtype) for value in values]
        return [space.start + (space.n - 1) * (value > 0) for value in values]
