"""The scoring protocol: a fixed number of episodes, on seeds that neither training nor selection uses."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

import numpy as np

from insight_toolkit.agent import Agent
from insight_toolkit.common.devices import limit_torch_threads
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.common.statistics import bootstrap_interval
from insight_toolkit.config import RunConfig
from insight_toolkit.config.schema import MAX_EPISODES
from insight_toolkit.envs.factory import is_atari
from insight_toolkit.policy import Policy
from insight_toolkit.progress import Progress, get_progress, report_progress
from insight_toolkit.rollouts.evaluation import (
    NO_REWARD_TIMEOUT_STEPS,
    EpisodeEvaluator,
    SingleEpisodeEnv,
    evaluate_constant_actions,
    find_distinct_starts,
    sample_actions,
)
from insight_toolkit.rollouts.stepping import ActionSelector, make_action_selector
from insight_toolkit.rollouts.teaching import Demonstrations
from insight_toolkit.runs.artifacts import DEMONSTRATIONS, Score, TeacherComparison

logger = logging.getLogger(__name__)

CONSTANT_ACTION_EPISODES = 3
"""The episodes in which each constant action is tried. The best then plays all of the protocol's."""
MIN_EPISODE_STEP_LIMIT = 10_000


def get_sticky_probability(config: RunConfig) -> float:
    """Return the default score's probability of sticky actions. Only Atari needs them to be stochastic."""
    return config.evaluate.sticky if is_atari(config.env) else 0.0


def make_score(returns: np.ndarray, sticky_probability: float, action: str | None = None) -> Score:
    return Score(
        mean=float(returns.mean()),
        std=float(returns.std()),
        interval=bootstrap_interval(returns),
        returns=returns.tolist(),
        sticky_probability=sticky_probability,
        action=action,
    )


