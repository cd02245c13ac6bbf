"""Plays episodes in which a teacher labels every state."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from insight_toolkit.api import Teacher
from insight_toolkit.common.errors import UserError
from insight_toolkit.rollouts.population import EpisodePool


class Demonstrations(NamedTuple):
    """The field names are the keys of the stored arrays."""

    returns: np.ndarray
    """(episodes,)."""
    states: np.ndarray
    """(steps, entries)."""
    outputs: np.ndarray
    """The teacher's action indices (steps,), or its clipped values (steps, actions)."""

    def subsample(self, max_count: int) -> "Demonstrations":
        rows = np.sort(np.random.default_rng(0).permutation(len(self.states))[:max_count])
        return Demonstrations(self.returns, self.states[rows], self.outputs[rows])


def collect_demonstrations(
    pool: EpisodePool,
    teacher: Teacher,
    seeds: np.ndarray,
    student: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Demonstrations:
    """Play an episode for each of `seeds` with `student`, which maps states to outputs, or with `teacher`.

    Raises `UserError` if the teacher fails or returns an invalid action.
    """
    all_states, all_outputs = [], []

    def select_actions(indices: np.ndarray, states: np.ndarray, observations: list[Any]) -> np.ndarray:
        all_states.append(states)
        all_outputs.append(_query_teacher(pool, teacher, observations, indices))
        return student(states) if student else all_outputs[-1]

    teacher.reset(len(seeds))
    returns = pool.run_episodes(select_actions, seeds)
    return Demonstrations(returns, np.concatenate(all_states), np.concatenate(all_outputs))


def _query_teacher(
    pool: EpisodePool, teacher: Teacher, observations: list[Any], indices: np.ndarray
) -> np.ndarray:
    try:
        actions = teacher.select_actions(observations, indices)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"The teacher failed on an observation: {type(error).__name__}: {error}") from error
    try:
        if len(actions) != len(observations):
            raise ValueError(f"there are {len(actions)} actions for {len(observations)} observations")
        return pool.codec.encode(actions)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"The teacher returned an invalid action for the {pool.codec.space.kind} space of shape "
            f"{pool.codec.space.shape}: {error}. It must return only the argument of env.step."
        ) from error
