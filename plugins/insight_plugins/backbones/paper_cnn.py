"""INSIGHT's perception module (section 3.1 and table A1): a three-head CNN on four grayscale frames."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from insight_toolkit import api

STACK_SIZE = 4
LUMA_WEIGHTS = (0.299, 0.587, 0.114)
RESIZE_BATCH_SIZE = 256
"""The number of frames that are resized together, which bounds the memory use."""


class PaperCnn(api.Backbone):
    """The heads have an output for each of the game's slots. The paper's have 256, most of them unused."""

    class Options(api.Options):
        side: int = Field(84, ge=8, le=256)
        """Frames are resized to this width and height."""
        channels: int = Field(32, ge=1, le=256)
        """The output channels of the first convolution. The other two have twice as many."""
        hidden: int = Field(2048, ge=4, le=8192)
        focus: float = Field(2, ge=0)
        """The focal loss's modulating factor, psi."""

    history = STACK_SIZE
    frequencies: Tensor
    slot_classes: Tensor

    def __init__(self, options: Options, scene: api.Scene) -> None:
        super().__init__()
        self._options = options
        self.features = hidden = options.hidden
        capacities = torch.tensor([kind.capacity for kind in scene.kinds])
        slots, channels = int(capacities.sum()), options.channels
        self.convolutions = nn.Sequential(
            nn.Conv2d(STACK_SIZE, channels, 5, stride=2, padding=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, 2 * channels, 5, stride=2, padding=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(2 * channels, 2 * channels, 5, padding=2),
            nn.ReLU(inplace=True),
        )
        cells = (-(-options.side // 4)) ** 2
        self.encoder = nn.Sequential(nn.Linear(2 * channels * cells, hidden), nn.ReLU(), nn.LayerNorm(hidden))
        self.presence, self.coordinates, self.sizes = (
            nn.Sequential(nn.Linear(hidden, width), nn.ReLU(), nn.Linear(width, outputs * slots))
            for width, outputs in ((hidden // 2, STACK_SIZE), (hidden, 2 * STACK_SIZE), (hidden // 4, 2))
        )
        self.register_buffer("frequencies", torch.ones(slots))
        self.register_buffer("slot_classes", torch.repeat_interleave(capacities), persistent=False)

    def calibrate(self, frames: Tensor, labels: api.Objects) -> None:
        """Count how often each slot is filled, for the label weights."""
        self.frequencies.copy_((self._sort_instances(labels).presence == 1).sum(0).clamp(min=1))

    def prepare(self, frames: Tensor) -> Tensor:
        weights = torch.tensor(LUMA_WEIGHTS, device=frames.device)
        resized = (
            F.adaptive_avg_pool2d(batch.float() @ weights, self._options.side)
            for batch in frames.split(RESIZE_BATCH_SIZE)
        )
        return torch.cat([batch.round().to(torch.uint8) for batch in resized])

    def forward(self, frames: Tensor) -> api.Objects:
        return self.encode(frames)[0]

    def encode(self, frames: Tensor) -> tuple[api.Objects, Tensor]:
        hidden = self._compute_features(frames)
        logits, centers, sizes = self._apply_heads(hidden)
        boxes = torch.cat([centers, sizes.repeat_interleave(STACK_SIZE, 0)], 2)
        return api.Objects(logits.sigmoid(), boxes.clamp(0, 1)), hidden

    def loss(self, frames: Tensor, labels: api.Objects) -> Tensor:
        """Equation 3, for each frame. The sizes are those of the newest frame of a stack."""
        logits, centers, sizes = self._apply_heads(self._compute_features(frames))
        presence, boxes = self._sort_instances(labels)
        present, newest = presence == 1, slice(STACK_SIZE - 1, None, STACK_SIZE)
        weights = compute_label_weights(present, self.frequencies) * ~presence.isnan()
        return (
            compute_focal_loss(logits, present, weights, self._options.focus)
            + compute_distance_loss(centers, boxes[..., :2], present)
            + compute_distance_loss(sizes, boxes[newest, :, 2:], present[newest])
        )

    def _compute_features(self, frames: Tensor) -> Tensor:
        # Convolutions are fastest with the channels last in memory, and flattening in that order is free.
        stacks = frames.unflatten(0, (-1, STACK_SIZE)).to(torch.float32, memory_format=torch.channels_last)
        return self.encoder(self.convolutions(stacks.div_(255)).permute(0, 2, 3, 1).flatten(1))

    def _apply_heads(self, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return presence logits (frames, slots), centers (frames, slots, 2), sizes (stacks, slots, 2)."""
        slots = len(self.slot_classes)
        return (
            self.presence(hidden).view(-1, slots),
            self.coordinates(hidden).view(-1, slots, 2),
            self.sizes(hidden).view(-1, slots, 2),
        )

    def _sort_instances(self, labels: api.Objects) -> api.Objects:
        """Sort each class's instances by row, then by column, so that a slot has a consistent target."""
        x, y = labels.boxes[..., :2].double().unbind(2)
        sort_keys = torch.where(labels.presence == 1, (y * 32).round() + x / 2, 40)
        order = (64 * self.slot_classes + sort_keys).argsort(dim=1, stable=True)
        return api.Objects(labels.presence.gather(1, order), labels.boxes.take_along_dim(order[..., None], 1))


def compute_label_weights(
    present: Tensor, frequencies: Tensor, alpha: float = 0.1, beta: float = 10
) -> Tensor:
    """Return the distribution-balanced weight of each label, (frames, slots) (INSIGHT, appendix A.2)."""
    inverse_frequencies = 1 / frequencies
    ratios = inverse_frequencies / (present * inverse_frequencies).sum(1, keepdim=True).clamp(min=1e-12)
    return alpha + torch.sigmoid(beta * (ratios - inverse_frequencies.mean()))


def compute_focal_loss(logits: Tensor, present: Tensor, weights: Tensor, gamma: float) -> Tensor:
    """INSIGHT, equation 1."""
    target_logits = torch.where(present, logits, -logits)
    modulation = (gamma * F.logsigmoid(-target_logits)).exp()
    return -(weights * modulation * F.logsigmoid(target_logits)).sum(1).mean()


def compute_distance_loss(predicted: Tensor, expected: Tensor, present: Tensor) -> Tensor:
    """INSIGHT, equation 2, for centers or for sizes."""
    return ((predicted - expected).abs().sum(2) * present).sum(1).mean()
