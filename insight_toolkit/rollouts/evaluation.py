"""Evaluates policies by episodes, on environments that training does not use."""

import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from insight_toolkit.api import Action
from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.devices import limit_torch_threads
from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.envs.atari import FIRE_RESET_STEPS
from insight_toolkit.envs.emulator import FRAME_SKIP, draw_noop_count
from insight_toolkit.envs.factory import is_atari, make_vector_env
from insight_toolkit.envs.vector import ConcatenatedVectorEnv, StepResult, VectorEnv
from insight_toolkit.observations.encoder import ObservationEncoder
from insight_toolkit.policy import Policy
from insight_toolkit.progress import get_progress
from insight_toolkit.rollouts.encoded_env import EncodedVectorEnv
from insight_toolkit.rollouts.observation_cache import ObservationCache
from insight_toolkit.rollouts.stepping import ActionSelector, run_steps

ENVS_PER_PART = 2
"""The number of environments that keep running until the longest of their episodes ends. On Atari it is 1."""
CACHE_AFTER_STEPS = 256
"""Observations are cached once no episode has had a reward for this many steps, which suggests a cycle."""
MAX_CONCURRENT_EPISODES = 64
NO_REWARD_TIMEOUT_STEPS = 1500
"""A candidate's or a baseline's episode counts as finished after this many steps without a reward."""
PROGRESS_INTERVAL_SECONDS = 1
PROBE_STEPS = 200
CPU_FRACTION = 1 if sys.platform == "linux" else 0
"""Elsewhere ale-py's threads may draw another no-op count than `draw_noop_count`, so they are not used."""


@dataclass
class Episode:
    """The action index and the reward of each step that was played."""

    actions: list[int] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)


class EpisodeProgress:
    """Reports the count of finished episodes, unless they end within a second."""

    def __init__(self, episode_count: int) -> None:
        self.finished_count = self._step_count = 0
        self._episode_count, self._last_time = episode_count, time.monotonic()

    def add_steps(self, step_count: int = 1) -> None:
        self._step_count += step_count
        if time.monotonic() - self._last_time >= PROGRESS_INTERVAL_SECONDS:
            self._last_time = time.monotonic()
            # The step count shows that episodes without an end are advancing.
            get_progress().update(
                self.finished_count, self._episode_count, f"episodes ({self._step_count:,} steps)"
            )


class SingleEpisodeEnv(EncodedVectorEnv):
    """Counts exactly one episode in each environment, so that short episodes are not over-represented."""

    env: ConcatenatedVectorEnv

    def start_episodes(
        self,
        episodes: Sequence[Episode],
        episode_indices: np.ndarray,
        no_reward_timeout: float,
    ) -> None:
        self.episode_indices = episode_indices
        """(envs,): for each environment that is still stepped, its index among the evaluated episodes."""
        self.active_mask = np.ones(self.num_envs, dtype=bool)
        """(envs,): whether its episode is still running."""
        self._episodes = dict(zip(episode_indices.tolist(), episodes, strict=True))
        self._rewardless_steps = np.zeros(self.num_envs)
        self._no_reward_timeout = no_reward_timeout
        self._cache = ObservationCache()

    def _encode_result(self, result: StepResult) -> None:
        if not self._encoder or self._rewardless_steps.min() < CACHE_AFTER_STEPS or result.done.any():
            super().observe(result)
            self._cache.reset()
        elif observation := self._cache.lookup(self.actions, result.frames):
            self.frames, self.observation = result.frames, observation
        else:
            super().observe(result)
            self._cache.store(self.observation)

    def observe(self, result: StepResult) -> None:
        self._encode_result(result)
        for index, action, reward in zip(
            *(
                values[self.active_mask].tolist()
                for values in (self.episode_indices, self.actions, result.rewards)
            ),
            strict=True,
        ):
            self._episodes[index].actions.append(action)
            self._episodes[index].rewards.append(reward)
        self._rewardless_steps = (self._rewardless_steps + 1) * (result.rewards == 0)
        running_mask = self.active_mask & ~result.done & (self._rewardless_steps < self._no_reward_timeout)
        if (running_mask != self.active_mask).any():
            mask = self.env.pause_parts(running_mask)
            self.select_envs(mask)
            self.episode_indices, self.active_mask = self.episode_indices[mask], running_mask[mask]
            self._rewardless_steps = self._rewardless_steps[mask]
            self._cache.reset()