def get_episode_step_limit(config: RunConfig) -> int:
    """Return the number of steps after which a scored episode is cut off, outside Atari."""
    return max(MIN_EPISODE_STEP_LIMIT, config.steps // config.evaluate.episodes)


def compare_with_teacher(agent: Agent, policy: Policy) -> TeacherComparison | None:
    """Compare `policy` with the teacher's stored episodes, if the run has any. It loads no teacher."""
    if not agent.directory.has_file(DEMONSTRATIONS):
        return None
    arrays = agent.directory.read_arrays(DEMONSTRATIONS)
    with agent.directory.guard_read(DEMONSTRATIONS):
        returns, states, expected = Demonstrations(**arrays)
        actual = policy.choose(agent.encoder.encode_step(states).variables.numpy())
        expected = expected.reshape(actual.shape)
        agreement = (actual == expected).mean()
        if policy.bounds:
            # An unbounded action is measured against the range that the teacher used.
            ranges = np.ptp(np.array(list(policy.bounds.values())), axis=1)
            ranges = np.where(ranges < 1e30, ranges, np.ptp(expected, axis=0))
            agreement = 1 - np.minimum(abs(actual - expected) / np.maximum(ranges, 1e-12), 1).mean()
        score = make_score(returns, 0.0)
    return TeacherComparison(**dict(score), agreement=float(agreement), is_continuous=bool(policy.bounds))


class _BackgroundProgress(Progress):
    """Forwards a background thread's counts to `target`, and ends the thread once `is_cancelled` is set."""

    def __init__(self) -> None:
        self.target, self.is_cancelled = Progress(), False
        self._foreground = get_progress()

    def update(self, done: int, total: int, unit: str, score: float | None = None) -> None:
        if self.is_cancelled:
            raise CancelledError
        self.target.update(done, total, unit, score)

    def say(self, message: str) -> None:
        self._foreground.say(message)


@dataclass(frozen=True)
class ScoringProtocol:
    """The episodes behind a score: one for each of `seeds`, in the environment of `agent`."""

    agent: Agent
    seeds: np.ndarray
    sticky_probability: float
    max_episode_steps: int | None
    """Outside Atari, a bound that keeps an environment without an end from costing more than training."""

    @classmethod
    def for_agent(
        cls,
        agent: Agent,
        episode_count: int | None = None,
        seed: int | None = None,
        sticky: float | None = None,
    ) -> Self:
        """Return the protocol of the agent's config, with each argument that is given in place of its own.

        Raises `UserError` for an argument out of range.
        """
        config = agent.directory.config
        episode_count = config.evaluate.episodes if episode_count is None else episode_count
        seed = config.seed if seed is None else seed
        sticky = get_sticky_probability(config) if sticky is None else sticky
        if not 1 <= episode_count <= MAX_EPISODES:
            raise UserError(
                f"The number of episodes must be from 1 to {MAX_EPISODES:,}, not {episode_count}."
            )
        if not 0 <= sticky < 1:
            raise UserError(
                f"The probability of sticky actions must be at least 0 and under 1, not {sticky}."
            )
        if seed < 0:
            raise UserError(f"The seed must be at least 0, not {seed}.")
        seeds = derive_seeds(seed, "evaluate", episode_count)
        return cls(agent, seeds, sticky, None if is_atari(config.env) else get_episode_step_limit(config))

    def score_policy(
        self, policy: Policy | None = None, on_step: Callable[[SingleEpisodeEnv], None] | None = None
    ) -> Score:
        """Score `policy`, by default the agent's own. `on_step` is called after each step."""
        policy = policy or self.agent.policy
        policy.reset_counts()
        step_counter = count(1)

        def observe_step(env: SingleEpisodeEnv) -> None:
            if next(step_counter) == self.max_episode_steps:
                logger.warning(
                    "An episode was cut off after %s steps. A run with more steps allows longer ones.",
                    f"{self.max_episode_steps:,}",
                )
            if on_step:
                on_step(env)

        score = self._score(make_action_selector(policy), on_step=observe_step)
        for message in policy.describe_undefined_values():
            logger.warning("%s", message)
        return score

    def score_distinct_starts(self, policy: Policy | None = None) -> Score | None:
        """Score `policy` as the paper does: each distinct start once, without sticky actions. Atari only."""
        if not is_atari(self.agent.env_info.id):
            return None
        agent, options = self.agent, self.agent.directory.config.rules
        returns = EpisodeEvaluator(agent.env_info, options, agent.encoder).run_distinct_episodes(
            make_action_selector(policy or agent.policy), find_distinct_starts(agent.env_info, options)
        )
        return make_score(returns, 0.0)

    @contextmanager
    def score_distinct_starts_in_background(self) -> Iterator[Callable[[], Score | None]]:
        """Run `score_distinct_starts` in a thread, and yield a function that waits for its result.

        Its few long episodes leave cores idle, which other episodes can use. Its progress is reported only
        during the wait. Leaving the context cancels it at its next progress update.
        """
        if not is_atari(self.agent.env_info.id):
            yield lambda: None
            return
        # A policy counts its steps, and a plugin's backbone need not be thread-safe.
        protocol = replace(self, agent=Agent(self.agent.directory, self.agent.encoder.device))
        progress = _BackgroundProgress()

        def compute_score() -> Score | None:
            with report_progress(progress):
                return protocol.score_distinct_starts()

        def wait_for_score() -> Score | None:
            progress.target = get_progress()
            return future.result()

        # Without the outer limit, the first thread to finish would restore torch's thread count too early.
        with limit_torch_threads(1), ThreadPoolExecutor(1) as executor:
            try:
                future = executor.submit(compute_score)
                yield wait_for_score
            finally:
                progress.is_cancelled = True

    def score_baseline(self, select_actions: ActionSelector) -> Score:
        """Score `select_actions`, ending an episode that has gone without reward for long."""
        return self._score(select_actions, NO_REWARD_TIMEOUT_STEPS)

    def score_random_policy(self) -> Score:
        rng, actions = np.random.default_rng(int(self.seeds[0])), self.agent.actions
        return self._score(
            lambda env: sample_actions(actions, rng, env.num_envs),
            NO_REWARD_TIMEOUT_STEPS,
            uses_encoder=False,
        )

    def score_best_constant_action(self) -> Score:
        env_info, options = self.agent.env_info, self.agent.directory.config.rules
        if env_info.is_continuous:
            values = np.clip(0, *np.array([action.bounds for action in env_info.actions]).T)
            score = self._score(lambda env: np.tile(values, (env.num_envs, 1)), uses_encoder=False)
            return score.model_copy(update={"action": ", ".join(f"{value:g}" for value in values)})

        def evaluate(actions: slice, seeds: np.ndarray) -> np.ndarray:
            info = env_info.model_copy(update={"actions": env_info.actions[actions]})
            return evaluate_constant_actions(
                info, options, seeds, self.max_episode_steps, sticky_probability=self.sticky_probability
            )

        best = int(evaluate(slice(None), self.seeds[:CONSTANT_ACTION_EPISODES]).mean(1).argmax())
        returns = evaluate(slice(best, best + 1), self.seeds)[0]
        return make_score(returns, self.sticky_probability, env_info.actions[best].name)

    def _score(
        self,
        select_actions: ActionSelector,
        no_reward_timeout: float = np.inf,
        on_step: Callable[[SingleEpisodeEnv], None] | None = None,
        uses_encoder: bool = True,
    ) -> Score:
        agent = self.agent
        encoder = agent.encoder if uses_encoder else None
        returns = EpisodeEvaluator(agent.env_info, agent.directory.config.rules, encoder).run_episodes(
            select_actions,
            self.seeds,
            self.sticky_probability,
            max_episode_steps=self.max_episode_steps,
            no_reward_timeout=no_reward_timeout,
            on_step=on_step,
        )
        return make_score(returns, self.sticky_probability)
