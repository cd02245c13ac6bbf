"""Fits an EQL network to target logits, and prunes it. `states` and `targets` have one row per state."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor

from insight_plugins.symbolic.eql.network import EqlNetwork
from insight_plugins.symbolic.fisher import Loss, OptimalBrainSurgeon, eliminate_coordinate, minimize_loss
from insight_toolkit import api

PRUNING_FRACTION = 0.12
"""The fraction of the terms that is removed between two fits."""
MAX_FISHER_SIZE = 1200
"""A larger Fisher matrix takes too long to invert, so weights beyond this count are pruned by magnitude."""
STEP_PENALTY = 1e-4
MIN_VARYING_FRACTION = 0.04
"""A variable is unusable if it differs from its median in no more than this fraction of the states."""


def make_imitation_loss(targets: Tensor) -> Loss:
    """Return the cross-entropy from the softmax of `targets` to that of the logits (INSIGHT, equation 6)."""
    # Softmax over a short last dimension is slow on a CPU, hence the transposes.
    coefficients = targets.T.softmax(0) / -len(targets)
    return lambda logits: (coefficients * logits.T.log_softmax(0)).sum()


def find_usable_variables(task: api.Task, states: Tensor) -> Tensor:
    """Return the mask of the variables that are neither nearly constant nor redundant in `states`."""
    scaled = states / states.new_tensor([variable.scale for variable in task.variables])
    usable = ((scaled - scaled.median(0).values).abs() > 0.05).float().mean(0) > MIN_VARYING_FRACTION
    indices = {variable.name: index for index, variable in enumerate(task.variables)}
    # An offset is collinear with its two operands. It replaces the first, unless the second is constant.
    for index, variable in enumerate(task.variables):
        if variable.difference_of:
            position, origin = (indices[name] for name in variable.difference_of)
            usable[position if usable[origin] else index] = False
    return usable


def fit_weights(network: EqlNetwork, states: Tensor, targets: Tensor, iterations: int = 12) -> None:
    if network.term_count:
        minimize_loss(network, states, make_imitation_loss(targets), iterations, STEP_PENALTY)


def fit_dense_network(network: EqlNetwork, states: Tensor, targets: Tensor, usable: Tensor) -> None:
    """Fit an unpruned network on the variables in the mask `usable`."""
    _remove_variables(network, states, ~usable)
    prune_by_magnitude(network, states, MAX_FISHER_SIZE)
    for _ in range(3):
        fit_weights(network, states, targets, iterations=40)


def prune_terms(network: EqlNetwork, states: Tensor, targets: Tensor, terms: int) -> float:
    """Prune iteratively to at most `terms` weights, and return the imitation loss."""
    while True:
        _remove_terms(network, states, max(terms, int(network.term_count * (1 - PRUNING_FRACTION))))
        fit_weights(network, states, targets)
        if network.term_count <= terms:
            return float(make_imitation_loss(targets)(network(states).detach()))


def prune_variables(network: EqlNetwork, states: Tensor, targets: Tensor, variable_count: int) -> None:
    """Prune whole variables, by the saliency of their weights as a group, down to `variable_count`."""
    while len(variables := network.get_used_variables()) > variable_count:
        surgeon, rows = OptimalBrainSurgeon(network, states), network.mask.nonzero()[:, 0]
        groups = {variable: (rows == variable).nonzero()[:, 0] for variable in variables}
        for _ in range(max(1, min(len(groups) - variable_count, round(len(groups) * PRUNING_FRACTION)))):
            variable = min(groups, key=lambda each: surgeon.compute_group_saliency(groups[each]))
            for index in groups.pop(variable).tolist():
                surgeon.remove_weight(index)
            network.mask[variable] = False
        surgeon.commit()
        network.remove_dead_units()
        fit_weights(network, states, targets, iterations=25)


def prune_and_regrow(
    network: EqlNetwork, states: Tensor, targets: Tensor, terms: int, usable: Tensor, iterations: int
) -> None:
    """Prune to `terms`. Then repeatedly add terms on `usable` variables and prune, keeping improvements."""
    best_loss = prune_terms(network, states, targets, terms)
    for iteration in range(iterations):
        best_state = copy.deepcopy(network.state_dict())
        if iteration % 2 and (units := network.get_rewritable_units()):
            network.rewrite_unit(units[-1 - iteration // 2 % len(units)])
        count = max(0, terms - network.term_count) + max(2, terms * (1 + iteration % 3) // 12)
        _add_terms(network, states, targets, count, usable)
        fit_weights(network, states, targets)
        if (loss := prune_terms(network, states, targets, terms)) < best_loss:
            best_loss = loss
        else:
            network.load_state_dict(best_state)


@torch.no_grad()
def prune_by_magnitude(network: EqlNetwork, states: Tensor, terms: int) -> None:
    """Remove the input weights with the smallest effect, down to `terms`. Their means go to the biases."""
    inputs, bias_row = network.compute_inputs(states)[:, :-1], network.input_count - 1
    weights, mask = network.weights[:bias_row], network.mask[:bias_row]
    saliencies = torch.where(mask, weights.abs() * inputs.std(0)[:, None], torch.inf).flatten()
    indices = saliencies.argsort()[: min(max(network.term_count - terms, 0), int(mask.sum()))]
    removed = torch.zeros_like(mask).flatten().index_fill_(0, indices, True).view_as(mask)
    network.weights[bias_row] += inputs.mean(0) @ (weights * removed)
    mask &= ~removed
    network.remove_dead_units()


@torch.no_grad()
def _remove_variables(network: EqlNetwork, states: Tensor, variable_mask: Tensor) -> None:
    """Replace the variables in `variable_mask` by their linear regression on the other inputs."""
    inputs, removed = network.compute_inputs(states).double(), F.pad(variable_mask, (0, 1))
    weights, mask = network.weights[: network.input_count], network.mask[: network.input_count]
    coefficients = torch.linalg.pinv(inputs[:, ~removed], rtol=1e-3) @ inputs[:, removed]
    weights[~removed] += coefficients.float() @ weights[removed] * mask[~removed]
    mask[removed] = False
    network.remove_dead_units()


def _remove_terms(network: EqlNetwork, states: Tensor, terms: int) -> None:
    """Remove the weights with the lowest saliency for each term that they free, down to `terms`."""
    if network.term_count <= terms:
        return
    surgeon, unit_count = OptimalBrainSurgeon(network, states), len(network.units)
    rows, columns = network.mask.nonzero().unbind(1)
    is_argument, is_output = columns < network.argument_count, rows >= network.input_count
    # The unit that each weight belongs to, or unit_count for a skip connection.
    units = F.pad(network.argument_units, (0, len(network.controls)), value=unit_count)[columns]
    units = torch.where(is_output, rows - network.input_count, units)
    while network.term_count > terms:
        kept = network.mask[rows, columns]
        # A unit dies with its last output weight, which also frees the terms of its arguments.
        output_counts = units[is_output & kept].bincount(minlength=unit_count + 1)
        argument_counts = units[is_argument & kept].bincount(minlength=unit_count + 1)
        freed_terms = 1 + is_output * (argument_counts / output_counts.clamp(min=1))[units]
        index = int(torch.where(kept, surgeon.compute_saliencies() / freed_terms, torch.inf).argmin())
        surgeon.remove_weight(index)
        network.mask[rows[index], columns[index]] = False
        network.mask &= network.get_trainable_mask()
    surgeon.commit()
    network.remove_dead_units()


def _add_terms(network: EqlNetwork, states: Tensor, targets: Tensor, count: int, usable: Tensor) -> None:
    """Unmask the `count` weights with the largest second-order estimate of the decrease in the loss."""
    usable_rows = F.pad(usable, (0, len(network.mask) - len(usable)), value=True)
    candidates = network.get_trainable_mask() & usable_rows[:, None] | network.mask
    weights = network.weights.detach().requires_grad_()
    loss = make_imitation_loss(targets)(network.compute_logits(states, weights))
    gradient = torch.autograd.grad(loss, weights)[0][candidates].double()
    matrix, kept = network.estimate_fisher(states, candidates), network.mask[candidates]
    # The Schur complement of the unpruned weights leaves what each other weight can still contribute.
    projection = torch.linalg.solve(matrix[kept][:, kept], matrix[kept])
    gradient, matrix = gradient - gradient[kept] @ projection, matrix - matrix[:, kept] @ projection
    for _ in range(min(count, int((~kept).sum()))):
        index = int(torch.where(kept, -1, gradient**2 / matrix.diagonal().clamp(min=1e-12)).argmax())
        eliminate_coordinate(matrix, gradient, index)
        kept[index] = True
    network.mask[candidates] = kept