class EpisodeEvaluator:
    """Plays episodes of the environment `env_info`. Only policies that read observations need an `encoder`.

    Atari emulators are slow to create, so it keeps them for the next call.
    """

    def __init__(
        self, env_info: EnvInfo, options: EnvOptions, encoder: ObservationEncoder | None = None
    ) -> None:
        self._env_info, self._options, self._encoder = env_info, options, encoder
        self._is_atari = is_atari(env_info.id)
        self._idle_parts: dict[float, list[VectorEnv]] = defaultdict(list)

    def run_episodes(
        self,
        select_actions: ActionSelector,
        seeds: np.ndarray,
        sticky_probability: float = 0.0,
        *,
        max_episode_steps: int | None = None,
        no_reward_timeout: float = np.inf,
        on_step: Callable[[SingleEpisodeEnv], None] | None = None,
    ) -> np.ndarray:
        """Return the return of one episode for each of `seeds`.

        Args:
            select_actions: The policy. It is given a `SingleEpisodeEnv`.
            seeds: (episodes,).
            sticky_probability: The probability that the previous action is repeated.
            max_episode_steps: Episodes are cut off after this many steps.
            no_reward_timeout: Episodes are cut off after this many consecutive steps without a reward.
            on_step: Called after each step.
        """
        episodes = self._play_episodes(
            select_actions, seeds, sticky_probability, max_episode_steps, no_reward_timeout, on_step
        )
        return np.array([sum(episode.rewards) for episode in episodes], dtype=np.float64)

    def run_distinct_episodes(self, select_actions: ActionSelector, seeds: np.ndarray) -> np.ndarray:
        """Play `seeds` without sticky actions, and return the return of each distinct episode.

        Episodes count as one if their actions and rewards are equal from the first reward to the last. So do
        starts that differ only in how long the policy waits for the game to begin.
        """
        returns = {}
        for episode in self._play_episodes(select_actions, seeds):
            indices = np.flatnonzero(episode.rewards)
            start, stop = (indices[0], indices[-1] + 1) if len(indices) else (0, 0)
            returns[(*episode.rewards[start:stop], *episode.actions[start + 1 : stop])] = sum(episode.rewards)
        return np.array(list(returns.values()), dtype=np.float64)

    def _play_episodes(
        self,
        select_actions: ActionSelector,
        seeds: np.ndarray,
        sticky_probability: float = 0.0,
        max_episode_steps: int | None = None,
        no_reward_timeout: float = np.inf,
        on_step: Callable[[SingleEpisodeEnv], None] | None = None,
    ) -> Iterator[Episode]:
        progress = EpisodeProgress(len(seeds))
        for start in range(0, len(seeds), MAX_CONCURRENT_EPISODES):
            indices = np.arange(start, min(start + MAX_CONCURRENT_EPISODES, len(seeds)))
            episodes = [Episode() for _ in indices]
            with limit_torch_threads(1), self._open_env(seeds[indices], sticky_probability) as vector_env:
                env = SingleEpisodeEnv(vector_env, self._env_info.actions, self._encoder)
                env.start_episodes(episodes, indices, no_reward_timeout)
                for _ in run_steps([env], select_actions, max_episode_steps):
                    stepped_count = start + len(indices) - progress.finished_count
                    progress.finished_count = start + len(indices) - int(env.active_mask.sum())
                    progress.add_steps(stepped_count)
                    if on_step and env.num_envs:
                        on_step(env)
            progress.finished_count = start + len(indices)
            yield from episodes

    @contextmanager
    def _open_env(self, seeds: np.ndarray, sticky_probability: float) -> Iterator[ConcatenatedVectorEnv]:
        part_size = 1 if self._is_atari else ENVS_PER_PART
        idle_parts, parts = self._idle_parts[sticky_probability], []
        with ExitStack() as stack:
            for part_seeds in np.split(seeds, range(part_size, len(seeds), part_size)):
                arguments = (self._env_info.id, self._options, part_seeds, sticky_probability, CPU_FRACTION)
                parts.append(
                    stack.enter_context(idle_parts.pop() if idle_parts else make_vector_env(*arguments))
                )
            yield ConcatenatedVectorEnv(parts, seeds)
            # A seeded reset reloads the game. Another environment might keep state from its last episode.
            if self._is_atari:
                stack.pop_all()
                idle_parts += parts


def make_per_episode_selector(policies: Sequence[Policy], policy_indices: np.ndarray) -> ActionSelector:
    """Return a selector that plays episode `i` with `policies[policy_indices[i]]`."""

    def select_actions(env: EncodedVectorEnv) -> np.ndarray:
        assert isinstance(env, SingleEpisodeEnv)
        variables, owners = env.observation.variables.cpu().numpy(), policy_indices[env.episode_indices]
        is_continuous = bool(policies[0].bounds)
        shape = (env.num_envs, len(policies[0].actions)) if is_continuous else (env.num_envs,)
        actions = np.empty(shape, dtype=np.float64 if is_continuous else np.int64)
        for index in np.unique(owners):
            actions[owners == index] = policies[index].choose(variables[owners == index])
        return actions

    return select_actions


