import copy
from dataclasses import replace

import pytest
import torch
from insight_plugins.algorithms.gae import compute_advantages
from insight_plugins.algorithms.ppo import Ppo, compute_clipped_loss
from insight_plugins.algorithms.pqn import Pqn

from insight_toolkit.api import Action, Rollout, Task
from insight_toolkit.common.files import FileStore
from insight_toolkit.runs.checkpoints import CheckpointManager
from insight_toolkit.testing.fixtures import TASK


def estimate_advantages(terminated, truncated, final_values):
    """Three steps with a reward of 1 each, values 1 to 4, gamma 0.5 and lambda 0.5."""
    flags = [torch.tensor(flag, dtype=torch.bool)[:, None] for flag in (terminated, truncated)]
    rollout = Rollout(None, None, torch.ones(3, 1), *flags, None)
    values = torch.arange(1.0, 5.0)[:, None]
    return compute_advantages(rollout, values, torch.tensor(final_values), 0.5, 0.5)[:, 0].tolist()


def test_advantages_match_a_worked_example():
    # The TD errors are 1, 0.5 and 0.
    assert estimate_advantages([0, 0, 0], [0, 0, 0], []) == [1.125, 0.5, 0]


def test_no_value_is_bootstrapped_after_termination():
    assert estimate_advantages([0, 1, 0], [0, 0, 0], []) == [0.75, -1, 0]


def test_a_time_limit_is_bootstrapped_from_the_last_state():
    assert estimate_advantages([0, 0, 0], [0, 1, 0], [10.0]) == [2, 4, 0]


def test_the_clipped_loss_matches_a_worked_example():
    loss = compute_clipped_loss(torch.tensor([1.5, 0.5, 0.5]), torch.tensor([2.0, -1.0, 1.0]), clip=0.2)
    assert loss == pytest.approx(-(2.4 - 0.8 + 0.5) / 3)


def test_a_compound_action_is_the_sum_of_its_parts():
    action_parts = [(), ("UP",), ("FIRE",), ("UP", "FIRE"), ("DOWN", "FIRE")]
    actions = tuple(
        Action("".join(parts) or "NOOP", index, parts) for index, parts in enumerate(action_parts)
    )
    logits = Ppo(Ppo.Options(), Task(TASK.variables, actions, TASK.device))(
        torch.rand(9, len(TASK.variables))
    )
    assert torch.allclose(logits[:, 3], logits[:, 1] + logits[:, 2])
    # DOWN is no action by itself, so DOWNFIRE keeps an output of its own.
    assert not torch.allclose(logits[:, 4], logits[:, 2])


def make_rollout():
    done = torch.zeros(8, 4, dtype=torch.bool)
    states, actions = torch.rand(9, 4, len(TASK.variables)), torch.randint(2, (8, 4))
    return Rollout(states, actions, torch.rand(8, 4), done, done, states[0, :0])


def test_an_update_trains_every_parameter_alike_with_and_without_reencoding():
    rollout, first = make_rollout(), Ppo(Ppo.Options(), TASK)
    second, untrained = copy.deepcopy(first), copy.deepcopy(first)
    for algorithm, encode_rows in ((first, None), (second, rollout.batch)):
        torch.manual_seed(0)
        algorithm.trainer(torch.nn.Linear(1, 1)).update(replace(rollout, look=encode_rows), 0.5)
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
    assert not any(map(torch.equal, first.parameters(), untrained.parameters()))


@pytest.mark.parametrize("algorithm_class", [Ppo, Pqn])
def test_training_resumes_exactly_from_a_checkpoint(algorithm_class, tmp_path):
    def make_trainer():
        algorithm = algorithm_class(algorithm_class.Options(width=8, epochs=1, minibatches=2), TASK)
        checkpoints = CheckpointManager(FileStore(tmp_path), "train", {"algorithm": algorithm})
        checkpoints.restore()
        checkpoints.track(trainer=(trainer := algorithm.trainer(torch.nn.Identity())))
        return algorithm, trainer, checkpoints

    rollout, (original, trainer, checkpoints) = make_rollout(), make_trainer()
    trainer.update(rollout, 0)
    checkpoints.save(1)
    trainer.update(rollout, 0.5)
    restored, trainer, _ = make_trainer()
    trainer.update(rollout, 0.5)
    torch.testing.assert_close(restored.state_dict(), original.state_dict(), rtol=0, atol=0)
