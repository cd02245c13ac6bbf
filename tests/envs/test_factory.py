import re
import sys

import gymnasium as gym
import pytest
from ale_py.env import AtariEnv
from typer.testing import CliRunner

from insight_toolkit.cli import app
from insight_toolkit.common.errors import UserError
from insight_toolkit.config.schema import EnvOptions
from insight_toolkit.envs.factory import is_atari, resolve_env_id
from insight_toolkit.rollouts.inspection import inspect_env


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ("pong", "ALE/Pong-v5"),
        (" PONG ", "ALE/Pong-v5"),
        ("ALE/Pong-v5", "ALE/Pong-v5"),
        ("PongNoFrameskip-v4", "ALE/Pong-v5"),
        ("MsPacman", "ALE/MsPacman-v5"),
        ("ms_pacman", "ALE/MsPacman-v5"),
        ("Ms. Pac-Man", "ALE/MsPacman-v5"),
        ("Q*bert", "ALE/Qbert-v5"),
        ("CartPole-v0", "CartPole-v0"),
        ("cartpole", "CartPole-v1"),
    ],
)
def test_alternative_spellings_resolve_to_the_registered_id(spelling, expected):
    assert resolve_env_id(spelling) == expected


def test_a_misspelled_name_gets_a_suggestion():
    with pytest.raises(UserError, match="Did you mean 'breakout'"):
        resolve_env_id("brekout")


@pytest.fixture
def registry():
    """Restores Gymnasium's registry after the test."""
    original = dict(gym.registry)
    yield
    gym.registry.clear()
    gym.registry.update(original)


@pytest.fixture
def env_module(tmp_path, monkeypatch, registry):
    """The name of an importable module that registers Imported-v0 and the Atari id Variant-v0."""
    source = "import gymnasium\ngymnasium.register('Imported-v0', 'toy_games:Catch')\n"
    source += "gymnasium.register('Variant-v0', 'ale_py.env:AtariEnv', kwargs={'game': 'pong', 'mode': 1})\n"
    (tmp_path / "my_envs.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("INSIGHT_TRUSTED_MODULES", raising=False)
    yield "my_envs"
    sys.modules.pop("my_envs", None)


def test_a_typed_id_imports_its_module_and_keeps_it(env_module):
    assert resolve_env_id("my_envs:imported", allow_import=True) == "my_envs:Imported-v0"
    assert inspect_env("my_envs:Imported-v0", EnvOptions()).id == "my_envs:Imported-v0"


def test_a_stored_id_imports_its_module_only_if_that_is_trusted(env_module, monkeypatch):
    monkeypatch.setenv("INSIGHT_TRUSTED_MODULES", "my_envs_2")
    with pytest.raises(UserError, match="INSIGHT_TRUSTED_MODULES=my_envs "):
        inspect_env("my_envs:Imported-v0", EnvOptions())
    assert env_module not in sys.modules
    monkeypatch.setenv("INSIGHT_TRUSTED_MODULES", "other, my_envs")
    assert inspect_env("my_envs:Imported-v0", EnvOptions()).width == 64


def test_the_owner_evaluates_a_run_by_following_the_advice(env_module, run_copy):
    for name in ("config.yaml", "game.json"):
        path = run_copy / name
        path.write_text(path.read_text().replace("Catch-v0", "my_envs:Imported-v0"))
    command = ["evaluate", str(run_copy), "--episodes", "2"]
    refused = CliRunner().invoke(app, command)
    assert refused.exit_code == 2
    assert env_module not in sys.modules
    variable, value = re.search(r"(INSIGHT_\w+)=(\w+)", refused.output).groups()
    confirmed = CliRunner().invoke(app, command, env={variable: value})
    assert confirmed.exit_code == 0, confirmed.output


def test_an_atari_id_is_recognized_before_its_trusted_module_is_imported(env_module, monkeypatch):
    monkeypatch.setenv("INSIGHT_TRUSTED_MODULES", env_module)
    assert is_atari("my_envs:Variant-v0")


def test_the_module_of_a_standard_atari_id_is_dropped():
    assert resolve_env_id("ale_py:ALE/Pong-v5") == "ALE/Pong-v5"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("not_installed:Pong-v0", "No module named 'not_installed'.*PYTHONPATH"),
        ("my_envs:Pong-v9", "There is no game 'my_envs:Pong-v9'"),
        (".relative:Pong-v0", "must be a Python module"),
        (":Pong-v0", "must be a Python module"),
    ],
)
def test_an_invalid_id_with_a_module_is_a_user_error(env_module, name, message):
    with pytest.raises(UserError, match=message):
        resolve_env_id(name, allow_import=True)


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
@pytest.mark.parametrize("entry_point", ["ale_py.env:AtariEnv", "ale_py:AtariEnv", AtariEnv])
@pytest.mark.parametrize("env_id", ["Hard-v0", "ALE/Hard-v5", "ALE/Breakout-v6", "Breakout-v4"])
def test_a_registered_atari_variant_keeps_its_id(registry, env_id, entry_point):
    gym.register(env_id, entry_point, kwargs={"game": "breakout", "mode": 8, "difficulty": 1})
    assert resolve_env_id(env_id) == resolve_env_id(env_id.lower()) == env_id
    assert is_atari(env_id)
    assert resolve_env_id("breakout") == "ALE/Breakout-v5"


def test_the_entry_point_decides_whether_an_id_is_atari(registry):
    gym.register("ALE/Catch-v5", "toy_games:Catch")
    wrapper = gym.wrappers.ClipReward.wrapper_spec(min_reward=0, max_reward=1)
    gym.register("Wrapped-v0", AtariEnv, kwargs={"game": "pong"}, additional_wrappers=(wrapper,))
    assert not any(map(is_atari, ["ALE/Catch-v5", "Wrapped-v0", "CartPole-v1", "Unregistered-v0"]))
