"""Removes terms and factors from a relational network, and measures the change as KL divergence."""

import copy

import torch
from torch import Tensor

from insight_plugins.symbolic.relational.network import RelationalNetwork
from insight_plugins.symbolic.relational.optimization import WEIGHT_DAMPING, compute_divergence

WHOLE_TERM = -1


def prune_network(
    network: RelationalNetwork, states: Tensor, max_size: int, min_divergence: float = 0
) -> None:
    """Make the removals that change the policy least for the size that they save, to meet both limits."""
    while network.size > (0 if min_divergence else max_size):
        terms, positions, savings = _list_removals(network)
        divergences, weights = _compute_removal_costs(network, states, terms, positions)
        cost, index = (divergences / savings).min(0)
        if network.size <= max_size and cost >= min_divergence:
            return
        _apply_removal(network, terms[index], positions[index], weights[index])


def drop_irrelevant_classes(network: RelationalNetwork, states: Tensor, max_divergence: float) -> None:
    """Remove and disallow each object class without which the refitted policy is nearly the same."""
    for name in dict.fromkeys(factor.object_class for factor in network.factors if factor.object_class):
        class_mask = network.allowed.new_tensor([factor.object_class == name for factor in network.factors])
        reduced = copy.deepcopy(network)
        while len(matches := class_mask[reduced.factor_indices[reduced.active]].nonzero()):
            term, position = matches[:1].T
            _, weights = _compute_removal_costs(reduced, states, term, position)
            _apply_removal(reduced, term[0], position[0], weights[0])
        if compute_divergence(network(states).log_softmax(1), reduced(states)) < max_divergence:
            reduced.allowed &= ~class_mask
            network.load_state_dict(reduced.state_dict())


def _apply_removal(network: RelationalNetwork, term: Tensor, position: Tensor, weights: Tensor) -> None:
    rows = network.rows
    network.values[rows, 0] = weights
    if position == WHOLE_TERM:
        network.active[rows[term]] = False
    else:
        network.factor_indices[rows[term], position] = 0


def _list_removals(network: RelationalNetwork) -> tuple[Tensor, Tensor, Tensor]:
    """Return each removal's term, its factor's position or `WHOLE_TERM`, and the size that it saves."""
    savings = torch.cat(
        [network.term_sizes[:, None], network.factor_sizes[network.factor_indices[network.active]]], 1
    )
    terms, columns = savings.nonzero().T
    return terms, columns + WHOLE_TERM, savings[terms, columns]


def _compute_removal_costs(
    network: RelationalNetwork, states: Tensor, terms: Tensor, positions: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the divergence that each removal causes, and the weights (removals, terms) after it.

    The weights compensate by least squares under the Fisher metric, as in Optimal Brain Surgeon. The
    divergence is exact, because its quadratic estimate is 0 for a term that makes the policy deterministic.
    """
    weights, factors = network.values[network.active, 0], network.compute_factors(states)
    outputs = network.outputs[network.target_indices[network.active]]
    remainders = factors[terms, 1 - positions.clamp(min=0)] * (positions != WHOLE_TERM)[:, None, None]
    # The effects on the logits: of each term, then of what each removal leaves of its term.
    effects = torch.cat([factors.prod(1).mT @ outputs, remainders.mT @ outputs[terms]])
    log_probabilities = network(states).log_softmax(1)
    probabilities = log_probabilities.exp()
    centered = ((effects - (effects * probabilities).sum(2, keepdim=True)) * probabilities.sqrt()).flatten(1)
    fisher = (centered @ centered.T / len(states)).double()

    term_count, removals = len(weights), torch.arange(len(terms), device=terms.device)
    columns = torch.arange(term_count, device=terms.device).repeat(len(terms), 1)
    columns[removals, terms] = term_count + removals
    damping = WEIGHT_DAMPING * torch.eye(term_count, device=terms.device)
    kept_weights = weights * (columns < term_count)
    targets = fisher[columns, :term_count] @ weights.double() + WEIGHT_DAMPING * kept_weights
    new_weights = torch.linalg.solve(fisher[columns[:, :, None], columns[:, None]] + damping, targets).float()
    coefficients = effects.new_zeros(len(terms), len(effects)).scatter_(1, columns, new_weights)
    logits = torch.tensordot(coefficients, effects, 1) + network.offsets
    return compute_divergence(log_probabilities, logits), new_weights
