"""The step loop. Training, evaluation and recording all run through it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np
import torch

from insight_toolkit.api import Actor
from insight_toolkit.envs.vector import StepResult
from insight_toolkit.policy import Policy
from insight_toolkit.rollouts.encoded_env import EncodedVectorEnv

ActionSelector = Callable[[EncodedVectorEnv], np.ndarray]
"""Returns an action index for each environment, (envs,)."""


def make_action_selector(policy: Policy) -> ActionSelector:
    return lambda env: policy.choose(env.observation.variables.cpu().numpy())


def make_greedy_selector(actor: Actor) -> ActionSelector:
    return torch.no_grad()(lambda env: actor(env.observation.state).argmax(1).cpu().numpy())


def run_steps(
    envs: Sequence[EncodedVectorEnv], select_actions: ActionSelector, step_count: int | None = None
) -> Iterator[tuple[EncodedVectorEnv, np.ndarray, StepResult]]:
    """Step each of `envs` in turn, and yield it with the actions taken and their result.

    The next step has started by then, so the emulator runs while the caller works: consume the iterator
    to its end. It ends after `step_count` steps, or when an environment has paused all of its episodes.
    """
    # Of several, the smallest starts its step only when the next is encoded and a core would be idle.
    deferred_env = min(envs, key=lambda env: env.num_envs) if len(envs) > 1 else None
    deferred_steps: list[tuple[EncodedVectorEnv, np.ndarray]] = []
    for env in envs:
        env.step_async(select_actions(env))
    for step in count(1) if step_count is None else range(1, step_count + 1):
        for env in envs:
            actions, result = env.actions, env.env.step_wait()
            if deferred_steps:
                waiting_env, next_actions = deferred_steps.pop()
                waiting_env.step_async(next_actions)
            env.observe(result)
            if env.num_envs and step != step_count:
                if env is deferred_env:
                    deferred_steps.append((env, select_actions(env)))
                else:
                    env.step_async(select_actions(env))
            yield env, actions, result
            if not env.num_envs:
                return
