"""The starting points of the search: a prior from random play."""

from typing import Any

import numpy as np

from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.rollouts.evaluation import sample_actions
from insight_toolkit.rollouts.population import EpisodePool
from insight_toolkit.training.search.cma import Cma
from insight_toolkit.training.search.optimizer import Candidate
from insight_toolkit.training.search.polynomial import PolynomialForm

EPISODE_COUNT = 16
ACTION_SWITCH_PROBABILITY = 0.1
"""Random actions are held, because independent draws explore very little."""


def collect_random_states(pool: EpisodePool, env_info: EnvInfo, seed: int) -> np.ndarray:
    """Return the states (steps, entries) of a few episodes of random play."""
    seeds = derive_seeds(seed, "probe", EPISODE_COUNT)
    rng, batches = np.random.default_rng(seeds), []
    held_actions = sample_actions(env_info.actions, rng, EPISODE_COUNT)

    def select_actions(indices: np.ndarray, states: np.ndarray, _: Any) -> np.ndarray:
        batches.append(states)
        switched = indices[rng.random(len(indices)) < ACTION_SWITCH_PROBABILITY]
        held_actions[switched] = sample_actions(env_info.actions, rng, len(switched))
        return held_actions[indices]

    pool.run_episodes(select_actions, seeds)
    return np.concatenate(batches)


def make_random_starts(form: PolynomialForm, states: np.ndarray, count: int) -> list[Candidate]:
    """Return `count` candidates at the prior of `form`."""
    return [Candidate(form, Cma(*form.compute_prior(states), 1)) for _ in range(count)]
