import torch

from insight_toolkit.api import Rollout, Task, Variable
from insight_toolkit.training.exploration import MAX_REWARDLESS_ROLLOUTS, CountBasedBonus

VARIABLES = tuple(Variable(f"{axis}_player", axis, "player", "", 1.0) for axis in "xy")


def apply_bonus(rewards):
    variables = torch.full((5, 1, 2), 0.5)
    variables[3] = 0.9
    all_false = torch.zeros(4, 1, dtype=torch.bool)
    rollout = Rollout(
        variables, all_false.long(), torch.tensor(rewards)[:, None], all_false, all_false, variables[:0, 0]
    )
    return (
        CountBasedBonus(Task(VARIABLES, (), torch.device("cpu")), 0.02, lambda: None)
        .apply(rollout)
        .rewards[:, 0]
    )


def test_without_rewards_the_step_to_a_rare_position_gets_the_bonus():
    assert (apply_bonus([0.0] * 4) > 0).tolist() == [False, False, True, False]


def test_real_rewards_are_unchanged():
    assert apply_bonus([0.0, 1.0, 0.0, 0.0]).tolist() == [0, 1, 0, 0]


def test_after_many_rewardless_rollouts_the_best_constant_action_gets_the_bonus():
    all_false = torch.zeros(4, 1, dtype=torch.bool)
    actions, variables = torch.tensor([[0], [2], [1], [2]]), torch.full((5, 1, 2), 0.5)
    rollout = Rollout(variables, actions, all_false.float(), all_false, all_false, variables[:0, 0])
    bonus = CountBasedBonus(Task(VARIABLES, (), torch.device("cpu")), 0.02, lambda: 2)
    *early, late = (bonus.apply(rollout).rewards[:, 0] for _ in range(MAX_REWARDLESS_ROLLOUTS + 1))
    assert not torch.stack(early).any()
    assert (late > 0).tolist() == [False, True, False, True]
