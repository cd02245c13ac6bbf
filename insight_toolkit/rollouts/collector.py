"""Collects rollouts for training."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor

from insight_toolkit.api import Rollout
from insight_toolkit.common.devices import limit_torch_threads, to_device
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.config import RunConfig
from insight_toolkit.config.schema import TrainOptions
from insight_toolkit.envs.factory import is_atari, make_vector_env
from insight_toolkit.observations.encoder import EncoderInput, ObservationEncoder
from insight_toolkit.rollouts.backdating import LossBackdater, measure_loss_delay
from insight_toolkit.rollouts.encoded_env import EncodedVectorEnv
from insight_toolkit.rollouts.rewards import RewardTransform
from insight_toolkit.rollouts.stepping import run_steps


class RolloutCollector:
    """Steps `envs` alternately, so that one is emulated while another is encoded."""

    def __init__(self, envs: list[EncodedVectorEnv], options: TrainOptions, loss_delay: int = 0) -> None:
        self.envs = envs
        self.horizon = options.horizon
        self.reward_transform = RewardTransform(options)
        self._backdater = LossBackdater(loss_delay, options.life)
        self.num_envs = sum(env.num_envs for env in envs)
        self.steps_per_rollout = self.horizon * self.num_envs
        # A staggered episode is incomplete, so its return is NaN and is not reported.
        self._running_returns = {env: np.where(env.env.stagger_episodes(), np.nan, 0.0) for env in envs}
        self.recent_returns: deque[float] = deque(maxlen=self.num_envs // 2 + 1)

    @property
    def score(self) -> float | None:
        """The mean unclipped return of the latest complete episodes."""
        return float(np.mean(self.recent_returns)) if self.recent_returns else None

    @torch.no_grad()
    def collect_rollout(
        self,
        act: Callable[[Tensor], Tensor],
        on_step: Callable[[EncodedVectorEnv], None] | None = None,
        encoder_inputs: list[EncoderInput] | None = None,
    ) -> Rollout:
        """Run `horizon` steps of every environment.

        Args:
            act: Maps states (envs, state size) to action indices (envs,).
            on_step: Called with each vector environment after each of its steps.
            encoder_inputs: If given, receives the encoder's input for every action, in the rollout's order.
        """
        states, actions, outcomes, final_states = [], [], [], []

        def select_actions(env: EncodedVectorEnv) -> np.ndarray:
            states.append(env.observation.state)
            actions.append(act(env.observation.state))
            if encoder_inputs is not None:
                encoder_inputs.append(env.observation.inputs)
            return actions[-1].cpu().numpy()

        step_count = self.horizon + self._backdater.missing_step_count
        for env, _, result in run_steps(self.envs, select_actions, step_count):
            terminated = (result.done | result.life_lost) & ~result.truncated
            outcomes.append(
                np.stack([self.reward_transform(result), terminated, result.truncated, result.life_lost])
            )
            if len(result.final_frames):
                final_states.append(env.final_observation.state)
            returns = self._running_returns[env]
            returns += result.rewards
            self.recent_returns.extend(returns[result.done & ~np.isnan(returns)])
            returns[result.done] = 0
            if on_step:
                on_step(env)
        states += [env.observation.state for env in self.envs]

        shape = (-1, self.num_envs)
        columns = to_device(np.hstack(outcomes), states[0].device).view(4, *shape)
        rewards, terminations, truncations, losses = columns
        rollout = Rollout(
            variables=torch.cat(states).unflatten(0, shape),
            actions=torch.cat(actions).view(shape),
            rewards=rewards,
            terminated=terminations.bool(),
            truncated=truncations.bool(),
            final_variables=torch.cat([states[0][:0], *final_states]),
        )
        return self._backdater.backdate_losses(rollout, losses.bool())


@contextmanager
def make_collector(
    config: RunConfig, encoder: ObservationEncoder, seed_namespace: str
) -> Iterator[RolloutCollector]:
    """Open the training environments of `config`: one group without sticky actions, and one with them."""
    options, env_info, num_envs = config.train, encoder.env_info, config.train.environments
    deterministic_count = min(max(round(num_envs * (1 - options.sticky_share)), 1), num_envs - 1)
    seed_groups = np.split(derive_seeds(config.seed, seed_namespace, num_envs), [deterministic_count])
    # End-to-end training pairs each action with the encoder's input, so its rollouts cannot be delayed.
    is_backdated = options.backdate_losses and is_atari(env_info.id) and not options.refine
    loss_delay = measure_loss_delay(env_info, config.rules) if is_backdated else 0
    with limit_torch_threads(1), ExitStack() as stack:
        envs = [
            stack.enter_context(
                make_vector_env(env_info.id, config.rules, seeds, sticky, len(seeds) / num_envs)
            )
            for seeds, sticky in zip(seed_groups, (0.0, options.sticky), strict=True)
        ]
        yield RolloutCollector(
            [EncodedVectorEnv(env, env_info.actions, encoder) for env in envs], options, loss_delay
        )
