"""Opens the environment of a run from state."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

import gymnasium as gym

from insight_toolkit.config import RunConfig
from insight_toolkit.envs.actions import ActionCodec, describe_action_space
from insight_toolkit.envs.factory import resolve_env_id, strip_module
from insight_toolkit.envs.generic import make_env
from insight_toolkit.envs.state import StateReader, list_state_entries
from insight_toolkit.rollouts.population import EpisodePool


def create_env(config: RunConfig, **kwargs: object) -> gym.Env:
    """Return the environment of `config` with its own observations and actions. Raises `UserError`."""
    return make_env(strip_module(resolve_env_id(config.env)), config.rules, **kwargs)


@contextmanager
def open_episode_pool(config: RunConfig, max_episode_steps: int) -> Iterator[EpisodePool]:
    """Yield a pool whose episodes end after `max_episode_steps`, or at the limit of `config`."""
    env_id = strip_module(resolve_env_id(config.env))
    with closing(make_env(env_id, config.rules)) as env:
        reader = StateReader(list_state_entries(env.observation_space, config.env), config.env)
        codec = ActionCodec(describe_action_space(env.action_space, config.env))
    step_limit = min(config.rules.max_frames, max_episode_steps)
    with closing(EpisodePool(partial(make_env, env_id, config.rules), reader, codec, step_limit)) as pool:
        yield pool
