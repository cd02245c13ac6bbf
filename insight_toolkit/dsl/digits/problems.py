"""Samples the tasks' problems. Digit labels are used only to compute the targets."""

from dataclasses import dataclass

import torch
from torch import Tensor

from insight_toolkit.dsl.digits.data import Digits

MINUS_OFFSET = 9
"""Targets are non-negative, so a difference d is encoded as d + 9."""


@dataclass(frozen=True)
class Problems:
    digits: Digits
    indices: list[Tensor]
    """For each model input, the indices of its images in `digits`."""
    targets: Tensor

    def get_inputs(self) -> list[Tensor]:
        return [self.digits.images[each] for each in self.indices]


@dataclass(frozen=True)
class ProblemSampler:
    """Uses every image once per epoch, for as many whole epochs as fit in `image_count`."""

    digits: Digits
    image_count: int
    generator: torch.Generator

    def sample_sums(self) -> Problems:
        indices = self._sample_indices(2)
        return Problems(self.digits, list(indices.T), self.digits.labels[indices].sum(1))

    def sample_differences(self) -> Problems:
        return self._make_differences(self._sample_indices(2))

    def sample_one_difference_per_pair(self) -> Problems:
        pairs = torch.cartesian_prod(torch.arange(10), torch.arange(10))
        return self._make_differences(self._sample_images_of(pairs))

    def sample_parities(self, length: int) -> Problems:
        indices = self._sample_indices(length)
        return Problems(self.digits, [indices], self.digits.labels[indices].sum(1) % 2)

    def sample_multidigit_sums(self, length: int, padded: bool = True) -> Problems:
        """Sample sums of `length` digits, lowest first. `padded` adds leading zeros for the last carry."""
        indices = self._sample_indices(2 * length).view(-1, 2, length)
        if padded:
            indices = torch.cat([indices, self._sample_images_of(torch.zeros_like(indices[..., :1]))], 2)
        carry, targets = torch.zeros(len(indices), dtype=torch.long), []
        for column in self.digits.labels[indices].sum(1).T:
            targets.append((column + carry) % 10)
            carry = (column + carry) // 10
        return Problems(self.digits, list(indices.unbind(1)), torch.stack(targets, 1))

    def _make_differences(self, indices: Tensor) -> Problems:
        first, second = self.digits.labels[indices].T
        return Problems(self.digits, list(indices.T), first - second + MINUS_OFFSET)

    def _sample_indices(self, row_length: int) -> Tensor:
        count = len(self.digits.labels)
        epoch_count = max(1, self.image_count // count)
        order = torch.cat([torch.randperm(count, generator=self.generator) for _ in range(epoch_count)])
        return order[: len(order) // row_length * row_length].view(-1, row_length)

    def _sample_images_of(self, labels: Tensor) -> Tensor:
        """Return the index of a random image for each of `labels`."""
        counts = torch.bincount(self.digits.labels)
        offsets = torch.randint(2**31, labels.shape, generator=self.generator) % counts[labels]
        return self.digits.labels.argsort(stable=True)[(counts.cumsum(0) - counts)[labels] + offsets]
