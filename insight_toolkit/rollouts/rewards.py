"""The transform from an environment's rewards and lost lives to the rewards used for learning."""

from typing import Any

import numpy as np

from insight_toolkit.config.schema import TrainOptions
from insight_toolkit.envs.vector import StepResult

UNIT_SAMPLE_COUNT = 256
"""The unit is fixed after this many nonzero rewards, so that the critic's targets stay stationary."""


class RewardTransform:
    """Maps a reward r to `reward_scale * sign(r) * (|r| / unit) ** reward_exponent`, or clips it.

    The unit is the median magnitude of the first nonzero rewards. The power transform is therefore strictly
    increasing, and unchanged when all rewards are multiplied by a positive number.
    """

    def __init__(self, options: TrainOptions) -> None:
        self._options = options
        self.load_state_dict({"magnitudes": []})

    def __call__(self, result: StepResult) -> np.ndarray:
        """Return float32 (envs,): the transformed rewards of `result`, less the penalty for a lost life."""
        options, rewards = self._options, result.rewards.astype(np.float64)
        if options.reward_transform == "clip":
            transformed = rewards.clip(-1, 1)
        else:
            if len(self._magnitudes) < UNIT_SAMPLE_COUNT and rewards.any():
                self.load_state_dict({"magnitudes": self._magnitudes + abs(rewards[rewards != 0]).tolist()})
            transformed = np.sign(rewards) * (abs(rewards) / self._unit) ** options.reward_exponent
        return (options.reward_scale * transformed - options.life * result.life_lost).astype(np.float32)

    def state_dict(self) -> dict[str, Any]:
        return {"magnitudes": self._magnitudes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._magnitudes: list[float] = list(state["magnitudes"])
        self._unit = float(np.median(self._magnitudes)) if self._magnitudes else 1.0
