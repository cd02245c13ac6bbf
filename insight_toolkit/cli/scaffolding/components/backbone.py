"""A backbone: a small network predicts a heatmap of object centers, and a box for each cell."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from insight_toolkit import api

STRIDE = 4


class Template(api.Backbone):
    class Options(api.Options):
        channels: int = Field(16, ge=1)
        """The width of the network."""

    background: Tensor

    def __init__(self, options: Options, scene: api.Scene) -> None:
        super().__init__()
        self.capacities = [kind.capacity for kind in scene.kinds]
        self.frame_size = (scene.width, scene.height)
        # A buffer is saved with the weights, and a plain attribute is not.
        self.register_buffer("background", torch.zeros(scene.height, scene.width, 3))
        self.layers = nn.Sequential(
            nn.Conv2d(3, options.channels, 2 * STRIDE, stride=STRIDE, padding=STRIDE // 2),
            nn.ReLU(),
            nn.Conv2d(options.channels, 5 * len(scene.kinds), 3, padding=1),
        )

    def calibrate(self, frames: Tensor, labels: api.Objects) -> None:
        self.background.copy_(frames.median(dim=0).values)

    def forward(self, frames: Tensor) -> api.Objects:
        heatmap, boxes = self._predict_maps(frames)
        peaks = (heatmap.sigmoid() * (heatmap == F.max_pool2d(heatmap, 3, stride=1, padding=1))).flatten(2)
        top_peaks = [peaks[:, index].topk(capacity) for index, capacity in enumerate(self.capacities)]
        rows = torch.arange(len(frames), device=frames.device)[:, None]
        top_boxes = [boxes.flatten(2, 3)[rows, index, top.indices] for index, top in enumerate(top_peaks)]
        return api.Objects(
            torch.cat([top.values for top in top_peaks], 1), torch.cat(top_boxes, 1).clamp(0, 1)
        )

    def loss(self, frames: Tensor, labels: api.Objects) -> Tensor:
        heatmap, boxes = self._predict_maps(frames)
        class_ids = torch.repeat_interleave(torch.tensor(self.capacities, device=frames.device))
        frame, slot = (labels.presence == 1).nonzero().T
        target_boxes = labels.boxes[frame, slot]
        column, row = (target_boxes[:, :2] * boxes.new_tensor(self.frame_size) / STRIDE).long().T
        row, column = row.clamp(max=heatmap.shape[2] - 1), column.clamp(max=heatmap.shape[3] - 1)
        cell = frame, class_ids[slot], row, column
        target, weight = torch.zeros_like(heatmap), torch.ones_like(heatmap)
        unlabeled_frame, slot = labels.presence.isnan().nonzero().T
        weight[unlabeled_frame, class_ids[slot]] = 0
        target[cell] = weight[cell] = 1
        heatmap_loss = F.binary_cross_entropy_with_logits(heatmap, target, weight, reduction="sum")
        return (heatmap_loss + 20 * F.l1_loss(boxes[cell], target_boxes, reduction="sum")) / len(frames)

    def _predict_maps(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return heatmap logits (frames, classes, rows, columns), and boxes with a last dimension of 4."""
        outputs = self.layers(((frames - self.background) / 64).permute(0, 3, 1, 2)).unflatten(1, (-1, 5))
        ys, xs = torch.meshgrid(
            *(torch.arange(n).to(outputs) + 0.5 for n in outputs.shape[3:]), indexing="ij"
        )
        cells = outputs[:, :, 1:].movedim(2, 4) + torch.stack([xs, ys, 0 * xs, 0 * ys], -1)
        return outputs[:, :, 0] - 4, cells * STRIDE / outputs.new_tensor(self.frame_size * 2)