def sample_actions(actions: Sequence[Action], rng: np.random.Generator, count: int) -> np.ndarray:
    """Return `count` uniform indices into `actions`, or (count, actions) values if they are continuous."""
    if actions[0].bounds is None:
        return rng.integers(len(actions), size=count)
    low, high = np.array([action.bounds for action in actions]).T
    # An unbounded entry is drawn within 1 of its value nearest to 0.
    origin, is_unbounded = np.clip(0, low, high), high - low > 1e30
    low, high = np.where(is_unbounded, np.clip([origin - 1, origin + 1], low, high), [low, high])
    return rng.uniform(low, high, (count, len(actions)))


def make_random_selector(action_count: int, seed: int) -> ActionSelector:
    """Return a selector that draws each action uniformly. It needs no encoder."""
    rng = np.random.default_rng(seed)
    return lambda env: rng.integers(action_count, size=env.num_envs)


def evaluate_constant_actions(
    env_info: EnvInfo,
    options: EnvOptions,
    seeds: np.ndarray,
    max_episode_steps: int | None = None,
    *,
    sticky_probability: float = 0.0,
) -> np.ndarray:
    """Return (actions, seeds): the return of holding each action for the episode of each of `seeds`."""

    def select_actions(env: EncodedVectorEnv) -> np.ndarray:
        assert isinstance(env, SingleEpisodeEnv)
        return env.episode_indices // len(seeds)

    returns = EpisodeEvaluator(env_info, options).run_episodes(
        select_actions,
        np.tile(seeds, len(env_info.actions)),
        sticky_probability,
        max_episode_steps=max_episode_steps,
        no_reward_timeout=NO_REWARD_TIMEOUT_STEPS,
    )
    return returns.reshape(-1, len(seeds))


def find_distinct_starts(env_info: EnvInfo, options: EnvOptions) -> np.ndarray:
    """Return a seed for each distinct start of the Atari game `env_info`, without sticky actions.

    A seed then selects only the no-op count. Two counts are one start if the same random actions give the
    same frames: step by step, or at equal frame numbers if the game ignores every action at first. A policy
    can merge more starts by its own actions, which `EpisodeEvaluator.run_distinct_episodes` detects.
    """
    seeds: dict[int, int] = {}
    for seed in count():
        seeds.setdefault(draw_noop_count(np.random.RandomState(seed), options.noops), seed)
        if len(seeds) >= options.noops:
            break
    opening_steps = options.noops // FRAME_SKIP + FIRE_RESET_STEPS
    env_actions = [action.index for action in env_info.actions]
    random_actions = np.random.default_rng(0).choice(env_actions, opening_steps + PROBE_STEPS).tolist()
    progress = EpisodeProgress(len(seeds))

    def compute_checksums(noop_count: int, actions: list[int]) -> tuple[int, ...]:
        env.reset(np.array([seeds[noop_count]]))
        checksums = []
        for remaining_steps, action in enumerate(actions, -len(actions)):
            result = env.step(np.array([action]))
            progress.add_steps()
            if result.done[0]:
                break
            if remaining_steps >= -PROBE_STEPS:
                checksums.append(zlib.crc32(result.frames))
        return tuple(checksums) or (noop_count,)

    def deduplicate_starts(noop_counts: list[int], is_time_aligned: bool) -> list[int]:
        starts: dict[tuple[int, ...], int] = {}
        for noop_count in noop_counts:
            actions = random_actions[noop_count // FRAME_SKIP :] if is_time_aligned else random_actions
            starts.setdefault(compute_checksums(noop_count, actions), noop_count)
            progress.finished_count = min(progress.finished_count + 1, len(seeds))
        return list(starts.values())

    noop_counts = sorted(seeds)
    # Unlike a serial emulator, ale-py's thread releases the GIL, so other episodes can run meanwhile.
    with make_vector_env(env_info.id, options, np.zeros(1, dtype=int), cpu_fraction=CPU_FRACTION) as env:
        expected = compute_checksums(0, random_actions)
        openings = ([action] * opening_steps + random_actions[opening_steps:] for action in env_actions)
        if all(compute_checksums(0, actions) == expected for actions in openings):
            noop_counts = deduplicate_starts(noop_counts, is_time_aligned=True)
        noop_counts = deduplicate_starts(noop_counts, is_time_aligned=False)
    return np.array([seeds[noop_count] for noop_count in noop_counts])
