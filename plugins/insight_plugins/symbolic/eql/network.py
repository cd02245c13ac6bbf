"""The EQL network (INSIGHT, equation 4), as one sparse matrix in which each weight is one term."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from insight_plugins.symbolic.fisher import SparsePolicy
from insight_toolkit import api

FunctionName = Literal["gate", "abs", "identity", "product", "square", "cube"]
DAMPING = 1e-3
"""The fraction added to the Fisher matrix's diagonal. With less, fits produce large weights that cancel."""
MIN_LOG_PROB = -30.0
"""Smaller probabilities give subnormal gradient products, which a CPU multiplies many times slower."""


@dataclass(frozen=True)
class Activation:
    apply: Callable[..., Tensor]
    template: str
    arity: int = 1
    degree: int = 1
    """Multiplying an argument by c > 0 multiplies the result by c ** degree."""


UnitGroups = list[tuple[Activation, int]]
"""Each activation with its count of consecutive units."""

# The paper's constants and sums are the bias and the weighted sum that every line has.
ACTIVATIONS: dict[FunctionName, Activation] = {
    "gate": Activation(torch.relu, "max(0, {})"),
    "abs": Activation(torch.abs, "abs({})"),
    "identity": Activation(torch.positive, "{}"),
    "product": Activation(torch.mul, "({})*({})", arity=2),
    "square": Activation(torch.square, "({})**2", degree=2),
    "cube": Activation(lambda argument: argument**3, "({})**3", degree=3),
}


