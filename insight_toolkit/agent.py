"""A trained agent: an observation encoder and a policy, loaded from a run directory."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.devices import limit_torch_threads
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.seeding import derive_seeds
from insight_toolkit.envs.actions import ActionCodec
from insight_toolkit.envs.factory import make_vector_env, require_trusted_kwargs, wrap_env
from insight_toolkit.envs.generic import PixelWrapper, StateWrapper
from insight_toolkit.envs.objects import ObjectWrapper
from insight_toolkit.envs.state import StateReader
from insight_toolkit.observations.encoder import EncodedObservation, ObservationEncoder
from insight_toolkit.observations.pixels import get_slot_names
from insight_toolkit.observations.state_vector import StateEncoder
from insight_toolkit.rollouts.stepping import make_action_selector
from insight_toolkit.rollouts.trajectory import Trajectory, record_trajectory
from insight_toolkit.runs import RunDirectory, artifacts


@dataclass(frozen=True)
class DetectedObject:
    """An object on the screen. Its center and size are in [0, 1], from the top left."""

    name: str
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Decision:
    """The `action` to pass to the environment's `step`, and the values that it was computed from."""

    action: Any
    variables: dict[str, float]
    logits: dict[str, float]
    """Without the actions that the policy leaves out. For continuous actions, their unclipped values."""
    objects: tuple[DetectedObject, ...]
    _build_namespace: Callable[[], dict[str, Any]] = field(default=dict, repr=False, compare=False)

    @cached_property
    def namespace(self) -> dict[str, Any]:
        """Everything that the policy's text can read: the variables, and the direction records."""
        return self._build_namespace()


def load_encoder(directory: RunDirectory, device: torch.device) -> ObservationEncoder:
    """Return the encoder that the train stage of `directory` ended with."""
    env_info = artifacts.read_model(directory, artifacts.ENV_INFO, EnvInfo)
    if bool(env_info.state) != directory.config.reads_state:
        raise UserError(f"{directory.path / artifacts.ENV_INFO} does not match the config's observation.")
    if env_info.state:
        return StateEncoder(directory.config, env_info)
    kinds, gauges = artifacts.read_object_classes(directory), artifacts.read_gauges(directory)
    encoder = ObservationEncoder(directory.config, env_info, kinds, device, gauges)
    directory.load_weights(artifacts.BACKBONE, encoder.backbone)
    load_feature_state(directory, encoder)
    return encoder


def load_feature_state(directory: RunDirectory, encoder: ObservationEncoder) -> None:
    """Load what the learned feature extractors of `encoder` knew at the end of training, if it has ended."""
    if directory.has_file(artifacts.FEATURES):
        state = directory.read_tensors(artifacts.FEATURES)
        with directory.guard_read(artifacts.FEATURES):
            encoder.load_state_dict(state)


def _require_policy(directory: RunDirectory) -> None:
    if directory.has_file(artifacts.POLICY):
        return
    run, config = (shlex.quote(str(path)) for path in (directory.path, directory.path / artifacts.CONFIG))
    advice = f"Finish the run: insight run {config} --out {run}"
    if directory.has_file(artifacts.POLICY_INDEX):
        advice = f"Restore it: insight ladder {run} --use {artifacts.PolicyIndex.read(directory).chosen}"
    raise UserError(f"{directory.path} has no {artifacts.POLICY}. {advice}")


