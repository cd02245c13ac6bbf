"""A symbolic learner: fits each logit linearly to the variables, and prunes the smallest weights."""

import torch
from pydantic import Field

from insight_toolkit import api


class Template(api.SymbolicLearner):
    class Options(api.Options):
        states: int = Field(20_000, ge=1)
        """The maximum number of teacher states that a round fits."""

    def __init__(self, options: Options, task: api.Task) -> None:
        super().__init__()
        self.options, self.task = options, task

    def plan(self, sizes: tuple[int, ...]) -> list[int]:
        return sorted(sizes)

    @torch.no_grad()
    def refine(self, coach: api.Coach, terms: int) -> str:
        variables = coach.visit(coach.teacher, min(coach.steps, self.options.states))
        logits = coach.teacher(variables).cpu().double()
        features = torch.cat([torch.ones(len(variables), 1), variables.cpu()], 1).double()
        # Only differences between logits matter, so the first action's can be zero and cost no terms.
        targets = logits - logits[:, :1]
        scales = features.square().mean(0).sqrt() + 1e-6
        gram = (features / scales).T @ (features / scales) + 1e-3 * len(features) * torch.eye(len(scales))
        correlations = targets.T @ (features / scales)
        mask = correlations != 0
        while True:
            # Variables such as dx_ball and x_ball are correlated, so refit after pruning each weight.
            system = gram * mask[:, None] * mask[:, :, None] + torch.diag_embed(~mask)
            weights = torch.linalg.solve(system, correlations * mask)
            if mask.sum() <= terms:
                break
            mask[divmod(int(weights.abs().masked_fill(~mask, torch.inf).argmin()), len(scales))] = False
        weights /= scales

        factors = ["", *(f"*{variable.name}" for variable in self.task.variables)]
        lines = []
        for action, row in zip(self.task.actions, weights.tolist(), strict=True):
            parts = [f"{weight:.3g}{factor}" for weight, factor in zip(row, factors, strict=True) if weight]
            lines.append(f"logit_{action.name} = {' + '.join(parts).replace('+ -', '- ') or 0}\n")
        return "".join(lines)
