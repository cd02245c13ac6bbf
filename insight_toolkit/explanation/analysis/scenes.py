"""Interventions on objects. The agent's own feature extractors recompute every variable afterwards."""

import copy
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor

from insight_toolkit.api import Backbone, Objects
from insight_toolkit.common.devices import limit_torch_threads
from insight_toolkit.explanation.analysis.episodes import Episodes
from insight_toolkit.observations.encoder import EncoderInput, ObservationEncoder
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.observations.features.kinematic import MAX_DISPLACEMENT
from insight_toolkit.observations.pixels import DetectionPersistence, get_slot_names

BATCH_SIZE = 256


@dataclass
class _FixedBackbone:
    """Returns `objects` for any frames."""

    objects: Objects
    history: int = 1

    def encode(self, frames: Tensor) -> tuple[Objects, Tensor]:
        return self.objects, self.objects.presence[:, :0]


@dataclass(frozen=True)
class Scenes:
    """A batch of the objects that `encoder` detected. Each intervention returns a new batch.

    An intervention applies to the position history too, so a moved object keeps its velocity. What the
    extractors read from pixels, such as walls and gauges, stays as it was.
    """

    encoder: ObservationEncoder
    history: np.ndarray
    """(rows, steps, slots, 3): presence, x and y as screen fractions. The last step is the current one."""
    sizes: np.ndarray
    """(rows, slots, 2), as screen fractions."""
    context: tuple[np.ndarray, ...]
    """The previous actions, the readings and the feature state."""

    @classmethod
    def from_episodes(cls, encoder: ObservationEncoder, episodes: Episodes) -> Self:
        """Return a row for each step of each environment, in step-major order."""
        arrays = [episodes.position_history, episodes.boxes[..., 2:]]
        arrays += [episodes.previous_actions, episodes.readings, episodes.feature_state]
        history, sizes, *context = (each.reshape(episodes.done.size, *each.shape[2:]) for each in arrays)
        return cls(encoder, history, sizes, tuple(context))

    def __len__(self) -> int:
        return len(self.history)

    @property
    def screen_size(self) -> np.ndarray:
        return np.array([self.encoder.scene.width, self.encoder.scene.height])

    def get_slots(self, class_name: str) -> np.ndarray:
        return np.flatnonzero([name == class_name for name in get_slot_names(self.encoder.scene.kinds)])

    def get_presence(self, class_name: str) -> np.ndarray:
        """Return bool (rows, instances)."""
        return self.history[:, -1, self.get_slots(class_name), 0] > 0

    def get_centers(self, class_name: str) -> np.ndarray:
        """Return (rows, instances, 2) in pixels."""
        return self.history[:, -1, self.get_slots(class_name), 1:] * self.screen_size

    def rank_slots(self, class_name: str) -> np.ndarray:
        """Return (rows, instances): the class's slots by distance from the player, absent ones last."""
        offsets = self.get_centers(class_name) - self.get_centers(PLAYER)[:, :1]
        distances = np.where(self.get_presence(class_name), np.linalg.norm(offsets, axis=2), np.inf)
        return self.get_slots(class_name)[distances.argsort(axis=1, kind="stable")]

    def get_motion(self, class_name: str, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the center and the velocity in pixels, each (rows, 2), of the instance in `slots` (rows,).

        Slots carry no identity, so the velocity is measured from the closest previous instance, as in
        `KinematicFeatures`.
        """
        rows, previous = np.arange(len(self)), self.history[:, -2, self.get_slots(class_name)]
        centers = self.history[rows, -1, slots, 1:] * self.screen_size
        moves = centers[:, None] - previous[..., 1:] * self.screen_size
        costs = np.where(previous[..., 0] > 0, abs(moves / self.screen_size).sum(2), np.inf)
        is_matched = costs.min(1, keepdims=True) < MAX_DISPLACEMENT[previous.shape[1] > 1]
        return centers, moves[rows, costs.argmin(1)] * is_matched

    def select_rows(self, rows: np.ndarray | slice) -> Self:
        context = tuple(each[rows] for each in self.context)
        return replace(self, history=self.history[rows], sizes=self.sizes[rows], context=context)

    def hide_class(self, class_name: str) -> Self:
        history = self.history.copy()
        history[:, :, self.get_slots(class_name)] = 0
        return replace(self, history=history)

    def hide_instance(self, slots: np.ndarray) -> Self:
        """Remove the instance in `slots` (rows,) from the current step."""
        history = self.history.copy()
        history[np.arange(len(self)), -1, slots] = 0
        return replace(self, history=history)

    def copy_class(self, class_name: str, source: "Scenes") -> Self:
        """Replace the instances of `class_name` by those in the same rows of `source`."""
        history, sizes, slots = self.history.copy(), self.sizes.copy(), self.get_slots(class_name)
        history[:, :, slots], sizes[:, slots] = source.history[:, :, slots], source.sizes[:, slots]
        return replace(self, history=history, sizes=sizes)

    def set_instance(
        self, class_name: str, slots: np.ndarray, centers: np.ndarray, velocities: np.ndarray
    ) -> Self:
        """Leave one instance of `class_name`, that of `slots` (rows,), with (rows, 2) values in pixels."""
        history, sizes = self.hide_class(class_name).history, self.sizes.copy()
        first_slot, ages = self.get_slots(class_name)[0], np.arange(history.shape[1])[::-1, None]
        history[:, :, first_slot, 0] = 1
        history[:, :, first_slot, 1:] = (centers[:, None] - ages * velocities[:, None]) / self.screen_size
        sizes[:, first_slot] = self.sizes[np.arange(len(self)), slots]
        return replace(self, history=history, sizes=sizes)

    def compute_inputs(self) -> np.ndarray:
        """Return what the policy reads, (rows, `Task.input_count`)."""
        batches = [
            self.select_rows(slice(start, start + BATCH_SIZE))._encode_batch()
            for start in range(0, len(self), BATCH_SIZE)
        ]
        return np.concatenate([np.zeros((0, self.encoder.task.input_count), np.float32), *batches])

    @torch.no_grad()
    @limit_torch_threads(1)
    def _encode_batch(self) -> np.ndarray:
        encoder = copy.copy(self.encoder)
        history, sizes, previous_actions, readings, feature_state = (
            torch.as_tensor(each, device=encoder.device) for each in (self.history, self.sizes, *self.context)
        )
        objects = Objects(history[:, -1, :, 0], torch.cat([history[:, -1, :, 1:], sizes], 2))
        encoder.backbone = cast(Backbone, _FixedBackbone(objects))
        inputs = EncoderInput(
            history[:, :1, :0],
            history.roll(1, 1),  # `forward` drops the first step, and appends `objects`.
            DetectionPersistence(encoder.scene).make_initial_state(len(self)),
            previous_actions,
            readings,
            feature_state,
        )
        return encoder.forward(inputs).variables.cpu().numpy()
