"""Writes each logit as a sparse quadratic: terms are chosen by imitation, and their weights by reward."""

import torch
from pydantic import Field
from torch import Tensor, nn

from insight_toolkit import api


class Quadratic(api.SymbolicLearner):
    class Options(api.Options):
        states: int = Field(5000, ge=100)
        """The number of teacher states from which a round selects its terms."""
        learning_rate: float = Field(0.02, gt=0)
        """The learning rate for fine-tuning the selected terms on reward."""

    def __init__(self, options: Options, task: api.Task) -> None:
        super().__init__()
        self.options, self.task = options, task

    def plan(self, sizes: tuple[int, ...]) -> list[int]:
        return sorted(sizes)

    def refine(self, coach: api.Coach, terms: int) -> str:
        states = coach.visit(coach.teacher, min(self.options.states, coach.steps))
        formula = Formula(states, coach.teacher(states), terms)
        coach.reinforce(formula, max(coach.steps - len(states), 1), self.options.learning_rate)
        return formula.format_policy(self.task)


class Formula(nn.Module):
    """Maps variables to logits. A term is a pair of factors, where factor 0 is the number 1."""

    def __init__(self, states: Tensor, logits: Tensor, terms: int) -> None:
        super().__init__()
        factor_count = states.shape[1] + 1
        pairs = torch.triu_indices(factor_count, factor_count, device=states.device)
        features = compute_products(states, pairs)
        # With every feature normalized to unit RMS, one learning rate suits all the weights.
        scales = features.square().mean(0).sqrt().clamp(min=1e-4)
        # Only differences between logits matter, so the first action's is zero and costs no terms.
        weights = fit_sparse_weights(features / scales, logits - logits[:, :1], terms)
        used = weights.any(dim=1)
        self.pairs, self.scales, self.mask = pairs[:, used], scales[used], weights[used] != 0
        self.weights = nn.Parameter(weights[used])

    def forward(self, variables: Tensor) -> Tensor:
        return compute_products(variables, self.pairs) @ self.get_coefficients()

    def get_coefficients(self) -> Tensor:
        return self.weights * self.mask / self.scales[:, None]

    def format_policy(self, task: api.Task) -> str:
        names = ["", *(f"*{variable.name}" for variable in task.variables)]
        factors = [names[first] + names[second] for first, second in self.pairs.T.tolist()]
        lines = []
        for action, row in zip(task.actions, self.get_coefficients().T.tolist(), strict=True):
            parts = [f"{weight:.3g}{factor}" for weight, factor in zip(row, factors, strict=True) if weight]
            lines.append(f"logit_{action.name} = {' + '.join(parts).replace('+ -', '- ') or 0}\n")
        return "".join(lines)


def compute_products(variables: Tensor, pairs: Tensor) -> Tensor:
    factors = nn.functional.pad(variables, (1, 0), value=1.0)
    return factors[..., pairs[0]] * factors[..., pairs[1]]


def fit_sparse_weights(features: Tensor, targets: Tensor, terms: int) -> Tensor:
    """Orthogonal matching pursuit: return weights (features, targets), at most `terms` of them not zero."""
    weights = features.new_zeros(features.shape[1], targets.shape[1])
    for _ in range(terms):
        residuals = targets - features @ weights
        correlations = (features.T @ residuals).abs() * (weights == 0) / len(features)
        if correlations.max() < 0.01:
            break
        feature, target = divmod(int(correlations.argmax()), targets.shape[1])
        rows = weights[:, target] != 0
        rows[feature] = True
        active = features[:, rows]
        # The ridge penalty keeps collinear features from getting large weights, which round badly.
        gram = active.T @ active + 1e-3 * len(active) * torch.eye(active.shape[1], device=active.device)
        weights[rows, target] = torch.linalg.solve(gram, active.T @ targets[:, target])
    return weights
