import numpy as np
import pytest

from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.envs.factory import make_vector_env
from insight_toolkit.rollouts.inspection import find_best_constant_action, inspect_env


def test_fire_is_held_where_it_rarely_matters():
    actions = inspect_env("ALE/Pong-v5", EnvOptions()).actions
    assert [action.name for action in actions] == ["NOOP", "RIGHT", "LEFT"]
    with make_vector_env("pong", EnvOptions(), np.array([0])) as env:
        assert [env.action_names[action.index] for action in actions] == ["FIRE", "RIGHTFIRE", "LEFTFIRE"]


@pytest.mark.parametrize(("env_id", "action_count"), [("ALE/SpaceInvaders-v5", 6), ("ALE/Freeway-v5", 3)])
def test_other_games_keep_all_actions(env_id, action_count):
    assert len(inspect_env(env_id, EnvOptions()).actions) == action_count


@pytest.mark.slow
@pytest.mark.parametrize(("env_id", "expected"), [("ALE/Enduro-v5", "FIRE"), ("ALE/Freeway-v5", "UP")])
def test_best_constant_action_has_the_highest_return(env_id, expected):
    env_info = inspect_env(env_id, EnvOptions())
    assert env_info.actions[find_best_constant_action(env_info, EnvOptions())].name == expected
