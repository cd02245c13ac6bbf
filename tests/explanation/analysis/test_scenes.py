import numpy as np
import pytest

from insight_toolkit import load
from insight_toolkit.explanation.analysis.episodes import record_episodes
from insight_toolkit.explanation.analysis.events import find_recent_rows
from insight_toolkit.explanation.analysis.scenes import Scenes

TEXT = "\n".join(f"logit_{name} = 0" for name in ("NOOP", "UP", "DOWN", "LEFT", "RIGHT", "FIRE"))


def test_without_an_intervention_the_inputs_are_those_of_play(trained_run):
    agent = load(trained_run)
    episodes = record_episodes(agent, 80, 2)
    assert np.array_equal(episodes.actions, agent.watch(80, 2).actions)
    inputs = Scenes.from_episodes(agent.encoder, episodes).compute_inputs()
    assert np.array_equal(inputs, episodes.inputs.reshape(inputs.shape))


def test_a_placed_instance_has_consistent_variables_and_is_the_only_one(make_sample):
    sample = make_sample(TEXT, row_count=8)
    scenes = sample.scenes
    centers, velocities = scenes.get_centers("player")[:, 0] + [8, 0], np.tile([0, 2], (8, 1))
    placed = scenes.set_instance("pill", scenes.rank_slots("pill")[:, 0], centers, velocities)
    values = sample.states.with_states(placed.compute_inputs()).values
    expected = {
        "dx_pill_1": 8 / 64,
        "vy_pill_1": 2 / 64,
        "has_pill_2": 0,
        "count_pill": 1,
        "path_pill_right": 8,
    }
    for name, value in expected.items():
        assert values[name] == pytest.approx(np.full(8, value), abs=1e-6)


def test_an_event_does_not_precede_a_step_of_the_next_episode(make_sample):
    sample = make_sample(TEXT, row_count=8)
    sample.episodes.done[2] = True
    mask = np.isin(np.arange(8), [1, 4])
    assert np.flatnonzero(find_recent_rows(sample, mask, 3)).tolist() == [1, 2, 4, 5, 6]
