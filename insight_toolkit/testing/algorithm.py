"""The rules of the `algorithm` interface."""

import torch
from torch import nn

from insight_toolkit import api
from insight_toolkit.testing import checks
from insight_toolkit.testing.checks import Factory, require, require_shape, rule
from insight_toolkit.testing.fixtures import TASK, compute_expert_logits, sample_states

STEP_COUNT, NUM_ENVS = 8, 32
ACTION_COUNT = len(TASK.actions)


def _collect_rollout(trainer: api.Trainer, progress: float = 0, truncate: bool = False) -> api.Rollout:
    """Play episodes of one step, in which the expert's action has the reward 1."""
    variables = sample_states(STEP_COUNT + 1, NUM_ENVS)
    with torch.no_grad():
        step_actions = [trainer.act(row, progress) for row in variables[:-1]]
    require_shape("The actions", step_actions[0], (NUM_ENVS,))
    actions = torch.stack(step_actions)
    require(actions.dtype == torch.int64, f"Actions must be int64, not {actions.dtype}.")
    require(((actions >= 0) & (actions < ACTION_COUNT)).all(), "Actions must be indices into `task.actions`.")
    rewards = (actions == compute_expert_logits(variables[:-1]).argmax(-1)).float()
    truncated = (torch.rand(STEP_COUNT, NUM_ENVS) < 0.3) & truncate
    return api.Rollout(
        variables, actions, rewards, ~truncated, truncated, sample_states(int(truncated.sum()))
    )


def _run_updates(trainer: api.Trainer, update_count: int, extra_loss: api.ExtraLoss | None = None) -> None:
    for index in range(update_count):
        trainer.update(_collect_rollout(trainer, index / update_count), index / update_count, extra_loss)


def _train_algorithm(create: Factory, update_count: int) -> api.Algorithm:
    algorithm = create(TASK)
    _run_updates(algorithm.trainer(nn.Identity()), update_count)
    return algorithm


def _require_accuracy(actor: nn.Module, name: str) -> None:
    variables = sample_states(500)
    accuracy = (actor(variables).argmax(1) == compute_expert_logits(variables).argmax(1)).float().mean()
    require(accuracy > 0.7, f"After 30 updates {name} takes the rewarded action in {accuracy:.0%} of states.")


@rule
def returns_a_finite_logit_for_each_action(create: Factory) -> None:
    for batch_size in (1, 5):
        logits = create(TASK)(sample_states(batch_size))
        require_shape("The logits", logits, (batch_size, ACTION_COUNT))
        require(logits.isfinite().all(), "A logit is NaN or infinite.")


@rule
def returns_valid_action_indices(create: Factory) -> None:
    trainer = create(TASK).trainer(nn.Identity())
    for progress in (0, 1):
        _collect_rollout(trainer, progress)


@rule
def reports_a_finite_loss_with_and_without_truncation(create: Factory) -> None:
    trainer = create(TASK).trainer(nn.Identity())
    for truncate in (False, True):
        scalars = trainer.update(_collect_rollout(trainer, truncate=truncate), 0)
        require("loss" in scalars, "`update` returned no `loss`.")
        for name, scalar in scalars.items():
            checks.require_finite_scalar(f"`{name}`", scalar)


@rule
def learns_from_reward(create: Factory) -> None:
    _require_accuracy(_train_algorithm(create, 30), "the actor")


@rule
def optimizes_the_module_of_an_extra_loss(create: Factory) -> None:
    extra = nn.Linear(1, 1)
    initial_bias = extra.bias.item()
    _run_updates(create(TASK).trainer(extra), 2, lambda variables, logits: extra.bias.sum())
    require(extra.bias.item() < initial_bias, "`extra_loss` did not decrease in 2 updates.")


@rule
def trains_a_student_on_reward(create: Factory) -> None:
    student = nn.Linear(len(TASK.variables), ACTION_COUNT)
    for parameter in student.parameters():
        nn.init.zeros_(parameter)
    _run_updates(_train_algorithm(create, 5).student_trainer(student, 0.03), 30)
    _require_accuracy(student, "the student")


@rule
def is_deterministic_given_a_seed(create: Factory) -> None:
    checks.require_deterministic(lambda: _train_algorithm(create, 2)(sample_states(5)))


@rule
def is_restored_by_its_state_dict(create: Factory) -> None:
    original, variables = _train_algorithm(create, 2).eval(), sample_states(5)
    restored = checks.copy_state_dict(original, create(TASK)).eval()
    checks.require_equal(restored(variables), original(variables), "A restored copy returns other logits.")
