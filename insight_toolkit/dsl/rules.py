"""Rule tables, which map a tuple of symbols to a symbol, and epsilon-greedy symbol selection."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn

from insight_toolkit.common.errors import UserError

MAX_WEIGHTS = 2**22
ZERO_PROBABILITY_LOGIT = -1e4


class Choice(NamedTuple):
    """Selected symbol indices and their probabilities, of equal shape. Only `confidence` has gradients."""

    symbol: Tensor
    confidence: Tensor

    def select(self, *index: Tensor | slice | int) -> "Choice":
        return Choice(self.symbol[index], self.confidence[index])


def choose(probabilities: Tensor, epsilon: float = 0.0) -> Choice:
    """Select epsilon-greedily from `probabilities` (..., symbols). The result has shape (...)."""
    symbol = probabilities.argmax(-1)
    if epsilon:
        explore_mask = torch.rand(symbol.shape, device=symbol.device) < epsilon
        symbol = torch.where(explore_mask, torch.randint_like(symbol, probabilities.shape[-1]), symbol)
    return Choice(symbol, probabilities.gather(-1, symbol[..., None])[..., 0])


def lookup_rule(cells: Choice, arguments: list[Choice]) -> Choice:
    """Index `cells` by `arguments`. The confidence is the minimum of all those used (equation 4)."""
    cell = cells.select(*(argument.symbol for argument in arguments))
    confidences = (argument.confidence for argument in arguments)
    return Choice(cell.symbol, reduce(torch.minimum, confidences, cell.confidence))


class Rules(nn.Module):
    """A learned table of shape `inputs`. Each cell has a distribution over `outputs` symbols."""

    def __init__(self, inputs: Sequence[int], outputs: int) -> None:
        super().__init__()
        shape = (*inputs, outputs)
        if min(shape) < 1 or math.prod(shape) > MAX_WEIGHTS:
            raise UserError(f"A table of shape {shape} must contain between 1 and {MAX_WEIGHTS:,} weights.")
        self.weights = nn.Parameter(torch.randn(shape))

    @classmethod
    def given(cls, table: Tensor, outputs: int | None = None) -> "Rules":
        """Return frozen rules equal to `table`, a tensor of integers in [0, `outputs`)."""
        outputs = int(table.max()) + 1 if outputs is None else outputs
        check_symbols(table, outputs, "`table`")
        rules = cls(table.shape, outputs).requires_grad_(False)
        rules.replace(
            torch.where(nn.functional.one_hot(table.long(), outputs).bool(), 0.0, ZERO_PROBABILITY_LOGIT)
        )
        return rules

    @property
    def inputs(self) -> tuple[int, ...]:
        return tuple(self.weights.shape[:-1])

    @property
    def outputs(self) -> int:
        return self.weights.shape[-1]

    @property
    def is_frozen(self) -> bool:
        return not self.weights.requires_grad

    @property
    def table(self) -> Tensor:
        """The most probable output of each cell, of shape `inputs`: the paper's G."""
        return self.weights.argmax(-1)

    def probabilities(self) -> Tensor:
        return self.weights.softmax(-1)

    def choose(self, epsilon: float) -> Choice:
        """Select an output for every cell, epsilon-greedily. Frozen rules are always greedy."""
        return choose(self.probabilities(), 0.0 if self.is_frozen else epsilon)

    def replace(self, weights: Tensor) -> None:
        """Replace the logits by `weights` (*inputs, outputs), whose shape may differ from the current one."""
        self.weights = nn.Parameter(weights.to(self.weights), requires_grad=not self.is_frozen)

    def __str__(self) -> str:
        return format_table(self.table)


def check_symbols(values: Tensor, count: int, name: str) -> None:
    if values.is_floating_point():
        raise UserError(f"{name} must contain integers, not {values.dtype}.")
    low, high = int(values.min()), int(values.max())
    if low < 0 or high >= count:
        raise UserError(f"{name} must contain symbols from 0 to {count - 1}, not from {low} to {high}.")


def format_table(table: Tensor, labels: Sequence[Sequence[object]] | None = None) -> str:
    """Format the last two axes of `table` as rows and columns, with one block per leading index.

    `labels` names the entries of each axis. The default is their indices.
    """
    if table.ndim == 0:
        return str(int(table))
    names = [[str(name) for name in axis] for axis in labels or map(range, table.shape)]
    if table.ndim == 1:
        table, names = table[None], [[""], *names]
    *block_labels, rows, columns = names
    width = max(len(text) for text in [*rows, *columns, str(int(table.min())), str(int(table.max()))])

    def format_row(heading: str, cells: Sequence[object]) -> str:
        return f"{heading:>{width}} |" + "".join(f" {cell:>{width}}" for cell in cells)

    blocks = []
    for title, block in zip(
        itertools.product(*block_labels), table.reshape(-1, *table.shape[-2:]), strict=True
    ):
        lines = [", ".join(title) + ":"] if title else []
        lines += [format_row("", columns), "-" * (width + 1) + "+" + "-" * (width + 1) * len(columns)]
        lines += [format_row(row, cells) for row, cells in zip(rows, block.tolist(), strict=True)]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)
