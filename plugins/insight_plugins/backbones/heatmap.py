"""A sparse center-point detector that runs only where the frame differs from the background.

Submanifold sparse convolutions over the foreground cells predict a heatmap logit, a center offset and a size
for each class. Non-maximum suppression among neighboring cells gives the detections. Each layer runs once for
each distinct input, because most cells of a crowded batch, such as a maze's pills, are alike.

The number of torch calls dominates the cost for one frame, and indexing does for many. This is the reason
for the in-place operations, and for `embedding` and `index_select` instead of subscripts.
"""

from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from insight_plugins.backbones.deduplication import DistinctRows
from insight_toolkit import api

CELL_HEIGHT, CELL_WIDTH = 7, 8
"""These divide an Atari frame, and a cell's row of RGB bytes is three whole 64-bit words."""
CELL_BYTES = CELL_HEIGHT * CELL_WIDTH * 3
MASK_VALUE = 1
"""A gray level that games do not use."""
CENTER_INDEX = 4
"""The index of a cell in its own 3 x 3 neighborhood."""
NMS_RADIUS_CELLS = 0.75


class _Cells(NamedTuple):
    """The n foreground cells of a batch."""

    coordinates: Tensor
    """(n, 3): frame, row and column."""
    grid: Tensor
    """Flattened (frames, rows + 2, columns + 2): each cell's index, or n where there is none."""
    neighbors: Tensor
    """(n, 9): the entries of `grid` around each cell."""


