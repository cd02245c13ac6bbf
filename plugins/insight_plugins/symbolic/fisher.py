"""Fitting and pruning in the Fisher metric, which is invariant to the scales and correlations of inputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

Loss = Callable[[Tensor], Tensor]
"""Maps logits (states, actions) to a scalar."""


class SparsePolicy(nn.Module, ABC):
    """An actor whose trainable parameters form one flat weight vector, in which a mask marks the unpruned."""

    @abstractmethod
    def get_weight_mask(self) -> Tensor:
        """Return the mask of the unpruned weights, (weights,)."""

    @abstractmethod
    def compute_logits(self, variables: Tensor, weights: Tensor) -> Tensor:
        """Return the logits (states, actions) that the weight vector `weights` gives."""

    @abstractmethod
    def estimate_fisher(self, states: Tensor) -> Tensor:
        """Return the damped Fisher matrix of the unpruned weights over `states`, in float64."""

    def bind_states(self, states: Tensor) -> Callable[[Tensor], Tensor]:
        """Return `compute_logits` for fixed `states` and the current mask. A subclass may precompute."""
        return partial(self.compute_logits, states)

    def get_trainable_parameters(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def get_weights(self) -> Tensor:
        return nn.utils.parameters_to_vector(self.get_trainable_parameters().values()).detach()

    @torch.no_grad()
    def set_weights(self, weights: Tensor) -> None:
        parameters = self.get_trainable_parameters().values()
        for parameter, values in zip(parameters, weights.split([p.numel() for p in parameters]), strict=True):
            parameter.copy_(values.view_as(parameter))


class FisherReparameterization(nn.Module):
    """`policy` as a function of `step`, where a step of length d has a KL divergence of d^2 / 2 on `states`.

    The gradient with respect to `step` is the natural gradient. `policy` changes only in `commit`.
    """

    def __init__(self, policy: SparsePolicy, states: Tensor) -> None:
        super().__init__()
        # Holding methods keeps the policy's own parameters out of this module's.
        self._compute_logits, self._set_weights = policy.compute_logits, policy.set_weights
        factor = torch.linalg.cholesky(policy.estimate_fisher(states))
        identity = torch.eye(len(factor), dtype=factor.dtype, device=factor.device)
        self._basis = torch.linalg.solve_triangular(factor, identity, upper=False).float()
        self._origin, self._indices = policy.get_weights(), policy.get_weight_mask().nonzero()[:, 0]
        self.step = nn.Parameter(self._origin.new_zeros(len(factor)))

    def forward(self, variables: Tensor) -> Tensor:
        return self._compute_logits(variables, self.compute_weights())

    def commit(self) -> None:
        self._set_weights(self.compute_weights())

    def compute_weights(self) -> Tensor:
        return self._origin.index_add(0, self._indices, self.step @ self._basis)


def minimize_loss(policy: SparsePolicy, states: Tensor, loss: Loss, iterations: int, penalty: float) -> None:
    """Minimize `loss` on `states` by L-BFGS. `penalty` weights the squared step, to keep weights finite."""
    model, compute_logits = FisherReparameterization(policy, states), policy.bind_states(states)
    optimizer = torch.optim.LBFGS([model.step], max_iter=iterations, line_search_fn="strong_wolfe")

    def compute_objective() -> Tensor:
        objective = loss(compute_logits(model.compute_weights())) + penalty * model.step.square().sum()
        (model.step.grad,) = torch.autograd.grad(objective, model.step)
        return objective.detach()

    optimizer.step(compute_objective)
    model.commit()


class OptimalBrainSurgeon:
    """Zeroes weights of `policy` and compensates with the others (Hassibi and Stork, 1993).

    Indices count the weights that are unpruned at construction. The caller updates the policy's mask.
    """

    def __init__(self, policy: SparsePolicy, states: Tensor) -> None:
        self._policy, self._mask = policy, policy.get_weight_mask().clone()
        self._weights = policy.get_weights()[self._mask].double()
        self._inverse = torch.cholesky_inverse(torch.linalg.cholesky(policy.estimate_fisher(states)))

    def compute_saliencies(self) -> Tensor:
        """Return twice the KL divergence that removing each weight would cause."""
        return self._weights**2 / self._inverse.diagonal().clamp(min=1e-30)

    def compute_group_saliency(self, indices: Tensor) -> float:
        weights = self._weights[indices]
        return float(weights @ torch.linalg.solve(self._inverse[indices[:, None], indices], weights))

    def remove_weight(self, index: int) -> None:
        eliminate_coordinate(self._inverse, self._weights, index)

    def commit(self) -> None:
        self._policy.set_weights(self._policy.get_weights().masked_scatter(self._mask, self._weights.float()))


def eliminate_coordinate(matrix: Tensor, vector: Tensor, index: int) -> None:
    """Apply one step of Gaussian elimination in place, with the pivot `index` of the symmetric `matrix`."""
    row = matrix[index].clone()
    vector -= vector[index] / row[index] * row
    matrix.addr_(row, row / -row[index])
