"""Evaluates the factors of the library on batches of states."""

import torch
from torch import Tensor, nn

from insight_plugins.symbolic.relational.terms import Factor, Shape
from insight_toolkit import api

MAX_INSTANCE_COUNT = 6
"""Training looks at this many nearest instances of a class. The policy's text looks at all."""
MAX_EXPONENT = 30


class FactorEvaluator(nn.Module):
    shapes: Tensor
    scales: Tensor
    columns: Tensor
    """(factors, directions, MAX_INSTANCE_COUNT): the input that each reads, or each instance's first."""
    baseline_columns: Tensor
    """(factors, directions), or -1 without a baseline."""
    initial_log_ranges: Tensor
    """(factors, 2), padded with 0."""
    vectors: Tensor

    def __init__(self, task: api.Task, factors: list[Factor]) -> None:
        super().__init__()
        constants = {
            "shapes": torch.tensor([int(factor.shape) for factor in factors]),
            "scales": torch.tensor([float(factor.scale) for factor in factors]),
            "columns": torch.stack([_make_columns(task, factor) for factor in factors]),
            "baseline_columns": torch.tensor([_list_baseline_columns(task, factor) for factor in factors]),
            "initial_log_ranges": torch.tensor([(*factor.ranges, 1.0, 1.0)[:2] for factor in factors]).log(),
            "vectors": torch.tensor(list(api.DIRECTIONS.values())).float().T[:, :, None, None],
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def forward(self, states: Tensor, indices: Tensor, log_ranges: Tensor) -> Tensor:
        """Return (indices, directions, states). `log_ranges` is (indices, 2, 1), or (indices, 2, states)."""
        inputs, rates, shapes = states.T, (-log_ranges).exp(), self.shapes[indices, None, None]
        values = inputs[self.columns[indices, :, 0]].masked_fill(indices[:, None, None] == 0, 1)
        decays = _compute_decays(values, rates)
        if len(rows := (self.baseline_columns[indices, 0] >= 0).nonzero()[:, 0]):
            baselines = _compute_decays(inputs[self.baseline_columns[indices[rows]]], rates[rows])
            decays = decays.index_add(0, rows, baselines, alpha=-1)
        values = decays.where(shapes == Shape.DECAY, values / self.scales[indices, None, None])
        if len(rows := (shapes.flatten() == Shape.FIELD).nonzero()[:, 0]):
            values = values.index_copy(0, rows, self._compute_fields(inputs, indices[rows], rates[rows]))
        return values

    def evaluate_library(self, states: Tensor) -> Tensor:
        """Return every factor at its initial ranges, (factors, directions, states)."""
        indices = torch.arange(len(self.shapes), device=states.device)
        return self(states, indices, self.initial_log_ranges[..., None])

    def _compute_fields(self, inputs: Tensor, indices: Tensor, rates: Tensor) -> Tensor:
        first_columns = self.columns[indices, :1]
        columns = {name: inputs[first_columns + api.INSTANCE_COLUMNS.index(name)] for name in ("dx", "dy")}
        ahead, aside = (api.INSTANCE_ATTRIBUTES[name](columns, *self.vectors) for name in ("ahead", "aside"))
        ahead = ahead.masked_fill(ahead <= 0, 1e6)  # An absent instance has the offset 0.
        ahead_rates, aside_rates = rates[:, :, None, None].unbind(1)
        return (-torch.addcmul(ahead * ahead_rates, aside, aside_rates).amin(2).clamp(max=MAX_EXPONENT)).exp()


def _compute_decays(values: Tensor, rates: Tensor) -> Tensor:
    return (values * -rates[:, :1]).clamp(-MAX_EXPONENT, 0).exp()


def _list_baseline_columns(task: api.Task, factor: Factor) -> list[int]:
    if not factor.baseline:
        return [-1] * len(api.DIRECTIONS)
    names = [variable.name for variable in task.variables]
    return [names.index(name) for name in task.records.attributes[factor.baseline]]


def _make_columns(task: api.Task, factor: Factor) -> Tensor:
    shape = (len(api.DIRECTIONS), MAX_INSTANCE_COUNT)
    if factor.shape == Shape.FIELD:
        collection = task.records.collections[factor.source]
        ranks = torch.arange(MAX_INSTANCE_COUNT).clamp(max=collection.capacity - 1)
        return (collection.first_column + len(api.INSTANCE_COLUMNS) * ranks).expand(shape)
    columns = {variable.name: index for index, variable in enumerate(task.variables)} | {"": 0}
    names = task.records.attributes[factor.source] if factor.is_directional else [factor.source]
    return torch.tensor([columns[name] for name in names])[:, None].expand(shape)
