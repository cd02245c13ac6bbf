"""Trains the backbone on labeled frames, with hard-example mining."""

import io
import zlib
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from insight_toolkit.api import Backbone, Objects, Scene
from insight_toolkit.common.devices import to_device
from insight_toolkit.config.schema import PretrainOptions
from insight_toolkit.perception.metrics import DetectionMetrics

CALIBRATION_FRAME_COUNT = 200


class Examples(NamedTuple):
    """Frame stacks and their labels. Each tensor starts with (examples, the backbone's history)."""

    frames: Tensor
    presence: Tensor
    boxes: Tensor

    @property
    def size(self) -> int:
        return len(self.frames)

    def select(self, rows: Tensor) -> "Examples":
        return Examples(*(tensor.index_select(0, rows) for tensor in self))


def make_examples(frames: Tensor, labels: Objects, backbone: Backbone) -> Examples:
    """Cut clips, (clips, steps, ...), into prepared frame stacks in order, dropping those without labels."""
    step_count = frames.shape[1]
    prepared = backbone.prepare(frames.flatten(0, 1)).unflatten(0, (-1, step_count))
    # No stack crosses the end of a clip.
    last_steps = torch.arange(min(backbone.history, step_count) - 1, step_count)
    stacks = (last_steps[:, None] + torch.arange(1 - backbone.history, 1)).clamp(min=0)
    tensors = (each[:, stacks] if backbone.history > 1 else each[:, :, None] for each in (prepared, *labels))
    examples = Examples(*(tensor.flatten(0, 1) for tensor in tensors))
    labeled = ~examples.presence.isnan().flatten(1).all(1)
    return examples if labeled.all() else examples.select(labeled.nonzero()[:, 0])


def calibrate_backbone(
    backbone: Backbone, scene: Scene, options: PretrainOptions, frames: Tensor, labels: Objects
) -> None:
    """Show `backbone` a sample of the training split of the clips `frames`, (clips, steps, ...)."""
    tensors = [tensor.flatten(0, 1) for tensor in (frames, *labels)]
    labeled = (~tensors[1].isnan().all(1)).nonzero()[:, 0]
    rows = labeled[torch.randperm(options.count_training_examples(len(labeled)))[:CALIBRATION_FRAME_COUNT]]
    sample, *sample_labels = (tensor[rows].to(scene.device) for tensor in tensors)
    backbone.calibrate(sample, Objects(*sample_labels))


@torch.no_grad()
def evaluate_detector(backbone: Backbone, examples: Examples, metrics: DetectionMetrics) -> Tensor:
    """Add the results of `backbone` to `metrics`, and return the rows of the examples with an error."""
    frames, *labels = (tensor.flatten(0, 1) for tensor in examples)
    error_mask = metrics.add(backbone(to_device(frames.numpy(), metrics.scene.device)), Objects(*labels))
    return error_mask.view(examples.size, -1).any(1).nonzero()[:, 0]


