"""The observation encoder: frames in, objects and variables out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from insight_toolkit.api import Kind, Objects, Scene, Task
from insight_toolkit.api.perception import Gauge
from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.devices import to_device
from insight_toolkit.config import RunConfig
from insight_toolkit.observations.exclusion import VariableFilter
from insight_toolkit.observations.features import FeatureExtractor, FeatureInput, build_feature_extractors
from insight_toolkit.observations.features.base import LearnedFeatureExtractor
from insight_toolkit.observations.features.instances import InstanceFeatures
from insight_toolkit.observations.features.schema import build_record_schema
from insight_toolkit.observations.pixels import (
    DetectionPersistence,
    append_positions,
    create_backbone,
    quantize_positions,
)


class EncoderInput(NamedTuple):
    """Everything that one step's variables are computed from. Each tensor has a row for each environment."""

    frame_stack: Tensor
    """(envs, the backbone's history, ...): the latest frames, prepared."""
    position_history: Tensor
    """(envs, steps, slots, 3): presence, x and y, up to the previous step."""
    persistence_state: Tensor
    """The state of `DetectionPersistence` after the previous step."""
    previous_actions: Tensor
    """(envs,): indices into the actions, or the action count at the start of an episode."""
    readings: Tensor
    """(envs, ...): what the extractors read from the newest frame, concatenated."""
    feature_state: Tensor
    """(envs, ...): the extractors' states after the previous step, concatenated."""


class EncodedObservation(NamedTuple):
    """The encoder's output. `position_history` and `persistence_state` include the current step."""

    inputs: EncoderInput
    objects: Objects
    position_history: Tensor
    persistence_state: Tensor
    feature_state: Tensor
    variables: Tensor
    """(envs, `Task.input_count`): what a policy reads."""
    state: Tensor
    """What an algorithm is given: the variables, then the backbone's features if the task has any."""

    def select_envs(self, mask: Tensor) -> "EncodedObservation":
        inputs, objects, *tensors = self
        return EncodedObservation(
            EncoderInput(*(tensor[mask] for tensor in inputs)),
            Objects(*(tensor[mask] for tensor in objects)),
            *(tensor[mask] for tensor in tensors),
        )


