"""Records a policy's episodes with everything that is needed to recompute its variables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from insight_toolkit.agent import Agent
from insight_toolkit.common.devices import limit_torch_threads
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.envs.factory import make_vector_env
from insight_toolkit.progress import get_progress
from insight_toolkit.rollouts.encoded_env import EncodedVectorEnv
from insight_toolkit.rollouts.stepping import make_action_selector, run_steps

PROGRESS_INTERVAL_STEPS = 50


class Episodes(NamedTuple):
    """Every array starts with (steps, envs). A row holds a state, the action taken and the outcome.

    For a run from state, the arrays from `position_history` to `feature_state` have no columns.
    """

    inputs: np.ndarray
    position_history: np.ndarray
    """(steps, envs, history, slots, 3): presence, x and y, up to and including the step."""
    boxes: np.ndarray
    previous_actions: np.ndarray
    readings: np.ndarray
    feature_state: np.ndarray
    """The extractors' state before the step."""
    frames: np.ndarray
    """Has no columns unless frames were requested."""
    actions: np.ndarray
    rewards: np.ndarray
    life_lost: np.ndarray
    done: np.ndarray
    truncated: np.ndarray


def join_episodes(parts: Sequence[Episodes], envs: slice = slice(None)) -> Episodes:
    """Concatenate the environments `envs` of each of `parts`."""
    return Episodes(*(np.concatenate([x[:, envs] for x in arrays], 1) for arrays in zip(*parts, strict=True)))


@limit_torch_threads(1)
def record_episodes(
    agent: Agent,
    step_count: int,
    num_envs: int = 1,
    seed_namespace: str = "explain",
    sticky_probability: float = 0.0,
    keep_frames: bool = False,
) -> Episodes:
    """Play the steps that `Agent.watch` plays with the same arguments."""
    config, select_actions = agent.directory.config, make_action_selector(agent.policy)
    states: list[list[np.ndarray]] = []

    def record_and_select(env: EncodedVectorEnv) -> np.ndarray:
        observation, inputs = env.observation, env.observation.inputs
        tensors = [observation.variables, observation.position_history, observation.objects.boxes]
        tensors += [inputs.previous_actions, inputs.readings, inputs.feature_state]
        frames = env.frames if keep_frames else env.frames[:, :0]
        states.append([*(tensor.cpu().numpy().copy() for tensor in tensors), frames.copy()])
        if len(states) % PROGRESS_INTERVAL_STEPS == 0:
            get_progress().update(len(states), step_count, "steps")
        return select_actions(env)

    seeds = derive_seeds(config.seed, seed_namespace, num_envs)
    with make_vector_env(agent.env_info.id, config.rules, seeds, sticky_probability) as vector_env:
        env = EncodedVectorEnv(vector_env, agent.env_info.actions, agent.encoder)
        outcomes = [
            [each.copy() for each in (actions, step.rewards, step.life_lost, step.done, step.truncated)]
            for _, actions, step in run_steps([env], record_and_select, step_count)
        ]
    columns = [*zip(*states, strict=True), *zip(*outcomes, strict=True)]
    return Episodes(*map(np.stack, columns))
