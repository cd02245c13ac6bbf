"""Trains a small neural policy with PPO (Schulman et al., 2017, arXiv:1707.06347), to serve as a teacher.

CMA-ES learns from one number for each episode, which is too little to find many coefficients from a random
start. A policy gradient learns from every step.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from insight_toolkit.api import Teacher
from insight_toolkit.common.errors import DivergenceError
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.rollouts.population import EpisodePool
from insight_toolkit.training.search.polynomial import PolynomialForm

WIDTH = 64
BATCH_STEPS, MINIBATCH_SIZE, EPOCH_COUNT = 8192, 512, 8
MIN_BATCH_EPISODES = 8
GAE_LAMBDA = 0.98
LEARNING_RATE, CLIP_RANGE, MAX_GRADIENT_NORM = 1e-3, 0.2, 0.5
ENTROPY_COEFFICIENT = 0.01
"""For discrete actions."""
INITIAL_LOG_STD = -0.7
"""For continuous actions, in half ranges."""
MAX_NORMALIZED_VALUE = 10


class RunningMoments:
    def __init__(self, values: np.ndarray) -> None:
        self.count, self.mean, self.variance = len(values), values.mean(0), values.var(0)

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.variance + 1e-8)

    def add(self, values: np.ndarray) -> None:
        self.count += len(values)
        weight, delta = len(values) / self.count, values.mean(0) - self.mean
        self.variance = (1 - weight) * (self.variance + weight * delta**2) + weight * values.var(0)
        self.mean = self.mean + weight * delta


class Step(NamedTuple):
    """One step of the episodes that are still running. Each array has a row for each of them."""

    episode_indices: np.ndarray
    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray


def _make_network(input_count: int, output_count: int, output_gain: float) -> nn.Sequential:
    layers = nn.Linear(input_count, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, output_count)
    for layer, gain in zip(layers, (2**0.5, 2**0.5, output_gain), strict=True):
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])


class NeuralTeacher(Teacher):
    """An actor and a critic on the state columns of `form`, normalized at first by `states`.

    `gamma` is the discount.
    """

    def __init__(self, pool: EpisodePool, form: PolynomialForm, states: np.ndarray, gamma: float) -> None:
        self._gamma = gamma
        self._pool, self._form, self._is_continuous = pool, form, form.env_info.is_continuous
        self._columns = sorted({column for _, monomial in form.terms for column in monomial})
        self._state_moments = RunningMoments(states[:, self._columns])
        self._return_moments: RunningMoments | None = None
        action_count = len(form.env_info.actions)
        self._actor = _make_network(len(self._columns), action_count, 0.01)
        self._critic = _make_network(len(self._columns), 1, 1)
        self._log_std = nn.Parameter(torch.full((action_count,), INITIAL_LOG_STD))
        self._parameters = [*self._actor.parameters(), *self._critic.parameters(), self._log_std]
        self._optimizer = torch.optim.Adam(self._parameters, LEARNING_RATE, eps=1e-5, fused=True)
        # Views of the weights: for a few rows, NumPy takes a fraction of the time of torch.
        self._weights = [parameter.detach().numpy() for parameter in self._actor.parameters()]

    def select_actions(self, observations: Sequence[Any], episode_indices: np.ndarray) -> Sequence[Any]:
        outputs = self._compute_outputs(self._pool.reader.read(observations))
        return self._pool.codec.decode(self._scale(outputs) if self._is_continuous else outputs.argmax(1))

    def train(self, step_count: int, seed: int, report_score: Callable[[float], None]) -> None:
        """Learn for about `step_count` steps, and pass each batch's mean return to `report_score`."""
        rng, first_step = np.random.default_rng(derive_seeds(seed, "neural", 1)), self._pool.step_count
        batch_steps, episode_count = min(BATCH_STEPS, step_count / 20), MIN_BATCH_EPISODES
        while (progress := (self._pool.step_count - first_step) / step_count) < 1:
            steps, returns = self._collect_steps(rng, episode_count)
            self._optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2.1 - 2 * progress)
            self._update_networks(steps)
            report_score(float(returns.mean()))
            mean_length = sum(len(step.states) for step in steps) / episode_count
            episode_count = max(round(batch_steps / mean_length), MIN_BATCH_EPISODES)

    def _normalize(self, states: np.ndarray) -> np.ndarray:
        values = (states[:, self._columns] - self._state_moments.mean) / self._state_moments.std
        return values.clip(-MAX_NORMALIZED_VALUE, MAX_NORMALIZED_VALUE).astype(np.float32)

    def _compute_outputs(self, states: np.ndarray) -> np.ndarray:
        values, weights = self._normalize(states), self._weights
        for index in (0, 2):
            values = np.tanh(values @ weights[index].T + weights[index + 1])
        return values @ weights[4].T + weights[5]

    def _scale(self, actions: np.ndarray) -> np.ndarray:
        """Convert continuous `actions` from half ranges to the environment's clipped values."""
        return (self._form.line_centers + self._form.line_scales * actions).clip(*self._form.bounds)

    def _collect_steps(self, rng: np.random.Generator, episode_count: int) -> tuple[list[Step], np.ndarray]:
        decisions, std = [], self._log_std.detach().exp().numpy()
        outcomes: list[tuple[np.ndarray, np.ndarray]] = []

        def sample_actions(indices: np.ndarray, states: np.ndarray, _: Any) -> np.ndarray:
            outputs = self._compute_outputs(states)
            if self._is_continuous:
                actions = outputs + std * rng.standard_normal(outputs.shape, np.float32)
            else:
                actions = (outputs + rng.gumbel(size=outputs.shape)).argmax(1)
            decisions.append((indices, states, actions))
            return self._scale(actions) if self._is_continuous else actions

        seeds = rng.integers(2**31, size=episode_count)
        returns = self._pool.run_episodes(sample_actions, seeds, outcomes.append)
        return [Step(*x, *y) for x, y in zip(decisions, outcomes, strict=True)], returns

    def _get_distribution(self, inputs: Tensor) -> Distribution:
        if self._is_continuous:
            return Independent(
                Normal(self._actor(inputs), self._log_std.exp(), validate_args=False), 1, False
            )
        return Categorical(logits=self._actor(inputs), validate_args=False)

    def _compute_advantages(self, steps: list[Step], values: np.ndarray) -> np.ndarray:
        """Return generalized advantage estimates, in units of the discounted return's standard deviation."""
        episode_count = max(int(step.episode_indices[-1]) for step in steps) + 1
        sums, discounted_returns = np.zeros(episode_count), []
        for step in steps:
            sums[step.episode_indices] = self._gamma * sums[step.episode_indices] + step.rewards
            discounted_returns.append(sums[step.episode_indices])
        if self._return_moments:
            self._return_moments.add(np.concatenate(discounted_returns))
        else:
            self._return_moments = RunningMoments(np.concatenate(discounted_returns))
        next_values, traces = np.full(episode_count, np.nan), np.zeros(episode_count)
        advantages, end, scale = np.empty_like(values), len(values), self._return_moments.std
        for step in reversed(steps):
            indices, rows = step.episode_indices, slice(end - len(step.states), end)
            # A truncated episode continues from about its last state.
            future = np.where(np.isnan(next_values[indices]), values[rows], next_values[indices])
            deltas = step.rewards / scale + self._gamma * future * ~step.terminated - values[rows]
            advantages[rows] = traces[indices] = deltas + self._gamma * GAE_LAMBDA * traces[indices]
            next_values[indices], end = values[rows], rows.start
        return advantages

    def _update_networks(self, steps: list[Step]) -> None:
        states = np.concatenate([step.states for step in steps])
        inputs = torch.from_numpy(self._normalize(states))
        actions = torch.from_numpy(np.concatenate([step.actions for step in steps]))
        with torch.no_grad():
            values, old_log_probs = (
                self._critic(inputs)[:, 0],
                self._get_distribution(inputs).log_prob(actions),
            )
        advantages = torch.from_numpy(self._compute_advantages(steps, values.numpy()))
        targets = values + advantages
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        for _ in range(EPOCH_COUNT):
            for rows in torch.randperm(len(inputs)).tensor_split(max(1, len(inputs) // MINIBATCH_SIZE)):
                distribution, own_advantages = self._get_distribution(inputs[rows]), advantages[rows]
                ratios = (distribution.log_prob(actions[rows]) - old_log_probs[rows]).exp()
                clipped_ratios = ratios.clamp(1 - CLIP_RANGE, 1 + CLIP_RANGE)
                loss = -torch.min(ratios * own_advantages, clipped_ratios * own_advantages).mean()
                loss = loss + (self._critic(inputs[rows])[:, 0] - targets[rows]).square().mean() / 2
                if not self._is_continuous:
                    loss = loss - ENTROPY_COEFFICIENT * distribution.entropy().mean()
                self._optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM, foreach=True)
                self._optimizer.step()
        if not loss.isfinite():
            raise DivergenceError("search")
        self._state_moments.add(states[:, self._columns])
