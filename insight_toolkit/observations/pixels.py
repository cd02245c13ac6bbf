"""From frames to object positions: the backbone, detection persistence and position quantization."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from insight_toolkit import registry
from insight_toolkit.api import Backbone, Kind, Objects, Scene
from insight_toolkit.config import RunConfig

MAX_AGE_STEPS = 3
"""The number of steps for which a flickering object persists after its last detection."""
MATCH_DISTANCE = 0.05
"""A detection this close to an earlier one, in screen fractions along each axis, is the same instance."""


def create_backbone(config: RunConfig, scene: Scene) -> Backbone:
    """Return the untrained backbone that `config` names, in evaluation mode on the device of `scene`."""
    backbone = registry.create_component("backbone", config.backbone.name, config.backbone.options, scene)
    return backbone.to(scene.device).eval()


def get_slot_names(kinds: Sequence[Kind]) -> tuple[str, ...]:
    """Return the class name for each slot of `Objects`."""
    return tuple(kind.name for kind in kinds for _ in range(kind.capacity))


def quantize_positions(objects: Objects, half_pixel_counts: Tensor) -> Tensor:
    """Return (frames, slots, 3): presence, x and y, all 0 for an absent object.

    A sprite's center lies on a half pixel. Rounding to the (2,) `half_pixel_counts` of the screen removes the
    backbone's jitter, so a policy acts the same on every device and at every batch size. The gradient is
    straight-through. The result is planar, as `append_positions` describes.
    """
    exact = objects.boxes.permute(2, 0, 1)[:2].contiguous()
    counts = half_pixel_counts.view(2, 1, 1)
    centers = (exact.detach() * counts).round_().div_(counts)
    if exact.requires_grad:
        centers = centers + (exact - exact.detach())
    present = (objects.presence > 0.5).float().unsqueeze(0)
    return torch.cat([present, centers * present]).permute(1, 2, 0)


def append_positions(history: Tensor, positions: Tensor) -> Tensor:
    """Return `history` (envs, steps, slots, 3) with `positions`, shaped alike, in place of its oldest steps.

    The result is planar: in memory it is (3, steps, envs, slots). Elementwise operations keep that order,
    and on a CPU they are several times faster than over a last dimension of 2 or 3.
    """
    planes = torch.cat([history.permute(3, 1, 0, 2), positions.permute(3, 1, 0, 2)], 1)
    return planes[:, positions.shape[1] :].permute(2, 1, 3, 0)


class DetectionPersistence:
    """Keeps instances of the flickering classes of `scene` through the steps in which they are not drawn.

    Its state is (envs, slots of flickering classes, 6): presence, a box, and the age in steps.
    """

    def __init__(self, scene: Scene) -> None:
        capacities = torch.tensor([kind.capacity for kind in scene.kinds])
        slot_classes = torch.repeat_interleave(capacities)
        slots = torch.tensor([kind.flickers for kind in scene.kinds], dtype=torch.bool)[
            slot_classes
        ].nonzero()[:, 0]
        classes = slot_classes[slots]
        self._slots = slots.to(scene.device)
        self._is_same_class = (classes[:, None] == classes).to(scene.device)
        # After sorting, the current and previous slots of a class are adjacent. The first half is kept.
        self._class_ranks = (classes * (MAX_AGE_STEPS + 3.0)).repeat(2).to(scene.device)
        self._kept_indices = (torch.arange(len(slots)) + torch.searchsorted(classes, classes)).to(
            scene.device
        )

    def make_initial_state(self, num_envs: int) -> Tensor:
        return torch.zeros(num_envs, len(self._slots), 6, device=self._slots.device)

    def __call__(self, objects: Objects, state: Tensor) -> tuple[Objects, Tensor]:
        """Return `objects` with recently vanished instances in the free slots, and the next state."""
        if not state.shape[1]:
            return objects, state
        slots = torch.cat([objects.presence.unsqueeze(2), objects.boxes], 2)
        current = slots.index_select(1, self._slots)
        presence, x, y, _, _ = current.detach().unsqueeze(1).unbind(3)
        previous_presence, previous_x, previous_y, _, _, ages = state.unsqueeze(2).unbind(3)
        distances = torch.maximum((previous_x - x).abs_(), (previous_y - y).abs_())
        detected = presence > 0.5
        is_matched = ((distances < MATCH_DISTANCE) & detected & self._is_same_class).any(2, keepdim=True)
        ages = ages + 1
        hidden = (previous_presence > 0.5) & (ages <= MAX_AGE_STEPS) & ~is_matched
        # Detected instances come first, then hidden ones by age, then empty slots.
        ranks = torch.cat([~detected.mT * (MAX_AGE_STEPS + 1.0), ages.where(hidden, MAX_AGE_STEPS + 2)], 1)
        order = ranks.squeeze(2).add_(self._class_ranks).argsort(dim=1, stable=True)
        merged = torch.cat([F.pad(current, (0, 1)), torch.cat([state[..., :5], ages], 2)], 1)
        state = merged.gather(1, order.index_select(1, self._kept_indices).unsqueeze(2).expand_as(state))
        slots = slots.index_copy(1, self._slots, state[..., :5])
        return Objects(slots[..., 0], slots[..., 1:]), state
