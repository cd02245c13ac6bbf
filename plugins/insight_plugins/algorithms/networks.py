"""The networks that the algorithms use as actor and critic."""

import torch
from torch import Tensor, nn

from insight_toolkit import api

FINE_INPUT_SCALE = 4.0


class Mlp(nn.Module):
    """Two hidden layers over the variables, or one over the task's backbone features, as in INSIGHT.

    Each variable also enters scaled up and clipped, to resolve offsets of one or two pixels near its center.
    """

    centres: Tensor
    scales: Tensor

    def __init__(self, task: api.Task, hidden_size: int, output_size: int, output_gain: float) -> None:
        super().__init__()
        self.register_buffer("centres", torch.tensor([variable.centre for variable in task.variables]))
        self.register_buffer("scales", torch.tensor([variable.scale for variable in task.variables]))
        self._feature_count = task.features
        layers: list[nn.Module] = [_make_linear(task.features or 2 * len(task.variables), hidden_size)]
        if not task.features:
            layers += [nn.LayerNorm(hidden_size), nn.ReLU(True), _make_linear(hidden_size, hidden_size)]
        output_layer = _make_linear(hidden_size, output_size, output_gain)
        self.layers = nn.Sequential(*layers, nn.ReLU(True), output_layer)

    def forward(self, variables: Tensor) -> Tensor:
        if self._feature_count:
            return self.layers(variables[..., -self._feature_count :])
        scaled = (variables[..., : len(self.centres)] - self.centres) / self.scales
        return self.layers(torch.cat([scaled, (FINE_INPUT_SCALE * scaled).clamp(-1, 1)], dim=-1))


class CompoundActionHead(nn.Module):
    """Makes the logit of an action such as UPFIRE the sum of its parts' logits, as it is in a formula."""

    part_matrix: Tensor

    def __init__(self, task: api.Task) -> None:
        super().__init__()
        part_rows = {each.parts[0]: row for row, each in enumerate(task.actions) if len(each.parts) == 1}
        matrix = torch.eye(len(task.actions))
        for column, action in enumerate(task.actions):
            if action.parts and set(action.parts) <= part_rows.keys():
                matrix[:, column] = 0
                matrix[[part_rows[part] for part in action.parts], column] = 1
        self.register_buffer("part_matrix", matrix, persistent=False)

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs @ self.part_matrix


def _make_linear(input_size: int, output_size: int, gain: float = 2**0.5) -> nn.Linear:
    layer = nn.Linear(input_size, output_size)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer
