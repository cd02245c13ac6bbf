"""A relational policy as a module whose terms can be added, changed and removed."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from insight_plugins.symbolic.relational.factors import FactorEvaluator
from insight_plugins.symbolic.relational.terms import (
    DIRECTION_GROUPS,
    FIELD_BODY_SIZE,
    INLINE_FIELD_SIZE,
    Shape,
    Term,
    build_library,
    list_targets,
)
from insight_toolkit import api

MAX_TERM_COUNT = 64
EXCLUDED_LOGIT = -1e4


class RelationalNetwork(nn.Module):
    """A sum of terms. Each has a row: a weight times two factors, added to the score of a target."""

    active: Tensor
    """(rows,): whether each holds a term."""
    factor_indices: Tensor
    """(rows, 2), into `factors`. One is 0, the constant, unless the term is a product."""
    target_indices: Tensor
    """(rows,), into `targets`."""
    values: Tensor
    """(rows, 5): the weight, then the logarithms of two ranges for each factor."""
    allowed: Tensor
    """(factors,): whether a new term may read each."""
    diagonals: Tensor
    """Whether actions that press two directions are played, with the sum of their scores."""
    outputs: Tensor
    """(targets, directions, actions): how a term's value in each direction adds to each logit."""
    is_diagonal: Tensor
    factor_sizes: Tensor

    def __init__(self, task: api.Task) -> None:
        super().__init__()
        self.factors, self.targets = build_library(task), list_targets(task)
        self.evaluator = FactorEvaluator(task, self.factors)
        self.register_buffer("active", torch.zeros(MAX_TERM_COUNT, dtype=torch.bool))
        self.register_buffer("factor_indices", torch.zeros(MAX_TERM_COUNT, 2, dtype=torch.long))
        self.register_buffer("target_indices", torch.zeros(MAX_TERM_COUNT, dtype=torch.long))
        self.register_buffer("values", torch.zeros(MAX_TERM_COUNT, 5))
        self.register_buffer("allowed", torch.ones(len(self.factors), dtype=torch.bool))
        self.register_buffer("diagonals", torch.tensor(False))
        move_counts = [sum(part.lower() in api.DIRECTIONS for part in each.parts) for each in task.actions]
        constants = {
            "outputs": torch.tensor([_make_outputs(task, target) for target in self.targets]),
            "is_diagonal": torch.tensor(move_counts) > 1,
            "factor_sizes": torch.tensor([factor.size for factor in self.factors]),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    @property
    def rows(self) -> Tensor:
        return self.active.nonzero()[:, 0]

    @property
    def term_sizes(self) -> Tensor:
        """(terms,): what each counts in the size of the policy's text."""
        return 1 + self.factor_sizes[self.factor_indices[self.active]].sum(1)

    @property
    def size(self) -> int:
        return int(self.term_sizes.sum()) + min(INLINE_FIELD_SIZE * self.field_count, FIELD_BODY_SIZE)

    @property
    def field_count(self) -> int:
        return int((self.evaluator.shapes[self.factor_indices[self.active]] == Shape.FIELD).sum())

    @property
    def offsets(self) -> Tensor:
        return EXCLUDED_LOGIT * (self.is_diagonal & ~self.diagonals)

    @property
    def value_mask(self) -> Tensor:
        """(terms, 5): the entries of `values` that are in use."""
        range_counts = self.evaluator.shapes[self.factor_indices[self.active]]
        is_range = (torch.arange(2, device=range_counts.device) < range_counts[..., None]).flatten(1)
        return torch.cat([is_range.new_ones(len(is_range), 1), is_range], 1)

    def list_terms(self, states: Tensor) -> list[Term]:
        """Return the terms, with their statistics in `states`."""
        values = self.compute_factors(states)
        contrasts = (values[:, :, ::2] - values[:, :, 1::2]).abs().mean((2, 3)) / (
            values.abs().mean((2, 3)) + 1e-9
        )
        deviations = values.prod(1).flatten(1).std(1)
        terms = []
        for row, contrast, deviation in zip(self.rows.tolist(), contrasts, deviations.tolist(), strict=True):
            weight, ranges = float(self.values[row, 0]), self.values[row, 1:].view(2, 2).exp().tolist()
            factors = tuple(
                replace(self.factors[index], ranges=tuple(ranges[position][: self.factors[index].shape]))
                for position in contrast.argsort(descending=True, stable=True).tolist()
                if (index := int(self.factor_indices[row, position]))
            )
            scale = math.prod(factor.scale for factor in factors)
            terms.append(
                Term(self.targets[self.target_indices[row]], weight / scale, factors, abs(weight) * deviation)
            )
        return terms

    def add_term(self, target_index: int, factor_index: int, parent: tuple[int, int] | None = None) -> int:
        """Return the row of a new term of weight 0. `parent` is the row and position of a second factor."""
        row, log_ranges = int(self.active.byte().argmin()), self.values[:, 1:].view(-1, 2, 2)
        self.active[row], self.target_indices[row], self.values[row] = True, target_index, 0
        self.factor_indices[row, 0] = factor_index
        log_ranges[row, 0] = self.evaluator.initial_log_ranges[factor_index]
        self.factor_indices[row, 1] = self.factor_indices[parent] if parent else 0
        log_ranges[row, 1] = log_ranges[parent] if parent else 0
        return row

    def compute_factors(self, states: Tensor, values: Tensor | None = None) -> Tensor:
        """Return (terms, 2, directions, states). `values` is as in `forward`."""
        values = self.values[self.active, :, None] if values is None else values
        log_ranges = values[:, 1:].unflatten(1, (2, 2)).flatten(0, 1)
        factors = self.evaluator(states, self.factor_indices[self.active].flatten(), log_ranges)
        return factors.view(len(values), 2, *factors.shape[1:])

    def forward(self, states: Tensor, values: Tensor | None = None) -> Tensor:
        """Return the logits. `values` replaces the terms' own, as (terms, 5, 1) or (terms, 5, states)."""
        values = self.values[self.active, :, None] if values is None else values
        firsts, seconds = self.compute_factors(states, values).unbind(1)
        weighted = values[:, :1] * firsts * seconds
        outputs = self.outputs[self.target_indices[self.active]]
        return weighted.flatten(0, 1).T @ outputs.flatten(0, 1) + self.offsets

    def compute_jacobian(self, states: Tensor, logit_gradients: Tensor) -> Tensor:
        """Return each state's gradient, (values in use, states), from `logit_gradients`."""
        with torch.enable_grad():
            values = self.values[self.active, :, None].repeat(1, 1, len(states)).requires_grad_()
            (gradients,) = torch.autograd.grad(self(states, values), values, logit_gradients)
        return gradients[self.value_mask]


def _make_outputs(task: api.Task, target: str) -> list[list[float]]:
    """A control such as FIRE gets the mean over the directions."""
    if target not in DIRECTION_GROUPS:
        return [[(target in action.parts) / len(api.DIRECTIONS) for action in task.actions]] * len(
            api.DIRECTIONS
        )
    return [
        [float(name in DIRECTION_GROUPS[target] and name.upper() in action.parts) for action in task.actions]
        for name in api.DIRECTIONS
    ]
