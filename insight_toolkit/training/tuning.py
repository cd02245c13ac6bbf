"""Refits the numbers of policy text on reward, by a natural actor-critic (Peters and Schaal, 2008)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from insight_toolkit.api import AdvantageActor, Algorithm, PolicyBuilder, Task
from insight_toolkit.api.trainable import TrainablePolicy
from insight_toolkit.common.errors import UserError
from insight_toolkit.progress import get_progress
from insight_toolkit.rollouts.collector import RolloutCollector

STEP_SIZES = (2.0, 0.1)
"""The first and last factor on the natural gradient of normalized advantages."""
EXPLORATION_RATES = (0.4, 0.15)
"""The first and last rate of sampled actions that are not greedy, relative to the uniform policy's rate."""
DAMPING = 1e-3
"""Added to the Fisher matrix of the relative offsets. It bounds the steps of numbers that rarely matter."""
UNIFORM_DAMPING = 0.05
"""The weight of the uniform policy's Fisher matrix. It bounds changes to actions that are rarely sampled."""
MAX_STEP_DIVERGENCE = 0.1
MAX_BACKTRACK_COUNT = 10


class NaturalGradientActor(nn.Module, AdvantageActor):
    """Samples from the softmax of `formula`, at the temperature that gives the scheduled exploration rate.

    The greedy policy does not depend on the scale of its logits, so text can have any scale.
    """

    _played_mask: Tensor

    def __init__(self, formula: TrainablePolicy) -> None:
        super().__init__()
        self.formula, self._inverse_temperature = formula, 1.0
        played = [action in formula.policy.played_actions for action in formula.policy.actions]
        self.register_buffer("_played_mask", formula.offsets.new_tensor(played).bool(), persistent=False)

    def forward(self, variables: Tensor) -> Tensor:
        return self._scale_logits(self.formula(variables), self._inverse_temperature)

    @torch.no_grad()
    def calibrate_temperature(self, variables: Tensor, progress: float) -> None:
        self._inverse_temperature = self._find_inverse_temperature(self.formula(variables), progress)

    @torch.no_grad()
    def improve(self, variables: Tensor, actions: Tensor, advantages: Tensor, progress: float) -> None:
        step = _interpolate(STEP_SIZES, progress) * self._compute_direction(variables, actions, advantages)
        log_probs = self(variables).log_softmax(1)
        for _ in range(MAX_BACKTRACK_COUNT):
            logits = self.formula(variables, self.formula.offsets + step)
            inverse_temperature = self._find_inverse_temperature(logits, progress)
            new_log_probs = self._scale_logits(logits, inverse_temperature).log_softmax(1)
            if (
                F.kl_div(new_log_probs, log_probs, reduction="batchmean", log_target=True)
                < MAX_STEP_DIVERGENCE
            ):
                self.formula.offsets.add_(step)
                self._inverse_temperature = inverse_temperature
                return
            step /= 2
        self.calibrate_temperature(variables, progress)

    def _compute_direction(self, variables: Tensor, actions: Tensor, advantages: Tensor) -> Tensor:
        """Return the regression of `advantages` on the gradients of the log-probabilities, (numbers,)."""
        with torch.enable_grad():
            offsets = self.formula.offsets.detach().expand(len(variables), -1).requires_grad_()
            logits = self._scale_logits(self.formula(variables, offsets), self._inverse_temperature)

        def compute_jacobian(sampled_actions: Tensor, probabilities: Tensor) -> Tensor:
            logit_gradients = F.one_hot(sampled_actions, logits.shape[1]) - probabilities
            (jacobian,) = torch.autograd.grad(logits, offsets, logit_gradients, retain_graph=True)
            # The temperature's column absorbs the gain from exploring less, which would inflate every number.
            temperature_column = (logit_gradients * logits).sum(1, keepdim=True)
            return torch.cat([jacobian, temperature_column], 1).nan_to_num(0, 0, 0).double()

        jacobian = compute_jacobian(actions, logits.softmax(1))
        uniform = (self._played_mask / self._played_mask.sum()).expand_as(logits)
        uniform_jacobian = compute_jacobian(uniform.multinomial(1)[:, 0], uniform)
        uniform_jacobian[:, -1] = 0
        fisher = (jacobian.T @ jacobian + UNIFORM_DAMPING * uniform_jacobian.T @ uniform_jacobian) / len(
            logits
        )
        sizes = self.formula.offsets.abs().clamp(min=1)
        damping = F.pad(DAMPING / sizes**2, (0, 1), value=1e-9) + 1e-9 * fisher.diagonal()
        gradient = jacobian.T @ advantages.double() / len(logits)
        return torch.linalg.solve(fisher + damping.diag(), gradient)[:-1].float()

    def _scale_logits(self, logits: Tensor, inverse_temperature: float) -> Tensor:
        """Return the scaled logits, less their maximum. The lower bound keeps log-probabilities finite."""
        largest = logits.detach().where(self._played_mask, -torch.inf).amax(-1, keepdim=True)
        return ((logits - largest) * inverse_temperature).where(self._played_mask, -1e4).clamp(min=-1e4)

    def _find_inverse_temperature(self, logits: Tensor, progress: float) -> float:
        """Solve for the exploration rate at `progress` by bisection. Tied actions count as greedy."""
        gaps = logits.T[self._played_mask].double()
        gaps = gaps - gaps.amax(0)
        nongreedy_mask = gaps < 0
        if not nongreedy_mask.any():
            return self._inverse_temperature
        target = _interpolate(EXPLORATION_RATES, progress) * nongreedy_mask.sum() / len(gaps)
        low, high = -20.0, 20.0
        for _ in range(16):
            middle = (low + high) / 2
            is_too_random = ((gaps * math.exp(middle)).softmax(0) * nongreedy_mask).sum() > target
            low, high = (middle, high) if is_too_random else (low, middle)
        return math.exp(middle)


def _interpolate(bounds: tuple[float, float], progress: float) -> float:
    return bounds[0] + (bounds[1] - bounds[0]) * progress


def tune_policy(
    formula: TrainablePolicy,
    task: Task,
    algorithm: Algorithm,
    collector: RolloutCollector,
    step_count: int,
    learning_rate: float,
) -> str:
    """Train `formula` for about `step_count` steps with the critic of `algorithm`, and return its text.

    `learning_rate` applies only if `algorithm` does not support an `AdvantageActor`.
    """
    actor = NaturalGradientActor(formula)
    trainer = algorithm.student_trainer(actor, learning_rate)
    rollout_count = max(1, step_count // collector.steps_per_rollout - 1)
    states = collector.collect_rollout(lambda batch: trainer.act(batch, 0)).variables.flatten(0, 1)
    actor.calibrate_temperature(states, 0)
    for index in range(rollout_count):
        progress = index / rollout_count
        rollout = collector.collect_rollout(lambda batch: trainer.act(batch, progress))  # noqa: B023
        trainer.update(rollout, progress)
        steps = (count * collector.steps_per_rollout for count in (index + 2, rollout_count + 1))
        get_progress().update(next(steps), next(steps), "steps", collector.score)
        states = rollout.variables.flatten(0, 1)
    if not formula.compute_numbers().isfinite().all():
        raise UserError("Tuning diverged: a number is no longer finite. The policy was not changed.")

    def add_lines(builder: PolicyBuilder) -> None:
        builder.text = formula.to_text(builder.digits)

    return PolicyBuilder.build_rounded(add_lines, task.parse, states[:, : task.input_count].cpu().numpy())
