"""The `teacher` interface: a trained policy from outside, which a formula learns to imitate."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from insight_toolkit.common.options import Options


class Teacher(ABC):
    """Built as `cls(options, observation_space, action_space)`, with the environment's Gymnasium spaces.

    The constructor raises `UserError` if the teacher cannot play in those spaces.
    """

    Options: ClassVar[type[Options]] = Options

    def reset(self, episode_count: int) -> None:  # noqa: B027
        """Discard all memory, before a batch of `episode_count` episodes starts."""

    @abstractmethod
    def select_actions(self, observations: Sequence[Any], episode_indices: np.ndarray) -> Sequence[Any]:
        """Return the argument of `env.step` for each of the environment's own `observations`.

        `episode_indices` (observations,) holds the episode of each, below the `episode_count` of `reset`.
        It is called once for each step of an episode, in order. The student may play another action.
        """
