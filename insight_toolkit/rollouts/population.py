"""Plays many short episodes of a state environment, with a different policy in each.

Such an environment steps in microseconds, less than a vector environment and an encoder would add.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from insight_toolkit.envs.actions import ActionCodec
from insight_toolkit.envs.checked import convert_reward
from insight_toolkit.envs.state import StateReader

MAX_ENV_COUNT = 96

BatchSelector = Callable[[np.ndarray, np.ndarray, list[Any]], np.ndarray]
"""Maps episode indices (envs,), states (envs, entries) and the raw observations to a policy's outputs."""


class EpisodePool:
    """Reuses environments from `make_env`. `step_count` counts the steps of all of them."""

    def __init__(
        self, make_env: Callable[[], gym.Env], reader: StateReader, codec: ActionCodec, max_episode_steps: int
    ) -> None:
        self.reader, self.codec, self.step_count = reader, codec, 0
        self._make_env, self._max_episode_steps = make_env, max_episode_steps
        self._envs: list[gym.Env] = []

    def run_episodes(
        self,
        select_actions: BatchSelector,
        seeds: np.ndarray,
        on_outcome: Callable[[tuple[np.ndarray, np.ndarray]], None] | None = None,
    ) -> np.ndarray:
        """Return the return of one episode for each of `seeds`.

        After each call of `select_actions`, `on_outcome` is given the rewards and the termination mask.
        """
        returns = np.zeros(len(seeds))
        self._envs += [self._make_env() for _ in range(min(len(seeds), MAX_ENV_COUNT) - len(self._envs))]
        for start in range(0, len(seeds), MAX_ENV_COUNT):
            indices = np.arange(start, min(start + MAX_ENV_COUNT, len(seeds)))
            envs = self._envs[: len(indices)]
            observations = [env.reset(seed=int(seeds[i]))[0] for env, i in zip(envs, indices, strict=True)]
            for _ in range(self._max_episode_steps):
                outputs = select_actions(indices, self.reader.read(observations), observations)
                steps = [env.step(each) for env, each in zip(envs, self.codec.decode(outputs), strict=True)]
                self.step_count += len(steps)
                rewards = np.array([convert_reward(step[1], envs[0]) for step in steps])
                returns[indices] += rewards
                if on_outcome:
                    on_outcome((rewards, np.array([bool(step[2]) for step in steps])))
                rows = [row for row, step in enumerate(steps) if not (step[2] or step[3])]
                if not rows:
                    break
                if len(rows) < len(envs):
                    envs, indices = [envs[row] for row in rows], indices[rows]
                observations = [steps[row][0] for row in rows]
        return returns

    def close(self) -> None:
        for env in self._envs:
            env.close()
