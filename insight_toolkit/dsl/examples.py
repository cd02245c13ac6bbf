"""Training examples and their minibatches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

StepCallback = Callable[[int, int], None]
"""Called after each training step with the completed and total step counts."""


@dataclass(frozen=True)
class Examples:
    inputs: list[Tensor]
    targets: Tensor

    def __len__(self) -> int:
        return len(self.targets)

    def iterate_batches(self, batch_size: int) -> Iterator["Examples"]:
        """Yield one shuffled epoch in near-equal batches: a last batch of 1 would break BatchNorm."""
        order = torch.randperm(len(self), device=self.targets.device)
        for indices in order.tensor_split(self.count_batches(batch_size)):
            yield Examples([each[indices] for each in self.inputs], self.targets[indices])

    def count_batches(self, batch_size: int) -> int:
        return -(-len(self) // batch_size)

    def repeat_batches(self, batch_size: int) -> Iterator["Examples"]:
        while True:
            yield from self.iterate_batches(batch_size)