class Agent:
    """Plays the policy.txt of `directory` on `device`, by default the CPU, wherever it was trained.

    Raises `UserError` if the run is unfinished or its policy is invalid.
    """

    def __init__(self, directory: RunDirectory, device: torch.device | None = None) -> None:
        _require_policy(directory)
        self.directory = directory
        self.encoder = load_encoder(directory, device or torch.device("cpu"))
        self.env_info = self.encoder.env_info
        self.variables, self.actions = self.encoder.task.variables, self.encoder.task.actions
        self.policy_text = directory.read_text(artifacts.POLICY)
        self.policy = self.encoder.task.parse(self.policy_text, str(directory.path / artifacts.POLICY))
        self._slot_names = get_slot_names(self.encoder.scene.kinds)
        self._codec = ActionCodec(space) if (space := self.env_info.action_space) else None
        self._reader = StateReader(self.env_info.state, self.env_info.id)
        self._previous_step: tuple[EncodedObservation, np.ndarray] | tuple[()] = ()

    def wrap(self, env: gym.Env) -> gym.Env:
        """Return `env` with the preprocessing that the agent was trained and scored with.

        Raises `UserError` if the actions or the frames of `env` differ from those of the run.
        """
        if self.env_info.state:
            StateWrapper(env, self.directory.config.rules).require_match(self.env_info)
            return env
        if self.directory.config.reads_objects:
            wrapper = ObjectWrapper(env, self.directory.config.rules)
            wrapper.require_actions(self.env_info)
            return wrapper
        env = wrap_env(self.env_info.id, env, self.directory.config.rules)
        if isinstance(env, PixelWrapper):
            has_color = self.directory.has_file(artifacts.SAMPLES) and bool(
                np.diff(self.directory.read_arrays(artifacts.SAMPLES)["frames"]).any()
            )
            env.require_match(self.env_info, has_color)
        elif env.observation_space.shape != (self.env_info.height, self.env_info.width, 3):
            # Runs of version 0.2 were trained on tall Atari screens resized to 210 rows.
            env = gym.wrappers.ResizeObservation(env, (self.env_info.height, self.env_info.width))
        return env

    def reset(self) -> None:
        """Discard the previous frame and action. Call this whenever the environment is reset."""
        self._previous_step = ()

    @torch.inference_mode()
    @limit_torch_threads(1)
    def decide(self, observation: np.ndarray) -> Decision:
        """Select the action with the largest logit for `observation`, uint8 (height, width, 3).

        Velocities and the previous action come from the previous call. Raises `UserError` for another shape.
        """
        if self._codec:
            return self._decide_from_state(observation, self._codec)
        shape = (self.env_info.height, self.env_info.width, 3)
        frame = np.array(observation, order="C")
        if frame.shape != shape or frame.dtype != np.uint8:
            raise UserError(
                f"The agent expects uint8 frames of shape {shape}, not {frame.dtype} {frame.shape}. "
                "Take them from agent.wrap(env)."
            )
        encoded = self.encoder.encode_step(frame[None], *self._previous_step)
        values = encoded.variables[0].cpu().numpy()
        logits = self.policy.logits(values)
        action_indices = self.policy.select_actions(logits[None])
        logits_by_action = dict(zip(self.policy.actions, logits.tolist(), strict=True))
        self._previous_step = (encoded, action_indices)
        positions, boxes = encoded.position_history[0, -1].tolist(), encoded.objects.boxes[0].tolist()
        return Decision(
            action=self.actions[action_indices[0]].index,
            variables=dict(zip(self.policy.variables, values[: len(self.variables)].tolist(), strict=True)),
            logits={action: logits_by_action[action] for action in self.policy.played_actions},
            objects=tuple(
                DetectedObject(name, x, y, *box[2:])
                for name, (present, x, y), box in zip(self._slot_names, positions, boxes, strict=True)
                if present
            ),
            _build_namespace=partial(self.policy.records.build_namespace, self.policy.variables, values),
        )

    def _decide_from_state(self, observation: Any, codec: ActionCodec) -> Decision:
        values = self.encoder.encode_step(self._reader.read([observation])).variables[0].numpy()
        logits = self.policy.logits(values)
        variables = dict(zip(self.policy.variables, values.tolist(), strict=True))
        outputs = dict(zip(self.policy.actions, logits.tolist(), strict=True))
        action = codec.decode(self.policy.select_actions(logits[None]))[0]
        return Decision(
            action, variables, {x: outputs[x] for x in self.policy.played_actions}, (), variables.copy
        )

    def watch(
        self,
        steps: int,
        games: int = 1,
        seed_namespace: str = "explain",
        sticky: float = 0.0,
        keep_frames: bool = False,
    ) -> Trajectory:
        """Play `steps` steps in each of `games` environments, with the sticky-action probability `sticky`."""
        config = self.directory.config
        seeds = derive_seeds(config.seed, seed_namespace, games)
        with make_vector_env(self.env_info.id, config.rules, seeds, sticky) as env:
            return record_trajectory(env, self.encoder, make_action_selector(self.policy), steps, keep_frames)


def load_agent(run: str | Path) -> Agent:
    """Open the agent in the run directory `run`, or one that ships with the package, such as "zoo:pong"."""
    directory = RunDirectory.open(run)
    require_trusted_kwargs(directory.config.env_kwargs)
    return Agent(directory)
