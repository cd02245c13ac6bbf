"""Moves each lost life to the step that caused it. Atari games report it only after an animation."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from insight_toolkit.api import Rollout
from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.envs.factory import make_vector_env
from insight_toolkit.rollouts.encoded_env import EncodedVectorEnv
from insight_toolkit.rollouts.stepping import run_steps

CANDIDATE_DELAYS = np.arange(0, 68, 4)
MAX_PROBE_STEPS = 800
PROBE_COUNT = 2
STEP_FIELDS = ("actions", "rewards", "terminated", "truncated")


def measure_loss_delay(env_info: EnvInfo, options: EnvOptions) -> int:
    """Return the number of steps before a lost life in which no action changes the screen.

    It is 0 if random play loses no life. The seeds are fixed, so every run of a game gets the same result.
    """
    seeds = derive_seeds(0, "probe", PROBE_COUNT)
    return min((delay for seed in seeds if (delay := _probe_delay(env_info, options, seed)) >= 0), default=0)


def _probe_delay(env_info: EnvInfo, options: EnvOptions, seed: int) -> int:
    """Replay the first life with other actions at its end. Return -1 if the life does not end."""
    shape = (MAX_PROBE_STEPS, len(CANDIDATE_DELAYS))
    draws = np.random.default_rng(seed).integers(len(env_info.actions), size=shape)

    def play(actions: np.ndarray) -> tuple[int, np.ndarray]:
        """Return the step at which the first environment loses a life, and which others diverge by then."""
        rows, diverged = iter(actions), np.zeros(actions.shape[1], dtype=bool)
        with make_vector_env(env_info.id, options, np.full(len(diverged), seed)) as env:
            steps = run_steps([EncodedVectorEnv(env, env_info.actions)], lambda _: next(rows), len(actions))
            loss_step = 0
            for step, (_, _, result) in enumerate(steps, 1):
                diverged |= (result.frames != result.frames[0]).any(axis=(1, 2, 3))
                loss_step = loss_step or step * bool(result.life_lost[0])
        return loss_step, diverged

    if not (loss_step := play(draws[:, :1])[0]):
        return -1
    is_changed = np.arange(loss_step)[:, None] >= loss_step - CANDIDATE_DELAYS
    _, diverged = play(np.where(is_changed, draws[:loss_step], draws[:loss_step, :1]))
    return int(CANDIDATE_DELAYS[~np.logical_or.accumulate(diverged)][-1])


class LossBackdater:
    """Holds back the last `delay` steps, so that a termination and its `penalty` can move that far back."""

    def __init__(self, delay: int, penalty: float) -> None:
        self.delay, self._penalty = delay, penalty
        self._held: Rollout | None = None

    @property
    def missing_step_count(self) -> int:
        """The number of steps that the next input must have beyond the expected length of the result."""
        return 0 if self._held else self.delay

    def backdate_losses(self, rollout: Rollout, life_lost: Tensor) -> Rollout:
        """Return the steps that are final once `rollout` is known. `life_lost` is (steps, environments)."""
        if not self.delay:
            return rollout
        steps, envs = life_lost.nonzero().T
        if held := self._held:
            steps = steps + self.delay
            rollout = _join_rollouts(held, rollout)
        rewards, terminated = rollout.rewards.clone(), rollout.terminated.clone()
        rewards[steps, envs] += self._penalty
        terminated[steps, envs] = False
        steps = (steps - self.delay).clamp(min=0)
        rewards[steps, envs] -= self._penalty
        terminated[steps, envs] = True

        rollout = replace(rollout, rewards=rewards, terminated=terminated)
        end = len(rewards) - self.delay
        self._held = _select_steps(rollout, end, len(rewards))
        return _select_steps(rollout, 0, end)


def _join_rollouts(first: Rollout, second: Rollout) -> Rollout:
    columns = {name: torch.cat([getattr(first, name), getattr(second, name)]) for name in STEP_FIELDS}
    return Rollout(
        variables=torch.cat([first.variables[:-1], second.variables]),
        final_variables=torch.cat([first.final_variables, second.final_variables]),
        look=None,
        **columns,
    )


def _select_steps(rollout: Rollout, start: int, end: int) -> Rollout:
    first_final, last_final = (int(rollout.truncated[:step].sum()) for step in (start, end))
    return Rollout(
        variables=rollout.variables[start : end + 1],
        final_variables=rollout.final_variables[first_final:last_final],
        look=None,
        **{name: getattr(rollout, name)[start:end] for name in STEP_FIELDS},
    )