class EqlNetwork(SparsePolicy):
    """One hidden layer of `unit_counts` units, and with `direct` also skip connections from the variables.

    The rows of `weights` are the inputs (the variables over their scales, and 1), then the units. The columns
    are the units' arguments, then one output for each control. With `compound`, an action's logit is the sum
    of its controls' outputs, so that UPFIRE costs two terms. Otherwise each action is a control.
    """

    scales: Tensor
    mask: Tensor
    controls: Tensor
    """(controls, actions): maps outputs to logits."""
    argument_units: Tensor
    """The index of each argument's unit."""

    def __init__(
        self,
        task: api.Task,
        unit_counts: dict[FunctionName, int],
        direct: bool = True,
        compound: bool = True,
        logit_scale: float = 1,
    ) -> None:
        super().__init__()
        self._groups = [(ACTIVATIONS[name], count) for name, count in unit_counts.items() if count]
        self.units = [activation for activation, count in self._groups for _ in range(count)]
        self.input_count = inputs = len(task.variables) + 1
        self.argument_count = arguments = sum(unit.arity for unit in self.units)
        pressed = [action.parts if compound and action.parts else (action.name,) for action in task.actions]
        self.compound_term_count = sum(len(parts) for parts in pressed if len(parts) > 1)
        """The size of lines such as `logit_UPFIRE = logit_UP + logit_FIRE`."""
        self.control_names = list(dict.fromkeys(part for parts in pressed for part in parts))
        controls = torch.tensor([[float(name in parts) for parts in pressed] for name in self.control_names])
        arities = torch.tensor([unit.arity for unit in self.units], dtype=torch.long)
        self.register_buffer("controls", logit_scale * controls, persistent=False)
        self.register_buffer("argument_units", torch.repeat_interleave(arities), persistent=False)
        self.register_buffer("scales", torch.tensor([variable.scale for variable in task.variables]))

        mask = torch.ones(inputs + len(self.units), arguments + len(controls), dtype=torch.bool)
        mask[inputs:, :arguments] = False
        mask[: inputs - 1, arguments:] = direct
        self.register_buffer("mask", mask)
        weights = torch.randn(mask.shape) * mask / inputs**0.5
        weights[:, arguments:] *= 0.1 / logit_scale
        # Each argument starts at 0 at the variables' centers, so that no ReLU starts dead.
        centers = torch.tensor([variable.centre / variable.scale for variable in task.variables])
        weights[inputs - 1] = -centers @ weights[: inputs - 1]
        self.weights = nn.Parameter(weights)

    @property
    def term_count(self) -> int:
        return int(self.mask.sum())

    def forward(self, variables: Tensor) -> Tensor:
        return self.compute_logits(variables, self.weights * self.mask)

    def get_weight_mask(self) -> Tensor:
        return self.mask.flatten()

    def compute_logits(self, variables: Tensor, weights: Tensor) -> Tensor:
        inputs, weights = self.compute_inputs(variables).T, weights.view_as(self.mask)
        return self._activate(weights[: len(inputs)].T @ inputs, weights[len(inputs) :], self._groups)[1]

    def compute_inputs(self, variables: Tensor) -> Tensor:
        return F.pad(variables / self.scales, (0, 1), value=1.0)

    def bind_states(self, states: Tensor) -> Callable[[Tensor], Tensor]:
        inputs, indices, groups = self._select_subnetwork(states, self.mask)

        def compute_logits(weights: Tensor) -> Tensor:
            input_weights, unit_weights = weights.take(indices).tensor_split([len(inputs)])
            return self._activate(input_weights.T @ inputs, unit_weights, groups)[1]

        return compute_logits

    def _select_subnetwork(self, states: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, UnitGroups]:
        """Skip the inputs and units that have no weight in `mask`, which after pruning are most of them.

        Returns the inputs (inputs, states), the flat indices of the submatrix of `weights`, and the groups.
        """
        rows, columns = mask.any(1), mask.any(0)
        units = rows[self.input_count :]
        units[self.argument_units[columns[: self.argument_count]]] = True
        columns = F.pad(units[self.argument_units], (0, len(self.controls)), value=True)
        indices = torch.arange(mask.numel(), device=mask.device).view_as(mask)[rows][:, columns]
        inputs = self.compute_inputs(states).T[rows[: self.input_count]].contiguous()
        return inputs, indices, list(Counter(compress(self.units, units.tolist())).items())

    def _activate(self, sums: Tensor, unit_weights: Tensor, groups: UnitGroups) -> tuple[Tensor, Tensor]:
        """Map `sums` over the inputs (columns, states) to units (units, states) and logits (states, actions).

        States are the last dimension in memory, because CPU kernels vectorize along it.
        """
        widths = [activation.arity * count for activation, count in groups]
        *arguments, outputs = sums.split([*widths, len(self.controls)])
        values = [
            activation.apply(*(rows.unflatten(0, (count, 2)).unbind(1) if activation.arity == 2 else [rows]))
            for (activation, count), rows in zip(groups, arguments, strict=True)
        ]
        units = values[0] if len(values) == 1 else torch.cat([outputs[:0], *values])
        return units, (self.controls.T @ outputs.addmm(unit_weights[:, sum(widths) :].T, units)).T

    def estimate_fisher(self, states: Tensor, mask: Tensor | None = None) -> Tensor:
        """`mask` selects a superset of the unpruned weights."""
        mask, weights = self.mask if mask is None else mask, self.weights.detach()
        inputs, indices, groups = self._select_subnetwork(states, mask)
        input_weights, unit_weights = weights.take(indices).tensor_split([len(inputs)])
        with torch.enable_grad():
            sums = (input_weights.T @ inputs).requires_grad_()
            units, logits = self._activate(sums, unit_weights, groups)
        # This noise has the score function's covariance, diag(p) - p p^T, and less variance than a sample.
        log_probs = logits.detach().T.log_softmax(0).clamp_(min=MIN_LOG_PROB)
        noise = (log_probs / 2).exp().copysign(torch.rand_like(log_probs) - 0.5)
        (sum_gradients,) = torch.autograd.grad(logits, sums, (noise - log_probs.exp() * noise.sum(0)).T)
        rows, columns = mask.take(indices).nonzero().unbind(1)
        gradients = torch.cat([inputs, units.detach()]).index_select(0, rows)
        gradients *= sum_gradients.index_select(0, columns)
        matrix = (gradients @ gradients.T).double() / len(states)
        diagonal = matrix.diagonal()
        diagonal += DAMPING * (diagonal + 0.01 * diagonal.mean()) + 1e-9

        # Scaling a unit's argument up and its outputs down changes no logit. That direction gets curvature
        # here, or removing a weight along it would seem free.
        columns = mask.nonzero()[:, 1]
        radial = torch.where(columns < self.argument_count, weights[mask], 0).double()
        same_column = columns[:, None] == columns
        curvature = (same_column * (same_column * matrix * radial).sum(1) * radial).sum(1)
        curvature = curvature / (same_column * radial**2).sum(1).clamp(min=1e-12) ** 2
        return matrix + same_column * radial[:, None] * radial * curvature.clamp(min=0)

    def get_used_variables(self) -> list[int]:
        return self.mask[: self.input_count - 1].any(1).nonzero()[:, 0].tolist()

    def get_active_unit_mask(self) -> Tensor:
        """Return the mask of the units that an output reads and whose arguments each read a variable."""
        is_constant = ~self.mask[: self.input_count - 1, : self.argument_count].any(0)
        return self.mask[self.input_count :].any(1).index_fill_(0, self.argument_units[is_constant], False)

    def get_trainable_mask(self) -> Tensor:
        """Return the mask of the weights that can affect the logits: all but those of dead units."""
        is_active, mask = self.get_active_unit_mask(), torch.ones_like(self.mask)
        mask[self.input_count :, : self.argument_count] = False
        mask[: self.input_count, : self.argument_count] = is_active[self.argument_units]
        mask[self.input_count :, self.argument_count :] = is_active[:, None]
        return mask

    def get_rewritable_units(self) -> list[int]:
        units = self.get_active_unit_mask().nonzero()[:, 0].tolist()
        return [unit for unit in units if self.units[unit] in (ACTIVATIONS["gate"], ACTIVATIONS["identity"])]

    @torch.no_grad()
    def rewrite_unit(self, unit: int) -> None:
        """Rewrite max(0, z) as z + max(0, -z), or inline an identity unit. The logits do not change."""
        argument = self.weights[: self.input_count, int((self.argument_units == unit).nonzero())]
        linear_weights = argument[:, None] * self.weights[self.input_count + unit]
        self.weights[: self.input_count] += linear_weights
        self.mask[: self.input_count] |= linear_weights != 0
        argument.neg_()
        if self.units[unit] is ACTIVATIONS["identity"]:
            self.mask[self.input_count + unit] = False
            self.remove_dead_units()

    @torch.no_grad()
    def remove_dead_units(self) -> None:
        self.mask &= self.get_trainable_mask()
        self.weights.mul_(self.mask)
