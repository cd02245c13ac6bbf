import pytest
import torch
from insight_plugins.symbolic.dsl import Dsl
from insight_plugins.symbolic.eql import Eql
from insight_plugins.symbolic.state_buffer import StateBuffer
from insight_plugins.symbolic.tree import Tree

from insight_toolkit.api import Action, Task, Variable
from insight_toolkit.common.files import FileStore
from insight_toolkit.runs.checkpoints import CheckpointManager

TASK = Task(
    (Variable("x", "x", "ball", "", 1.0), Variable("y", "y", "ball", "", 1.0)),
    (Action("NOOP", 0, ()), Action("UP", 1, ("UP",))),
    torch.device("cpu"),
)


def test_new_states_evict_at_most_their_fraction_of_a_full_buffer():
    buffer = StateBuffer(TASK, 100)
    buffer.add_states(torch.zeros(500, 2))
    buffer.add_states(torch.ones(500, 2), max_fraction=0.25)
    assert buffer.states[:, 0].long().bincount().tolist() == [75, 25]


@pytest.mark.parametrize("learner_class", [Eql, Tree, Dsl])
@pytest.mark.parametrize("state_count", [0, 50])
def test_the_buffer_survives_a_checkpoint(learner_class, state_count, tmp_path):
    original, restored = (learner_class(learner_class.Options(), TASK) for _ in range(2))
    original.buffer.add_states(torch.randn(state_count, 2))
    restored.buffer.add_states(torch.randn(7, 2))
    CheckpointManager(FileStore(tmp_path), "extract", {"symbolic": original}).save(1)
    CheckpointManager(FileStore(tmp_path), "extract", {"symbolic": restored}).restore()
    assert torch.equal(restored.buffer.states, original.buffer.states)


@pytest.mark.parametrize(
    ("learner_class", "legacy_entries", "state_count"),
    [
        (Eql, {}, 0),
        (Tree, {"states": torch.zeros(65_536, 2)}, 0),
        (Dsl, {"states": torch.ones(4096, 2)}, 4096),
    ],
)
def test_weights_of_run_format_2_load(learner_class, legacy_entries, state_count):
    learner = learner_class(learner_class.Options(), TASK)
    state_dict = learner.state_dict() | legacy_entries
    del state_dict["buffer.states"]
    learner.load_state_dict(state_dict)
    assert learner.buffer.states.shape == (state_count, 2)
