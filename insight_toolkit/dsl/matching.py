"""Matches learned symbols to known labels, for display and evaluation only."""

from dataclasses import dataclass

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor


@dataclass(frozen=True)
class Matching:
    confusion: Tensor
    """Counts, (labels, symbols)."""
    labels: list[int]
    """The matched labels in ascending order: all labels, unless there are fewer symbols than labels."""
    symbols: list[int]
    """The symbol of each of `labels`."""

    @property
    def accuracy(self) -> float:
        return int(self.confusion[self.labels, self.symbols].sum()) / int(self.confusion.sum())


def match_symbols(symbols: Tensor, labels: Tensor, count: int) -> Matching:
    """Find the most accurate one-to-one matching of `symbols` (n,), below `count`, to `labels` (n,)."""
    symbols, labels = symbols.cpu(), labels.cpu().long()
    confusion = torch.bincount(labels * count + symbols, minlength=(int(labels.max()) + 1) * count)
    confusion = confusion.view(-1, count)
    rows, columns = linear_sum_assignment(confusion.numpy(), maximize=True)
    return Matching(confusion, rows.tolist(), columns.tolist())
