"""Records what an agent observed and did."""

from dataclasses import dataclass

import numpy as np

from insight_toolkit.common.devices import limit_torch_threads
from insight_toolkit.envs.vector import VectorEnv
from insight_toolkit.observations.encoder import ObservationEncoder
from insight_toolkit.observations.pixels import get_slot_names
from insight_toolkit.progress import get_progress
from insight_toolkit.rollouts.encoded_env import EncodedVectorEnv
from insight_toolkit.rollouts.stepping import ActionSelector, run_steps

PROGRESS_INTERVAL_STEPS = 50


@dataclass(frozen=True)
class Trajectory:
    """Every array starts with (steps, envs). A row holds a state, the action taken and the outcome."""

    variables: np.ndarray
    """A column for each of the agent's variables."""
    inputs: np.ndarray
    """What a policy reads: `variables`, then the instance columns of a relational task."""
    presence: np.ndarray
    boxes: np.ndarray
    actions: np.ndarray
    """Indices into the agent's actions."""
    rewards: np.ndarray
    done: np.ndarray
    frames: np.ndarray | None
    slot_names: tuple[str, ...]


@limit_torch_threads(1)
def record_trajectory(
    env: VectorEnv,
    encoder: ObservationEncoder,
    select_actions: ActionSelector,
    step_count: int,
    keep_frames: bool,
) -> Trajectory:
    """Reset `env` and play `step_count` steps with `select_actions`."""
    encoded_env = EncodedVectorEnv(env, encoder.env_info.actions, encoder)
    frames = np.empty((step_count, *encoded_env.frames.shape), dtype=np.uint8) if keep_frames else None
    states: list[list[np.ndarray]] = []

    def record_and_select(env: EncodedVectorEnv) -> np.ndarray:
        if frames is not None:
            frames[len(states)] = env.frames
        states.append(
            [tensor.cpu().numpy() for tensor in (env.observation.variables, *env.observation.objects)]
        )
        if len(states) % PROGRESS_INTERVAL_STEPS == 0:
            get_progress().update(len(states), step_count, "steps")
        return select_actions(env)

    steps = run_steps([encoded_env], record_and_select, step_count)
    outcomes = [(actions, result.rewards, result.done) for _, actions, result in steps]
    inputs, presence, boxes = map(np.stack, zip(*states, strict=True))
    actions, rewards, done = map(np.stack, zip(*outcomes, strict=True))
    slot_names = get_slot_names(encoder.scene.kinds)
    variables = inputs[..., : len(encoder.task.variables)]
    return Trajectory(variables, inputs, presence, boxes, actions, rewards, done, frames, slot_names)
