"""`.ci/check-install` also installs these packages with pip, and runs their own tests."""

import runpy
import tomllib

import gymnasium as gym
import pytest
from fake_plugins import installed, write_metadata
from processes import SHORT_RUN_OVERRIDES
from typer.testing import CliRunner

import insight_toolkit
from insight_toolkit import registry
from insight_toolkit.cli import app
from insight_toolkit.cli.scaffolding import write_plugin
from insight_toolkit.common.errors import UserError


def install_new_plugin(kind, name, directory):
    project = tomllib.loads((write_plugin(kind, name, directory) / "pyproject.toml").read_text())["project"]
    [module] = project["entry-points"]["insight_toolkit"].values()
    write_metadata(directory, project["name"], module)
    return installed(directory)


@pytest.mark.parametrize(
    ("kind", "name"),
    list(zip(registry.KINDS, ["my-own", "none", "field", "a1", "no", "class", "tutor"], strict=True)),
)
def test_a_new_plugin_is_discovered_and_passes_the_rules(tmp_path, kind, name):
    with install_new_plugin(kind, name, tmp_path):
        result = CliRunner().invoke(app, ["plugins", "check", name.replace("-", "_")])
    assert result.exit_code == 0, result.output


def test_a_new_game_is_registered_and_passes_its_own_tests(tmp_path):
    with install_new_plugin("game", "my-game", tmp_path / "plugin"):
        result = CliRunner().invoke(app, "config check MyGame-v0 --set observation=pixels")
        assert result.exit_code == 0, result.output
        tests = runpy.run_path(tmp_path / "plugin/tests/test_game.py")
        tests["test_follows_the_gymnasium_api"]()
        tests["test_a_formula_beats_a_random_policy"](tmp_path / "run")
        with pytest.raises(UserError, match="already is an environment named 'MyGame-v0'"):
            write_plugin("game", "my_game", tmp_path / "other")
    del gym.registry["MyGame-v0"]


def test_a_non_empty_directory_is_not_modified(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(UserError, match="not empty"):
        write_plugin("llm", "mine", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["segmenter", "tracker", "backbone", "symbolic", "algorithm"])
def test_a_new_plugin_learns_the_toy_env_in_place_of_the_default(tmp_path, tiny_config, kind):
    if kind == "algorithm":  # It makes one pass over each rollout, so it needs more of them.
        tiny_config |= {"steps": 90_000, "extract": tiny_config["extract"] | {"share": 0.1}}
    with install_new_plugin(kind, "mine", tmp_path / "plugin"):
        directory = insight_toolkit.run(tiny_config | {kind: "mine"}, tmp_path / "run", until="evaluate")
    scores = directory.read_json("evaluation.json")
    learned = scores if kind == "symbolic" else scores["neural"]
    assert learned["mean"] > scores["constant"]["mean"] + 1


@pytest.mark.slow
def test_a_new_language_model_is_called_in_a_run(tmp_path, tiny_config, monkeypatch):
    calls = []
    with install_new_plugin("llm", "mine", tmp_path / "plugin"):
        target = registry.load_component("llm", "mine")
        complete = target.complete
        monkeypatch.setattr(
            target, "complete", lambda *arguments: calls.append(arguments) or complete(*arguments)
        )
        directory = insight_toolkit.run(tiny_config | SHORT_RUN_OVERRIDES | {"llm": "mine"}, tmp_path / "run")
    assert calls
    assert directory.has_file("report.html")
