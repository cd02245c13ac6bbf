"""The one procedure that selects among policies: a race by paired comparison on shared seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from insight_toolkit.api import Task
from insight_toolkit.policy import Policy
from insight_toolkit.rollouts.evaluation import (
    NO_REWARD_TIMEOUT_STEPS,
    EpisodeEvaluator,
    make_per_episode_selector,
)

RELATIVE_TOLERANCE = 0.02
"""Scores this close, as a fraction of the best, are equal even if their difference has no variance."""
SELECTION_BATCH_EPISODES = 6
SELECTION_BATCHES_PER_POLICY = 2

BatchPlayer = Callable[[list[int], int], np.ndarray]
"""Takes candidate indices and a batch index, and returns their returns on that batch's seeds, (candidates,
episodes)."""


@dataclass(frozen=True)
class SelectionResult:
    returns: list[list[float]]
    """For each candidate, the returns of the episodes that it played. Equal indices share a seed."""
    survivors: list[int]
    """The candidates that are not inferior to the best, in order of decreasing mean return."""

    def rank_candidates(self) -> list[int]:
        """Return all candidates, best first: by how long each survived, then by mean return."""

        def get_key(index: int) -> tuple[bool, int, float]:
            return index in self.survivors, len(self.returns[index]), float(np.mean(self.returns[index]))

        return sorted(range(len(self.returns)), key=get_key, reverse=True)


def run_paired_selection(
    candidate_count: int, play_batch: BatchPlayer, batch_budget: int, tolerance: float = RELATIVE_TOLERANCE
) -> SelectionResult:
    """Play batches of shared episodes, and after each drop the candidates that are inferior to the leader.

    A candidate is inferior if its mean paired difference from the leader is more than one standard error
    below zero. Play ends when one candidate is left, or before the batches of all candidates together would
    exceed `batch_budget`. Every candidate plays the first batch.
    """
    returns: list[list[float]] = [[] for _ in range(candidate_count)]
    survivors, batch_index = list(range(candidate_count)), 0
    while not batch_index or 1 < len(survivors) <= batch_budget:
        for index, batch_returns in zip(survivors, play_batch(survivors, batch_index), strict=True):
            returns[index] += batch_returns.tolist()
        batch_budget, batch_index = batch_budget - len(survivors), batch_index + 1
        survivors.sort(key=lambda index: -np.mean(returns[index]))
        leader_returns = np.array(returns[survivors[0]])
        survivors = [
            index for index in survivors if _is_non_inferior(returns[index], leader_returns, tolerance)
        ]
    return SelectionResult(returns, survivors)


def _is_non_inferior(returns: list[float], leader_returns: np.ndarray, tolerance: float) -> bool:
    deficits = leader_returns - returns
    # A candidate's own failures must not widen its margin beyond what the leader's variance explains.
    deviation = min(deficits.std(), np.sqrt(2) * leader_returns.std())
    standard_error = deviation / np.sqrt(max(len(deficits) - 1, 1))
    return bool(deficits.mean() <= max(standard_error, tolerance * abs(leader_returns.mean())))


def make_batch_player(
    evaluator: EpisodeEvaluator,
    policies: Sequence[Policy],
    get_seeds: Callable[[int], np.ndarray],
    sticky_probability: float,
    max_episode_steps: int,
) -> BatchPlayer:
    """Return a player of `policies` whose batch `i` has the episodes of `get_seeds(i)`."""

    def play_batch(indices: list[int], batch_index: int) -> np.ndarray:
        seeds = get_seeds(batch_index)
        returns = evaluator.run_episodes(
            make_per_episode_selector(policies, np.repeat(indices, len(seeds))),
            np.tile(seeds, len(indices)),
            sticky_probability,
            max_episode_steps=max_episode_steps,
            no_reward_timeout=NO_REWARD_TIMEOUT_STEPS,
        )
        return returns.reshape(len(indices), -1)

    return play_batch


def compare_policy_texts(
    evaluator: EpisodeEvaluator, task: Task, sticky_probability: float, texts: Sequence[str], steps: int
) -> list[int]:
    """Return the indices of the `texts` that are not inferior, best first, by at most `steps` of play."""
    batch_budget = SELECTION_BATCHES_PER_POLICY * len(texts)
    play_batch = make_batch_player(
        evaluator,
        [task.parse(text) for text in texts],
        lambda _: np.random.randint(2**31, size=SELECTION_BATCH_EPISODES),
        sticky_probability,
        max(1, steps // (batch_budget * SELECTION_BATCH_EPISODES)),
    )
    return run_paired_selection(len(texts), play_batch, batch_budget).survivors
