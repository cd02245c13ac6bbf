import random

import numpy as np
import pytest
import torch

from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.runs.checkpoints import CheckpointManager


@pytest.fixture
def saved_twice(tmp_path):
    directory, layer = FileStore(tmp_path), torch.nn.Linear(1, 1)
    checkpoints = CheckpointManager(directory, "test", {"layer": layer})
    for number in (1, 2):
        layer.bias.data.fill_(number)
        checkpoints.save({"number": number})
    return directory, layer, checkpoints


def restore_checkpoint(directory):
    layer = torch.nn.Linear(1, 1)
    return CheckpointManager(directory, "test", {"layer": layer}).restore(), layer.bias.item()


def test_the_newest_checkpoint_is_restore_checkpoint(saved_twice):
    assert restore_checkpoint(saved_twice[0]) == ({"number": 2}, 2)


def test_a_truncated_checkpoint_falls_back_to_the_previous_one(saved_twice):
    newest = saved_twice[0].path / "test-checkpoint-0.safetensors"
    newest.write_bytes(newest.read_bytes()[:-3])
    assert restore_checkpoint(saved_twice[0]) == ({"number": 1}, 1)


def test_weights_that_are_not_finite_never_replace_a_checkpoint(saved_twice):
    directory, layer, checkpoints = saved_twice
    layer.bias.data.fill_(torch.nan)
    with pytest.raises(UserError, match="NaN"):
        checkpoints.save({"number": 3})
    assert restore_checkpoint(directory) == ({"number": 2}, 2)


def test_resuming_restores_optimizer_moments_and_generators(tmp_path):
    def train(step_count, save):
        layer = torch.nn.Linear(3, 1)
        optimizer = torch.optim.Adam(layer.parameters(), 0.1)
        checkpoints = CheckpointManager(FileStore(tmp_path), "test", {"layer": layer})
        first_step = checkpoints.restore() or 0
        checkpoints.track(optimizer=optimizer)
        for step in range(first_step, step_count):
            optimizer.zero_grad()
            (layer(torch.randn(3)) - random.random() - np.random.rand()).square().backward()
            optimizer.step()
            if save and step == 2:
                checkpoints.save(step + 1)
        return first_step, layer.weight.tolist()

    _, expected = train(6, save=True)
    assert train(6, save=False) == (3, expected)
