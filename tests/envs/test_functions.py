import sys

import gymnasium as gym
import pytest
from state_games import Matching

import insight_toolkit
from insight_toolkit import UserError
from insight_toolkit.envs.factory import resolve_env_id


@pytest.fixture(autouse=True)
def restore_registry():
    registered_ids = set(gym.registry)
    yield
    for env_id in set(gym.registry) - registered_ids:
        del gym.registry[env_id]


def test_a_lambda_trains_an_agent_that_loads_without_it(tmp_path):
    config = {"env": lambda kind: Matching(kind), "env_kwargs": {"kind": "binary"}, "steps": 3000}
    directory = insight_toolkit.run(config, tmp_path, until="search")
    assert directory.config.env == "Factory/Matching-v0"
    del gym.registry[directory.config.env]
    agent = insight_toolkit.load(directory)
    assert agent.decide({"target": [1]}).action.tolist() == [1, 1]
    with pytest.raises(UserError, match=r"load\(RUN, env=function\)"):
        agent.watch(5)
    assert insight_toolkit.load(directory, env=config["env"]).watch(5).rewards.sum() == 0


def test_a_stored_factory_is_called_only_if_its_module_is_trusted(monkeypatch):
    env_id = resolve_env_id("state_games:Matching", allow_import=True)
    assert env_id == "Factory/state_games.Matching-v0"
    del gym.registry[env_id]
    assert "state_games" in sys.modules
    with pytest.raises(UserError, match="INSIGHT_TRUSTED_MODULES=state_games"):
        resolve_env_id(env_id)
    with pytest.raises(UserError, match="There is no game"):
        resolve_env_id("state_games:Matching")
    monkeypatch.setenv("INSIGHT_TRUSTED_MODULES", "state_games")
    assert isinstance(gym.make(resolve_env_id(env_id)).unwrapped, Matching)


@pytest.mark.parametrize("name", ["toy_games:Path", "textwrap:dedent"])
def test_a_name_that_a_module_imports_or_that_python_ships_is_no_factory(name):
    with pytest.raises(UserError, match="There is no game"):
        resolve_env_id(name, allow_import=True)


@pytest.mark.parametrize(
    ("factory", "expected_message"),
    [
        (lambda env=Matching(): env, "a new environment from each call"),  # noqa: B008
        (lambda: "CartPole-v1", "returned a str"),
        (lambda: Matching("unknown"), "function failed: KeyError"),
    ],
)
def test_an_invalid_factory_is_refused(tmp_path, factory, expected_message):
    with pytest.raises(UserError, match=expected_message):
        insight_toolkit.run(factory, tmp_path)