class ExampleBuffer:
    """Holds up to `capacity` examples shaped like `template`. When full, new ones replace random old ones."""

    def __init__(self, template: Examples, capacity: int) -> None:
        self._storage = Examples(*(tensor.new_empty(capacity, *tensor.shape[1:]) for tensor in template))
        self._compressed: dict[int, bytes] = {}
        """The rows that a checkpoint stores. A row is empty until its first checkpoint compresses it."""
        self.count = 0

    def add(self, examples: Examples, rows: Tensor, persistent: bool = True) -> None:
        """Copy `rows` of `examples`. Unless they are `persistent`, `state_dict` omits them."""
        capacity = self._storage.size
        rows = rows[:capacity]
        indices = torch.arange(self.count, self.count + len(rows))
        if self.count + len(rows) > capacity:
            indices = torch.randperm(capacity)[: len(rows)] if self.count == capacity else indices % capacity
        for storage, tensor in zip(self._storage, examples, strict=True):
            storage[indices] = tensor.index_select(0, rows)
        self.count = min(capacity, self.count + len(rows))
        if persistent:
            self._compressed |= dict.fromkeys(indices.tolist(), b"")

    def sample(self, count: int) -> Examples:
        return self._storage.select(torch.randint(self.count, (count,)))

    def state_dict(self) -> dict[str, Any]:
        for index, data in self._compressed.items():
            self._compressed[index] = data or zlib.compress(b"".join(self._get_row_views(index)), level=1)
        sizes = np.array([(index, len(data)) for index, data in self._compressed.items()], int)
        data_array = np.frombuffer(bytearray().join(self._compressed.values()), np.uint8)
        return {"count": self.count, "sizes": sizes, "data": data_array}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.count, stream = state["count"], io.BytesIO(state["data"])
        self._compressed = {index: stream.read(size) for index, size in state["sizes"].tolist()}
        for index, data in self._compressed.items():
            row = io.BytesIO(zlib.decompress(data))
            for view in self._get_row_views(index):
                row.readinto(view)

    def _get_row_views(self, index: int) -> list[memoryview]:
        return [tensor[index].numpy().data for tensor in self._storage]


class DetectorTrainer:
    """Trains `backbone` on batches that mix up to `capacity` `examples` with those that it got wrong."""

    def __init__(
        self, backbone: Backbone, scene: Scene, options: PretrainOptions, examples: Examples, capacity: int
    ) -> None:
        self._backbone, self._device = backbone, scene.device
        self._hard_example_fraction = options.mistake_share
        self._examples = ExampleBuffer(examples, capacity)
        self._examples.add(examples, torch.randperm(examples.size), persistent=False)
        self._hard_examples = ExampleBuffer(examples, capacity // 3 + 1)
        self._optimizer = torch.optim.Adam(
            backbone.parameters(), betas=(0.9, 0.99), weight_decay=options.weight_decay, fused=True
        )

    def mine_hard_examples(self, examples: Examples, metrics: DetectionMetrics) -> int:
        """Evaluate `examples` into `metrics`, keep those with an error, and return their count."""
        error_rows = evaluate_detector(self._backbone, examples, metrics)
        self._hard_examples.add(examples, error_rows)
        return len(error_rows)

    def add_examples(self, examples: Examples) -> None:
        self._examples.add(examples, torch.arange(examples.size))

    def compute_loss(self, batch_size: int) -> Tensor:
        hard_count = min(int(batch_size * self._hard_example_fraction), self._hard_examples.count // 4)
        batch = self._examples.sample(batch_size - hard_count)
        if hard_count:
            batch = Examples(*map(torch.cat, zip(batch, self._hard_examples.sample(hard_count), strict=True)))
        frames, *labels = (to_device(tensor.flatten(0, 1).numpy(), self._device) for tensor in batch)
        loss = self._backbone.train().loss(frames, Objects(*labels))
        self._backbone.eval()
        return loss

    def apply_gradients(self, learning_rate: float) -> None:
        """Apply and clear the gradients that the backbone has accumulated, if any."""
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.step()
        self._optimizer.zero_grad()

    def train_batch(self, batch_size: int, learning_rate: float) -> Tensor:
        """Take one gradient step on the label loss alone, and return that loss."""
        loss = self.compute_loss(batch_size)
        loss.backward()
        self.apply_gradients(learning_rate)
        return loss.detach()

    def state_dict(self) -> dict[str, Any]:
        """The initial `examples` are omitted: with the same seed, the constructor selects them again."""
        return {name: part.state_dict() for name, part in self._get_stateful_parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._get_stateful_parts().items():
            part.load_state_dict(state[name])

    def _get_stateful_parts(self) -> dict[str, torch.optim.Optimizer | ExampleBuffer]:
        return {"optimizer": self._optimizer, "examples": self._examples, "hard": self._hard_examples}