class ObservationEncoder:
    """An untrained backbone for the object classes `kinds`, and the feature extractors of `config`."""

    def __init__(
        self,
        config: RunConfig,
        env_info: EnvInfo,
        kinds: tuple[Kind, ...],
        device: torch.device,
        gauges: tuple[Gauge, ...] = (),
    ) -> None:
        self.env_info, self.device = env_info, device
        self.scene = Scene(env_info.height, env_info.width, kinds, device, gauges)
        self.backbone = create_backbone(config, self.scene)
        self._extractors = build_feature_extractors(config.variables, self.scene, env_info.actions)
        variables = tuple(variable for extractor in self._extractors for variable in extractor.variables)
        feature_count = self.backbone.features if config.train.inputs == "features" else 0
        self._learned = [each for each in self._extractors if isinstance(each, LearnedFeatureExtractor)]
        self._instances = next(
            (each for each in self._extractors if isinstance(each, InstanceFeatures)), None
        )
        task = Task(variables, env_info.actions, device, feature_count, build_record_schema(self._extractors))
        self._filter = VariableFilter(task, kinds, config.variables.exclude)
        self.task = self._filter.task
        self._state_sizes = [extractor.state_size for extractor in self._extractors]
        self._reading_sizes = [extractor.reading_size for extractor in self._extractors]
        self._persistence = DetectionPersistence(self.scene)
        self._half_pixel_counts = torch.tensor([2.0 * env_info.width, 2.0 * env_info.height], device=device)
        history_length = max(extractor.history_length for extractor in self._extractors)
        self._history_shape = (history_length, sum(kind.capacity for kind in kinds), 3)

    @torch.no_grad()
    def encode_step(
        self,
        frames: np.ndarray,
        previous: EncodedObservation | None = None,
        actions: np.ndarray | None = None,
        reset_mask: np.ndarray | None = None,
    ) -> EncodedObservation:
        """Encode one step.

        Args:
            frames: uint8 (envs, height, width, 3).
            previous: The previous step's result, or None at the start of all episodes.
            actions: (envs,), the indices of the actions that led from `previous` to `frames`.
            reset_mask: (envs,), the environments whose episode starts with `frames`.
        """
        num_envs, stack_size, no_action = len(frames), self.backbone.history, len(self.task.actions)
        pixels = to_device(frames, self.device)
        newest = self.backbone.prepare(pixels)[:, None]
        stack = newest.expand(-1, stack_size, *newest.shape[2:]) if stack_size > 1 else newest
        actions = np.full(num_envs, no_action) if actions is None else actions
        if previous is None:
            history = torch.zeros(num_envs, *self._history_shape, device=self.device)
            persistence = self._persistence.make_initial_state(num_envs)
            feature_state = torch.zeros(num_envs, sum(self._state_sizes), device=self.device)
        else:
            history, persistence = previous.position_history, previous.persistence_state
            feature_state = previous.feature_state
            stack = torch.cat([previous.inputs.frame_stack[:, 1:], newest], 1) if stack_size > 1 else stack
        if reset_mask is not None and reset_mask.any():
            rows = to_device(reset_mask.nonzero()[0], self.device)
            history, persistence = history.index_fill(0, rows, 0), persistence.index_fill(0, rows, 0)
            stack = stack.index_put((rows,), newest[rows]) if stack_size > 1 else stack
            feature_state = feature_state.index_fill(0, rows, 0)
            actions = np.where(reset_mask, no_action, actions)
        readings = self._read_frames(pixels, history)
        return self.forward(
            EncoderInput(
                stack, history, persistence, to_device(actions, self.device), readings, feature_state
            )
        )

    def _read_frames(self, pixels: Tensor, history: Tensor) -> Tensor:
        if not any(self._reading_sizes):
            return history.new_empty(history.shape[0], 0)
        with torch.inference_mode():
            positions = history.select(1, -1)
            parts = [each.read_frames(pixels, positions) for each in self._extractors if each.reading_size]
        return torch.cat(parts, 1)

    def forward(self, inputs: EncoderInput) -> EncodedObservation:
        """Run the backbone and the feature extractors. Gradients flow from the state to the backbone."""
        stack_size = self.backbone.history
        objects, features = self.backbone.encode(inputs.frame_stack.flatten(0, 1))
        history = inputs.position_history
        if stack_size > 1:
            stacked = quantize_positions(objects, self._half_pixel_counts).unflatten(0, (-1, stack_size))
            history = append_positions(history, stacked[:, :-1])
            objects = Objects(*(tensor[stack_size - 1 :: stack_size] for tensor in objects))
        objects, persistence = self._persistence(objects, inputs.persistence_state)
        history = append_positions(history, quantize_positions(objects, self._half_pixel_counts).unsqueeze(1))
        columns, feature_states = [], []
        # Inference mode makes each call cheaper. Its tensors cannot enter autograd, so none is returned.
        with torch.inference_mode(not torch.is_grad_enabled()):
            for extractor, own in self._split_inputs(inputs, history, objects, inputs.feature_state):
                current = own
                if extractor.state_size:
                    current = own._replace(state=extractor.update_state(own))
                    feature_states.append(current.state)
                columns.append(extractor.forward(current))
            if self._instances:
                columns.append(self._instances.compute_instance_columns(own))
        variables = self._filter.select_columns(torch.cat(columns, 1))
        state = torch.cat([variables, features], 1) if self.task.features else variables
        feature_state = torch.cat(feature_states, 1) if feature_states else inputs.feature_state
        return EncodedObservation(inputs, objects, history, persistence, feature_state, variables, state)

    def _split_inputs(
        self, inputs: EncoderInput, history: Tensor, objects: Objects, state: Tensor
    ) -> Iterator[tuple[FeatureExtractor, FeatureInput]]:
        parts = (
            inputs.readings.split_with_sizes(self._reading_sizes, 1),
            state.split_with_sizes(self._state_sizes, 1),
        )
        for extractor, readings, own_state in zip(self._extractors, *parts, strict=True):
            yield (
                extractor,
                FeatureInput(history, inputs.previous_actions, objects.boxes, readings, own_state),
            )

    def add_observations(self, frames: np.ndarray, observation: EncodedObservation) -> None:
        """Show the learned extractors one step's `frames` and their `observation`."""
        arguments = (
            observation.inputs,
            observation.position_history,
            observation.objects,
            observation.feature_state,
        )
        for extractor, own in self._split_inputs(*arguments) if self._learned else ():
            if isinstance(extractor, LearnedFeatureExtractor):
                extractor.add_observations(frames, own)

    def refit_extractors(self) -> None:
        for extractor in self._learned:
            extractor.refit()

    def state_dict(self) -> dict[str, Tensor]:
        """Return the state of the learned extractors. The backbone has its own."""
        return {
            f"{type(each).__name__}.{key}": value
            for each in self._learned
            for key, value in each.state_dict().items()
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for extractor in self._learned:
            prefix = f"{type(extractor).__name__}."
            extractor.load_state_dict(
                {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
            )
