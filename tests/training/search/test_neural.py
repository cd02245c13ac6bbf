import numpy as np
import pytest
from state_games import Matching

import insight_toolkit
from insight_toolkit.training.search.neural import RunningMoments


def test_running_moments_equal_those_of_all_batches():
    values = np.random.default_rng(0).normal(3, 2, (100, 2)) + np.arange(100)[:, None]
    moments = RunningMoments(values[:10])
    moments.add(values[10:35])
    moments.add(values[35:])
    np.testing.assert_allclose([moments.mean, moments.std], [values.mean(0), values.std(0)])


@pytest.mark.parametrize("kind", ["box", "multi"])
def test_a_neural_start_learns_from_reward_before_the_formula_is_searched(tmp_path, kind):
    config = {"env": Matching, "env_kwargs": {"kind": kind}, "steps": 8000, "search": {"start": "neural"}}
    directory = insight_toolkit.run(config, tmp_path, until="evaluate")
    neural_scores = [row["score"] for row in directory.read_metrics() if "terms" not in row]
    assert neural_scores[0] < -0.7 < -0.3 < neural_scores[-1]
    evaluation = directory.read_json("evaluation.json")
    assert evaluation["mean"] > -0.05
    assert "teacher" not in evaluation