class Heatmap(api.Backbone):
    """The default backbone. It reads one frame at full resolution."""

    class Options(api.Options):
        channels: int = Field(32, ge=4, le=512)
        layers: int = Field(2, ge=1, le=16)
        """The number of sparse convolutions. Each widens the receptive field by one cell."""

    background: Tensor
    line_offsets: Tensor
    neighbor_offsets: Tensor
    corner_offsets: Tensor
    cell_axes: Tensor
    cell_center: Tensor
    output_units: Tensor
    slot_classes: Tensor
    capacities: Tensor
    first_slots: Tensor

    def __init__(self, options: Options, scene: api.Scene) -> None:
        super().__init__()
        self.rows, self.columns = -(-scene.height // CELL_HEIGHT), -(-scene.width // CELL_WIDTH)
        self.padding = (self.columns * CELL_WIDTH - scene.width, self.rows * CELL_HEIGHT - scene.height)
        self.grid_size = (self.rows + 2) * (self.columns + 2)
        self.class_count, self.slot_count = len(scene.kinds), sum(kind.capacity for kind in scene.kinds)
        channels = options.channels
        self.embed = nn.Linear(CELL_BYTES, channels)
        self.row_bias = nn.Parameter(torch.zeros(self.rows, channels))
        self.column_bias = nn.Parameter(torch.zeros(self.columns, channels))
        self.mixers = nn.ModuleList(nn.Linear(9 * channels, channels) for _ in range(options.layers))
        self.hidden = nn.Linear(channels, 2 * channels)
        self.head = nn.Linear(2 * channels, self.class_count * 5)
        self.head.bias.data.view(self.class_count, 5)[:, 0] = -3.0

        shape = (self.rows, CELL_HEIGHT, self.columns, CELL_WIDTH * 3)
        self.register_buffer("background", torch.zeros(shape, dtype=torch.uint8))
        capacities = torch.tensor([kind.capacity for kind in scene.kinds])
        ys, xs = torch.cartesian_prod(torch.arange(-1, 2), torch.arange(-1, 2)).T
        width, height = CELL_WIDTH / scene.width, CELL_HEIGHT / scene.height
        # Maps a cell's (frame, row, column) to the term that makes each class's offsets absolute.
        axes = torch.tensor([[0.0, 0, 0, 0, 0], [0, 0, 1, 0, 0], [0, 1, 0, 0, 0]])
        constants = {
            "line_offsets": torch.arange(CELL_HEIGHT) * self.columns,
            # In a grid with a border of one cell.
            "neighbor_offsets": (ys + 1) * (self.columns + 2) + xs + 1,
            "corner_offsets": torch.tensor([[[0, 1, 0, 1]], [[0, 0, 1, 1]]]).mT,
            "cell_axes": axes.repeat(1, self.class_count),
            "cell_center": torch.tensor([0, width / 2, height / 2, 0, 0]),
            "output_units": torch.tensor([1, width, height, width, height]),
            "slot_classes": torch.repeat_interleave(capacities),
            "capacities": capacities,
            "first_slots": capacities.cumsum(0) - capacities,
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def calibrate(self, frames: Tensor, labels: api.Objects) -> None:
        """Set the background to the median frame. Objects are masked, so static ones stay foreground."""
        frames = frames.to("cpu", copy=True)
        present = labels.presence == 1
        frame_indices = present.nonzero()[:, :1].cpu()
        centers, sizes = (labels.boxes[present].cpu() * torch.tensor(frames.shape[2:0:-1] * 2)).split(2, 1)
        corners = torch.cat([centers - sizes / 2, centers + sizes / 2], 1).round().long().clamp(min=0)
        for frame, left, top, right, bottom in torch.cat([frame_indices, corners], 1).tolist():
            frames[frame, top:bottom, left:right] = MASK_VALUE
        self.background.copy_(self._split_into_cells(frames).median(dim=0).values)

    def forward(self, frames: Tensor) -> api.Objects:
        (cells, _, neighbors), outputs = self._run_network(frames)
        cell, class_id = (outputs.select(2, 0) > 0).nonzero(as_tuple=True)
        # Offsets become positions. An appended zero row represents every background neighbor.
        outputs = _append_zero_row(torch.addmm(outputs.flatten(1), cells.float(), self.cell_axes)).view(-1, 5)
        neighbor_rows = class_id.unsqueeze(1).add(_select_rows(neighbors, cell), alpha=self.class_count)
        neighborhood = torch.embedding(outputs, neighbor_rows.T)
        peaks = neighborhood.select(0, CENTER_INDEX)
        logit_gaps, xs, ys, *_ = (neighborhood - peaks).detach().unbind(2)
        is_near = torch.maximum(xs.abs(), ys.abs()).lt_(NMS_RADIUS_CELLS)
        suppressed = is_near.mul_(logit_gaps).amax(0) > 0
        detections = torch.addcmul(self.cell_center, peaks, self.output_units)
        detections.select(1, 0).sigmoid_()

        # Rank the peaks of each frame and class by logit. The excess goes to a slot that is discarded.
        frame = _select_rows(cells.select(1, 0), cell)
        group = class_id.add(frame, alpha=self.class_count).masked_fill_(suppressed, -1)
        order = group.double().sub_(peaks.detach().select(1, 0), alpha=2**-20).argsort(stable=True)
        rank = torch.empty_like(order).scatter_(0, order, torch.arange(order.shape[0], device=order.device))
        rank -= torch.searchsorted(_select_rows(group, order), group)
        slot = rank + _select_rows(self.first_slots, class_id)
        slot.masked_fill_(suppressed | (rank >= _select_rows(self.capacities, class_id)), -1)
        slots = detections.new_zeros(frames.shape[0], self.slot_count + 1, 5)
        slots.index_put_((frame, slot), detections.clamp(0, 1))
        slots = slots.narrow(1, 0, self.slot_count)
        return api.Objects(slots.select(2, 0), slots.narrow(2, 1, 4))

    def loss(self, frames: Tensor, labels: api.Objects) -> Tensor:
        cells, outputs = self._run_network(frames)
        frame, slot = (labels.presence == 1).nonzero(as_tuple=True)
        boxes = (labels.boxes[frame, slot] / self.output_units[1:]).T
        # The target is 1 at an object's center and 0 one cell away, so only four cells can have one.
        # `corners` is (x and y, those four, objects).
        corners = (boxes[:2, None] - 0.5).floor().long() + self.corner_offsets
        offsets = boxes[:2, None] - (corners + 0.5)
        column, row = (corners[0] + 1).clamp_(0, self.columns + 1), (corners[1] + 1).clamp_(0, self.rows + 1)
        cell = cells.grid.take(column + row * (self.columns + 2) + frame * self.grid_size)
        closeness = (2 - 2 * offsets.abs().amax(0)).clamp_(0, 1) * (cell < len(outputs))
        # The center of a hollow object may be background, so the targets are scaled to be 1 in the closest
        # foreground cell.
        closeness = closeness / closeness.amax(0).clamp_(min=1e-6)
        output_rows = cell * self.class_count + _select_rows(self.slot_classes, slot)
        targets = closeness.new_zeros((len(outputs) + 1) * self.class_count)
        targets.scatter_reduce_(0, output_rows.flatten(), closeness.flatten(), "amax")
        cell_targets = targets.view(-1, self.class_count)[:-1]
        unknown_counts = closeness.new_zeros(len(frames), self.class_count)
        unknown_counts.index_add_(1, self.slot_classes, labels.presence.isnan().float())
        weight = ((cell_targets > 0) | _select_rows(unknown_counts == 0, cells.coordinates[:, 0])).float()
        heatmap_loss = F.binary_cross_entropy_with_logits(
            outputs[..., 0].contiguous(), cell_targets, weight, reduction="sum"
        )

        corner, instance = ((closeness > 0) & (closeness == targets.take(output_rows))).nonzero(as_tuple=True)
        predictions = _select_rows(outputs.view(-1, 5), output_rows[corner, instance]).T[1:].contiguous()
        expected = torch.cat([offsets[:, corner, instance], boxes[2:, instance]])
        errors = (
            F.smooth_l1_loss(predictions, expected, beta=0.03, reduction="none") @ closeness[corner, instance]
        )
        box_loss = errors[:2].sum() + 0.25 * errors[2:].sum()
        return (heatmap_loss + 2 * box_loss) / len(frames)

    def _split_into_cells(self, frames: Tensor) -> Tensor:
        """View frames as (frames, rows, CELL_HEIGHT, columns, the bytes of a cell's row)."""
        if any(self.padding):
            frames = F.pad(frames, (0, 0, 0, self.padding[0], 0, self.padding[1]))
        return frames.contiguous().view(-1, self.rows, CELL_HEIGHT, self.columns, CELL_WIDTH * 3)

    def _gather_cells(self, words: Tensor, first_lines: Tensor) -> Tensor:
        """Return (cells, words of a cell). A line is the three words of one of a cell's rows."""
        lines = first_lines.unsqueeze(1) + self.line_offsets
        return _select_rows(words.view(-1, 3), lines.view(-1)).view(-1, CELL_BYTES // 8)

    def _run_network(self, frames: Tensor) -> tuple[_Cells, Tensor]:
        """Run the network on the foreground cells.

        Their outputs are (n, classes, 5): heatmap logit, offset x and y, width and height, in cells.
        """
        words = self._split_into_cells(frames).view(torch.int64)
        background = self.background.view(torch.int64)
        coordinates = _find_differing_cells(words, background)
        count = coordinates.shape[0]
        frame, row, column = coordinates.unbind(1)
        position = column.add(row, alpha=self.columns)
        background_lines = column.add(row, alpha=CELL_HEIGHT * self.columns)
        frame_lines = background_lines.add(frame, alpha=self.rows * CELL_HEIGHT * self.columns)
        pixels = self._gather_cells(words, frame_lines)
        distinct = DistinctRows.from_words(pixels, background.transpose(1, 2), position)
        pixels = distinct.select(pixels).view(torch.uint8)
        background = self._gather_cells(background, distinct.select(background_lines)).view(torch.uint8)
        # The offset distinguishes black foreground from background.
        foreground_mask = (pixels ^ background).clamp_(max=1)
        foreground = pixels.short().add_(64).mul_(foreground_mask).float().mul_(1 / 160)

        corners = position.add(row, alpha=2).add_(frame, alpha=self.grid_size)
        grid_indices = corners.unsqueeze(1) + self.neighbor_offsets
        grid = grid_indices.new_full((frames.shape[0] * self.grid_size,), count)
        grid.scatter_(0, grid_indices.select(1, CENTER_INDEX), torch.arange(count, device=grid.device))
        neighbors = _select_rows(grid, grid_indices.view(-1)).view_as(grid_indices)

        features = self.embed(foreground).relu_()
        for convolution in self.mixers:
            previous, distinct = distinct, distinct.split_by_neighbors(neighbors)
            inputs = previous.translate_indices(distinct.select(neighbors))
            neighborhood = torch.embedding(_append_zero_row(features), inputs)
            features = neighborhood.select(1, CENTER_INDEX) + convolution(neighborhood.flatten(1)).relu_()
        previous, distinct = distinct, distinct.split_by_keys(position)
        features = previous.expand(features, distinct) + _select_rows(self.row_bias, distinct.select(row))
        features = features.add_(_select_rows(self.column_bias, distinct.select(column)))
        outputs = distinct.expand(self.head(self.hidden(features).relu_()))
        return _Cells(coordinates, grid, neighbors), outputs.view(-1, self.class_count, 5)


def _append_zero_row(rows: Tensor) -> Tensor:
    return torch.cat([rows, rows.new_zeros(1, rows.shape[1])])


def _select_rows(values: Tensor, rows: Tensor) -> Tensor:
    """Return `values[rows]`, several times faster."""
    return values.index_select(0, rows)


def _find_differing_cells(words: Tensor, background: Tensor) -> Tensor:
    """Return (n, 3): the frame, row and column of the cells of `words` that are not as in `background`.

    `words` is (frames, rows, CELL_HEIGHT, columns, 3). On the CPU, NumPy is three times faster than torch.
    """
    left, right = (words.numpy(), background.numpy()) if words.is_cpu else (words, background)
    differs: Any = left != right
    lines = reduce(or_, (differs[:, :, line] for line in range(CELL_HEIGHT)))
    return torch.as_tensor(lines[..., 0] | lines[..., 1] | lines[..., 2]).nonzero()
