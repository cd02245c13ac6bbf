"""A vector environment as a policy sees it: encoded observations out, action indices in."""

from collections.abc import Sequence

import numpy as np

from insight_toolkit.api import Action
from insight_toolkit.common.devices import to_device
from insight_toolkit.envs.vector import StepResult, VectorEnv
from insight_toolkit.observations.encoder import EncodedObservation, ObservationEncoder


class EncodedVectorEnv:
    """Resets `env`, and holds its current `frames` and their encoded `observation`.

    Actions are indices into `actions`. Without an `encoder` there is no `observation`, which suits policies
    that read nothing, such as a random one.
    """

    observation: EncodedObservation
    final_observation: EncodedObservation
    """The last observation of each episode that the latest step truncated."""

    def __init__(
        self, env: VectorEnv, actions: Sequence[Action], encoder: ObservationEncoder | None = None
    ) -> None:
        self.env = env
        self._encoder = encoder
        self._env_actions = np.array([action.index for action in actions])
        self._is_continuous = any(action.bounds is not None for action in actions)
        if encoder:
            env.set_frame_height(encoder.env_info.height)
        self.reset()

    @property
    def num_envs(self) -> int:
        return self.env.num_envs

    def reset(self, seeds: np.ndarray | None = None) -> None:
        self.frames = self.env.reset(seeds)
        if self._encoder:
            self.observation = self._encoder.encode_step(self.frames)

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions
        self.env.step_async(actions if self._is_continuous else self._env_actions[actions])

    def observe(self, result: StepResult) -> None:
        """Take in the `result` of the step that `step_async` started."""
        self.frames = result.frames
        if not self._encoder:
            return
        if len(result.final_frames):
            previous = self.observation.select_envs(to_device(result.truncated, self._encoder.device))
            actions = self.actions[result.truncated]
            self.final_observation = self._encoder.encode_step(result.final_frames, previous, actions)
        self.observation = self._encoder.encode_step(
            result.frames, self.observation, self.actions, result.done
        )

    def select_envs(self, mask: np.ndarray) -> None:
        """Drop the frames and observations outside `mask`, after those environments were paused."""
        self.frames = self.frames[mask]
        if self._encoder:
            self.observation = self.observation.select_envs(to_device(mask, self._encoder.device))
