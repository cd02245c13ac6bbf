"""Creates a run's teacher, from its config or from a function that the caller passed."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from insight_toolkit import registry
from insight_toolkit.api import Teacher
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.seeding import seed_global_generators
from insight_toolkit.config import RunConfig
from insight_toolkit.config.layers import make_setting_layer
from insight_toolkit.config.loading import Source
from insight_toolkit.envs.functions import get_import_name
from insight_toolkit.pipeline.state_envs import create_env, open_episode_pool
from insight_toolkit.pipeline.validation import check_action_support, check_env, load_run_config
from insight_toolkit.rollouts.teaching import Demonstrations, collect_demonstrations

type TeacherFunction = Callable[[Any], Any]

FUNCTION_COMPONENT = "function"
PROBE_STEPS = 200
PROBE_EPISODES = 2

_provided_function: ContextVar[TeacherFunction | None] = ContextVar("teacher_function", default=None)


class _ProvidedTeacher(Teacher):
    def __init__(self, function: TeacherFunction) -> None:
        self._function = function

    def select_actions(self, observations: Sequence[Any], episode_indices: np.ndarray) -> Sequence[Any]:
        return [self._function(observation) for observation in observations]


@contextmanager
def provide_function(function: TeacherFunction | None) -> Iterator[None]:
    """Inside this context, `function` is the teacher of any config that has one."""
    token = _provided_function.set(function)
    try:
        yield
    finally:
        _provided_function.reset(token)


def load_config_with_function(
    source: Source, recipe: str | None, overrides: Sequence[str], function: TeacherFunction
) -> RunConfig:
    """Like `load_run_config`, with the `teacher` section that stands for `function`.

    A function that cannot be imported is named by a checksum of its play, so that a finished run is not
    mistaken for that of another function. Raises `UserError` if it is not callable or cannot play.
    """
    if not callable(function):
        raise UserError(
            f"`teacher` must be a function from an observation to an action, not a {type(function).__name__}."
        )
    target = get_import_name(function)
    component = {"name": FUNCTION_COMPONENT, "options": {"target": target or "<callable>"}}
    config = load_run_config(
        source, recipe, [*overrides, make_setting_layer("teacher", component, "teacher")]
    )
    if target:
        return config
    check_env(config.env, config.rules)
    with provide_function(function):
        checksum = zlib.crc32((probe_teacher(config).outputs.round(3) + 0.0).tobytes())
    return config.replace_values(teacher=component | {"options": {"target": f"<callable {checksum:08x}>"}})


def create_teacher(config: RunConfig) -> Teacher:
    """Return the teacher of `config`, which must have one. Raises `UserError` if it cannot be loaded."""
    assert config.teacher
    if (function := _provided_function.get()) is not None:
        return _ProvidedTeacher(function)
    with closing(create_env(config)) as env:
        spaces = env.observation_space, env.action_space
    return registry.create_component("teacher", config.teacher.name, config.teacher.options, *spaces)


def probe_teacher(config: RunConfig) -> Demonstrations:
    """Load the teacher of `config` and play a few steps. Raises `UserError` if it does not fit."""
    teacher = create_teacher(config)
    seed_global_generators(0)
    with open_episode_pool(config, PROBE_STEPS) as pool:
        return collect_demonstrations(pool, teacher, np.arange(PROBE_EPISODES))


def check_run(config: RunConfig, checks_teacher: bool = True) -> None:
    """Open the environment and the teacher of `config`, and raise `UserError` unless they can be used."""
    check_action_support(config)
    check_env(config.env, config.rules)
    if config.teacher and checks_teacher:
        probe_teacher(config)
