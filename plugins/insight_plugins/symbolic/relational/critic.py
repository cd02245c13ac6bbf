"""The learner's critic, which reads the factor library in each direction.

The factors are large where an object matters, and do not jump when two instances swap ranks. Its one-step
errors are therefore accurate enough for a short `student_gae_lambda`, which removes most of the noise.
"""

import torch
from torch import Tensor, nn

from insight_plugins.symbolic.relational.factors import FactorEvaluator
from insight_toolkit import api

HIDDEN_SIZE = 128


def make_critic(task: api.Task, factor_count: int) -> nn.Module:
    input_size = factor_count * len(api.DIRECTIONS) + len(_list_stable_columns(task))
    output_layer = nn.Linear(HIDDEN_SIZE, 1)
    nn.init.zeros_(output_layer.weight)
    hidden_layers = [nn.Linear(input_size, HIDDEN_SIZE), nn.LayerNorm(HIDDEN_SIZE), nn.ReLU(True)]
    return nn.Sequential(*hidden_layers, nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE), nn.ReLU(True), output_layer)


def compute_critic_inputs(task: api.Task, evaluator: FactorEvaluator, states: Tensor) -> Tensor:
    """Return (states, inputs): the factors, then the variables that do not depend on ranks, normalized."""
    columns = _list_stable_columns(task)
    centers, scales = (
        states.new_tensor([getattr(task.variables[index], name) for index in columns])
        for name in ("centre", "scale")
    )
    factors = evaluator.evaluate_library(states).flatten(0, 1).T
    return torch.cat([2 * factors, (states[:, columns] - centers) / scales], 1)


def _list_stable_columns(task: api.Task) -> list[int]:
    """Return the variables that no swap of ranks changes: counts, and those of classes with one instance."""
    ranked = {each.object_class for each in task.records.collections.values() if each.capacity > 1}
    return [
        index
        for index, variable in enumerate(task.variables)
        if not variable.direction and (variable.is_aggregate or ranked.isdisjoint(variable.sources))
    ]
