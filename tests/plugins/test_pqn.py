import torch
from insight_plugins.algorithms.pqn import Pqn, compute_q_targets

from insight_toolkit.api import Rollout
from insight_toolkit.testing.fixtures import TASK, sample_states


def test_targets_match_a_worked_example():
    """Rewards of 1, maximum values of 1 to 4, gamma 0.5 and lambda 0.5. The second episode ends in step 2."""
    terminated = torch.tensor([[False, False], [False, True], [False, False]])
    rollout = Rollout(None, None, torch.ones(3, 2), terminated, torch.zeros_like(terminated), None)
    values = torch.arange(1.0, 5.0)[:, None, None] - torch.tensor([[0.0, 7.0], [3.0, 0.0]])
    targets = compute_q_targets(rollout, values, torch.zeros(0), 0.5, 0.5)
    assert targets.T.tolist() == [[1 + (2 + 2.5) / 4, 1 + (3 + 3) / 4, 3], [1 + (2 + 1) / 4, 1, 3]]


def test_exploration_falls_from_random_to_nearly_greedy():
    torch.manual_seed(0)
    algorithm, variables = Pqn(Pqn.Options(epsilon=0.03), TASK), sample_states(6000)
    trainer, greedy = algorithm.trainer(torch.nn.Identity()), algorithm(variables).argmax(1)
    non_greedy_fractions = [
        (trainer.act(variables, progress) != greedy).float().mean() for progress in (0, 0.05, 1)
    ]
    assert torch.allclose(torch.stack(non_greedy_fractions), torch.tensor([2 / 3, 1 / 3, 0.02]), atol=0.015)
