"""Alters an encoder's detections, so that every variable is recomputed from the altered objects."""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor

from insight_toolkit.api import Backbone, Objects, Scene
from insight_toolkit.observations.encoder import EncodedObservation, EncoderInput, ObservationEncoder
from insight_toolkit.observations.pixels import get_slot_names

Perturbation = Callable[[Objects, Tensor], Objects]
"""Takes the detections and the previous step's positions, (frames, slots, 3): presence, x and y."""


class _PerturbedBackbone:
    previous_positions: Tensor

    def __init__(self, backbone: Backbone, perturb: Perturbation) -> None:
        self._backbone, self._perturb = backbone, perturb

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backbone, name)

    def encode(self, frames: Tensor) -> tuple[Objects, Any]:
        objects, features = self._backbone.encode(frames)
        previous = self.previous_positions.repeat_interleave(self._backbone.history, 0)
        return self._perturb(objects, previous), features


class PerturbedEncoder(ObservationEncoder):
    """A shallow copy of `encoder` that applies `perturb` to the output of its backbone."""

    def __init__(self, encoder: ObservationEncoder, perturb: Perturbation) -> None:
        vars(self).update(vars(encoder))
        self._perturbed_backbone = _PerturbedBackbone(encoder.backbone, perturb)
        self.backbone = cast(Backbone, self._perturbed_backbone)

    def forward(self, inputs: EncoderInput) -> EncodedObservation:
        self._perturbed_backbone.previous_positions = inputs.position_history[:, -1]
        return super().forward(inputs)


def _get_slot_mask(scene: Scene, class_name: str) -> Tensor:
    return torch.tensor([name == class_name for name in get_slot_names(scene.kinds)], device=scene.device)


def _remove_objects(objects: Objects, mask: Tensor) -> Objects:
    return Objects(objects.presence.masked_fill(mask, 0), objects.boxes.masked_fill(mask[..., None], 0))


def hide_class(scene: Scene, class_name: str) -> Perturbation:
    slot_mask = _get_slot_mask(scene, class_name)
    return lambda objects, _: _remove_objects(objects, slot_mask)


def freeze_class(scene: Scene, class_name: str) -> Perturbation:
    """Keep the instances of `class_name` where they are in the episode's first step that has any."""
    slot_mask = _get_slot_mask(scene, class_name)

    def perturb(objects: Objects, previous: Tensor) -> Objects:
        frozen_mask = slot_mask & previous[:, slot_mask, 0].any(1, keepdim=True)
        centers = previous[..., 1:].where(frozen_mask[..., None], objects.boxes[..., :2])
        presence = previous[..., 0].where(frozen_mask, objects.presence)
        return Objects(presence, torch.cat([centers, objects.boxes[..., 2:]], 2))

    return perturb


def add_position_noise(scene: Scene, deviation_pixels: float, seed: int) -> Perturbation:
    generator = torch.Generator(scene.device).manual_seed(seed)
    deviations = deviation_pixels / torch.tensor([scene.width, scene.height], device=scene.device)

    def perturb(objects: Objects, _: Tensor) -> Objects:
        centers, sizes = objects.boxes.split(2, 2)
        noise = torch.randn(centers.shape, generator=generator, device=scene.device) * deviations
        return Objects(objects.presence, torch.cat([(centers + noise).clamp(0, 1), sizes], 2))

    return perturb


def drop_detections(scene: Scene, probability: float, seed: int) -> Perturbation:
    generator = torch.Generator(scene.device).manual_seed(seed)

    def perturb(objects: Objects, _: Tensor) -> Objects:
        samples = torch.rand(objects.presence.shape, generator=generator, device=scene.device)
        return _remove_objects(objects, samples < probability)

    return perturb
