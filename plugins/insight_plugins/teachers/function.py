"""A teacher that is a Python function from one observation to one action."""

import pkgutil
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from insight_toolkit import api


class Function(api.Teacher):
    class Options(api.Options):
        target: str
        """The function, as MODULE:NAME. It takes one observation, and returns the argument of `env.step`."""

    def __init__(self, options: Options, observation_space: gym.Space, action_space: gym.Space) -> None:
        try:
            self._function = pkgutil.resolve_name(options.target)
        except (Exception, SystemExit) as error:
            raise api.UserError(
                f"The teacher function '{options.target}' cannot be imported: {type(error).__name__}: "
                f"{error}. Set teacher.options.target to MODULE:NAME, with the module on PYTHONPATH."
            ) from error
        if not callable(self._function):
            raise api.UserError(f"The teacher function '{options.target}' is not callable.")

    def select_actions(self, observations: Sequence[Any], episode_indices: np.ndarray) -> Sequence[Any]:
        return [self._function(observation) for observation in observations]
