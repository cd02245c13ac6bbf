"""The policy as a direct model, in which each perception quantizes one sparse sum of the variables."""

from collections.abc import Sequence

import torch
from scipy.optimize import isotonic_regression
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from insight_plugins.symbolic.fisher import SparsePolicy
from insight_toolkit import api
from insight_toolkit.dsl import Direct, Perception, Rules, joint

FROZEN_RULE_LOGIT = 5.0
"""The logit of a cell's action in a frozen table. The other actions keep some probability, to explore."""
MAX_SHARPENING_STEPS = 8
FISHER_STATE_COUNT = 2048
DAMPING = 1e-4


class SparseSum(nn.Module):
    """A weighted sum of the variables in `mask`."""

    centres: Tensor
    scales: Tensor
    mask: Tensor

    def __init__(self, task: api.Task) -> None:
        super().__init__()
        count = len(task.variables)
        self.weights = nn.Parameter(torch.randn(count) / count**0.5)
        self.register_buffer("centres", torch.zeros(count))
        self.register_buffer("scales", torch.tensor([variable.scale for variable in task.variables]))
        self.register_buffer("mask", torch.ones(count, dtype=torch.bool))

    @property
    def coefficients(self) -> Tensor:
        """The weights in the variables' own units."""
        return self.weights * self.mask / self.scales

    def forward(self, variables: Tensor) -> Tensor:
        coefficients = self.coefficients
        return (variables @ coefficients - self.centres @ coefficients)[:, None]


class Student(SparsePolicy):
    """One symbol for each of `level_counts`. `forward` marginalizes over the symbols, to give log-probs."""

    def __init__(self, task: api.Task, level_counts: Sequence[int]) -> None:
        super().__init__()
        self.sums = [SparseSum(task) for _ in level_counts]
        perceptions = [Perception(each, 1, n) for each, n in zip(self.sums, level_counts, strict=True)]
        for perception in perceptions:
            # With increasing slopes, each level is the most probable over one interval of the sum.
            slopes = torch.arange(perception.symbols) - (perception.symbols - 1) / 2
            perception.head.weight.requires_grad_(False).copy_(slopes[:, None])
            perception.head.bias.detach().zero_()
        self.model = Direct(perceptions, Rules(level_counts, len(task.actions)))
        self.to(task.device)

    @property
    def weight_count(self) -> int:
        return sum(int(each.mask.sum()) for each in self.sums)

    def forward(self, variables: Tensor) -> Tensor:
        cell_probs = joint([perception(variables) for perception in self.model.perceptions])
        return (cell_probs @ self.model.rules.probabilities().flatten(0, -2) + 1e-8).log()

    def get_weight_mask(self) -> Tensor:
        masks, parameters = {each.weights: each.mask for each in self.sums}, self.get_trainable_parameters()
        return torch.cat([masks.get(p, torch.ones_like(p).bool()).flatten() for p in parameters.values()])

    def compute_logits(self, variables: Tensor, weights: Tensor) -> Tensor:
        parameters = self.get_trainable_parameters().items()
        chunks = weights.split([parameter.numel() for _, parameter in parameters])
        replacements = {name: chunk.view_as(p) for (name, p), chunk in zip(parameters, chunks, strict=True)}
        return functional_call(self, replacements, variables)

    def estimate_fisher(self, states: Tensor) -> Tensor:
        """Estimate it from the gradient of one sampled action's log-probability in each state."""
        states = states[:FISHER_STATE_COUNT]
        actions = torch.distributions.OneHotCategorical(logits=self(states).detach()).sample()
        gradient = grad(lambda weights, state, action: self.compute_logits(state[None], weights)[0] @ action)
        gradients = vmap(gradient, in_dims=(None, 0, 0))(self.get_weights(), states, actions)
        gradients = gradients[:, self.get_weight_mask()].double()
        matrix = gradients.T @ gradients / len(states)
        return matrix + torch.diag(DAMPING * (matrix.diagonal() + 0.1))

    def predict_symbols(self, variables: Tensor) -> list[Tensor]:
        return [perception(variables).argmax(1) for perception in self.model.perceptions]

    def select_actions(self, variables: Tensor) -> Tensor:
        return self.model.reason(self.predict_symbols(variables))

    @torch.no_grad()
    def compute_thresholds(self, index: int) -> list[float]:
        """Return the values of `coefficients @ variables` at which symbol `index` changes its level."""
        crossings = -self.model.perceptions[index].head.bias.diff()
        # Crossings out of order mean that a level is never the most probable. They merge at their mean.
        ordered = isotonic_regression(crossings.cpu().numpy()).x
        return (ordered + float(self.sums[index].centres @ self.sums[index].coefficients)).tolist()

    def freeze_rules(self) -> None:
        """Fix each cell at its most probable action, so that training keeps the rules and their size."""
        rules = self.model.rules.requires_grad_(False)
        rules.replace(FROZEN_RULE_LOGIT * nn.functional.one_hot(rules.table, rules.outputs))

    @torch.no_grad()
    def sharpen_symbols(self, states: Tensor, max_non_greedy_fraction: float) -> None:
        """Lower the symbols' temperature until at most that fraction of sampled actions is non-greedy."""
        greedy_actions = self.select_actions(states)[:, None]
        for _ in range(MAX_SHARPENING_STEPS):
            if 1 - self(states).gather(1, greedy_actions).exp().mean() <= max_non_greedy_fraction:
                return
            for sparse_sum, perception in zip(self.sums, self.model.perceptions, strict=True):
                sparse_sum.weights.mul_(1.25)
                perception.head.bias.mul_(1.25)
