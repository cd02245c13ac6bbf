"""The rules of the `teacher` interface. They play an environment: CartPole-v1, unless another is named."""

import copy
from contextlib import closing
from typing import Any

import numpy as np

from insight_toolkit import api
from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.envs.actions import ActionCodec, describe_action_space
from insight_toolkit.envs.factory import resolve_env_id, strip_module
from insight_toolkit.envs.generic import make_env
from insight_toolkit.testing.checks import (
    ENV_NAME,
    ConformanceError,
    Factory,
    require,
    require_deterministic,
    require_equal,
    rule,
)

EPISODE_COUNT = 16


def _create_teacher(create: Factory) -> tuple[api.Teacher, list[Any], ActionCodec]:
    """Return the teacher after `reset`, the first observation of each episode, and the actions' codec."""
    env_id = strip_module(resolve_env_id(ENV_NAME.get(), allow_import=True))
    with closing(make_env(env_id, EnvOptions())) as env:
        teacher = create(env.observation_space, env.action_space)
        observations = [copy.deepcopy(env.reset(seed=seed)[0]) for seed in range(EPISODE_COUNT)]
        teacher.reset(EPISODE_COUNT)
        return teacher, observations, ActionCodec(describe_action_space(env.action_space, env_id))


def _select_outputs(
    teacher: api.Teacher, observations: list[Any], codec: ActionCodec, indices: np.ndarray
) -> np.ndarray:
    actions = teacher.select_actions([observations[index] for index in indices], indices)
    require(len(actions) == len(indices), f"It returned {len(actions)} actions for {len(indices)} episodes.")
    try:
        return codec.encode(actions).round(3)
    except (TypeError, ValueError) as error:
        raise ConformanceError(f"It returned an invalid action: {error}.") from error


@rule
def returns_a_valid_action_for_each_observation(create: Factory) -> None:
    _select_outputs(*_create_teacher(create), np.arange(EPISODE_COUNT))


@rule
def plays_any_subset_of_the_episodes(create: Factory) -> None:
    for indices in ([EPISODE_COUNT - 1], [1, 4, 5]):
        _select_outputs(*_create_teacher(create), np.array(indices))


@rule
def does_not_modify_the_observations(create: Factory) -> None:
    teacher, observations, _ = _create_teacher(create)
    expected = repr(observations)
    teacher.select_actions(observations, np.arange(EPISODE_COUNT))
    require_equal(repr(observations), expected, "`select_actions` modified `observations` in place.")


@rule
def repeats_its_actions_after_a_reset(create: Factory) -> None:
    teacher, observations, codec = _create_teacher(create)

    def play_first_step() -> np.ndarray:
        teacher.reset(EPISODE_COUNT)
        return _select_outputs(teacher, observations, codec, np.arange(EPISODE_COUNT))

    require_deterministic(play_first_step)
