"""Natural-gradient steps for a relational network."""

import torch
import torch.nn.functional as F
from torch import Tensor

from insight_plugins.symbolic.relational.candidates import AddedTerm
from insight_plugins.symbolic.relational.network import RelationalNetwork

WEIGHT_DAMPING = 1e-4
RANGE_DAMPING = 0.1
"""Added to the Fisher matrix. They bound the steps of a weight and of the logarithm of a range."""
RARITY_DAMPING = 3e-3
"""A term that applies in fewer states than this fraction changes slowly. Otherwise noise would make the
policy deterministic in those states before any evidence has accumulated."""
UNIFORM_DAMPING = 0.2
"""The weight of the uniform policy's Fisher matrix. Without it, an action that is usually bad is soon never
tried, and its exceptions are never learned."""
MAX_STEP_DIVERGENCE = 0.15
MAX_BACKTRACK_COUNT = 8


def compute_logit_gradients(network: RelationalNetwork, states: Tensor, actions: Tensor) -> Tensor:
    """Return the gradient of each action's log-probability with respect to the logits, (states, actions)."""
    probabilities = network(states).softmax(1)
    return F.one_hot(actions, probabilities.shape[1]) - probabilities


def compute_orthonormal_basis(jacobian: Tensor) -> Tensor:
    """Return orthonormal rows that span those of `jacobian` (parameters, states)."""
    rows = F.normalize(jacobian.double(), dim=1)
    eigenvalues, eigenvectors = torch.linalg.eigh(rows @ rows.T)
    significant = eigenvalues > 1e-6
    return ((eigenvectors[:, significant] / eigenvalues[significant].sqrt()).T @ rows).float()


def take_natural_step(
    network: RelationalNetwork,
    states: Tensor,
    logit_gradients: Tensor,
    advantages: Tensor,
    step_size: float,
    weight_decay: float,
    added: AddedTerm | None = None,
) -> None:
    """Add `step_size` times the regression of `advantages` on the gradients of the log-probabilities."""
    jacobian, mask = network.compute_jacobian(states, logit_gradients).double(), network.value_mask
    terms, columns = mask.nonzero().T
    is_weight, values = columns == 0, network.values[network.active]
    fisher = jacobian @ jacobian.T / len(states)
    gradient = jacobian @ advantages.double() / len(states)
    # This is the gradient of the entropy. It spares a term that decides the action wherever it applies.
    gradient -= weight_decay * fisher @ (values[mask] * is_weight).double()
    if added:
        gradient[is_weight & (network.rows[terms] == added.row)] += added.gradient
    uniform = network.offsets.softmax(0).expand(len(states), -1)
    uniform_gradients = F.one_hot(uniform.multinomial(1)[:, 0], uniform.shape[1]) - uniform
    uniform_jacobian = network.compute_jacobian(states, uniform_gradients).double()
    fisher += UNIFORM_DAMPING * uniform_jacobian @ uniform_jacobian.T / len(states)
    damping = torch.where(is_weight, WEIGHT_DAMPING, RANGE_DAMPING)
    squares = uniform_jacobian.square()
    damping = damping + RARITY_DAMPING * squares.square().sum(1) / (squares.sum(1) + 1e-12)
    step = torch.zeros_like(values)
    step[mask] = step_size * torch.linalg.solve(fisher + damping.diag(), gradient).float()
    log_probabilities = network(states).log_softmax(1)
    for _ in range(MAX_BACKTRACK_COUNT):
        if (
            compute_divergence(log_probabilities, network(states, (values + step)[..., None]))
            < MAX_STEP_DIVERGENCE
        ):
            network.values[network.active] = values + step
            return
        step *= 0.7


def compute_divergence(log_probabilities: Tensor, logits: Tensor) -> Tensor:
    return (log_probabilities.exp() * (log_probabilities - logits.log_softmax(-1))).sum(-1).mean(-1)
