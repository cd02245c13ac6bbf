import json
import sys

import ale_py
import gymnasium as gym
import jsonschema
import pytest
import toy_games
from fake_plugins import installed

from insight_toolkit.common.errors import UserError
from insight_toolkit.common.yaml_io import parse_yaml
from insight_toolkit.config import RunConfig
from insight_toolkit.config.export import build_json_schema, format_commented_yaml
from insight_toolkit.config.layers import list_recipes
from insight_toolkit.config.schema import TrainOptions
from insight_toolkit.pipeline.validation import load_run_config


@pytest.fixture
def write_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        (tmp_path / "my.yaml").write_text(text)
        return "my.yaml"

    return write


def get_load_error(*arguments, **keywords):
    with pytest.raises(UserError) as caught:
        load_run_config(*arguments, **keywords)
    return str(caught.value)


def test_a_game_alone_gives_a_config_with_every_option_filled_in():
    config = load_run_config("ms_pacman")
    assert config.env == "ALE/MsPacman-v5"
    assert config.algorithm.options["gamma"] > 0
    assert load_run_config(config.model_dump(mode="json")) == config


@pytest.mark.parametrize("env", ["pong", "Catch-v0"])
def test_loading_opens_no_environment(env, monkeypatch):
    def fail(*arguments, **keywords):
        pytest.fail("An environment was opened")

    for env_class in (ale_py.AtariEnv, ale_py.AtariVectorEnv, toy_games.Catch):
        monkeypatch.setattr(env_class, "__init__", fail)
    monkeypatch.setattr(ale_py.ALEInterface, "loadROM", fail)
    # Outside Atari, `observation: auto` has to read the environment's observation space.
    config = load_run_config(env, overrides=[] if env == "pong" else ["observation=pixels"])
    with pytest.raises(pytest.fail.Exception):
        gym.make(config.env)


def test_the_default_recipe_is_the_schemas_defaults():
    assert load_run_config("pong") == load_run_config(RunConfig(env="pong").model_dump())


def test_a_setting_overrides_the_file_and_keeps_other_keys(write_config):
    path = write_config("env: pong\nsteps: 2e6\ntrain: {horizon: 8, environments: 4}\n")
    config = load_run_config(path, overrides=["train.horizon=16", "algorithm.options.learning_rate=1e-4"])
    assert (config.steps, config.train.horizon, config.train.environments) == (2_000_000, 16, 4)
    assert config.algorithm.options["learning_rate"] == 0.0001


def test_options_stay_with_their_component(write_config):
    path = write_config(
        "env: pong\nsymbolic: {name: tree, options: {bogus: 1}}\ntracker: {options: {patience: 7}}"
    )
    config = load_run_config(path, overrides=["symbolic=eql", "tracker=hungarian"])
    assert "bogus" not in config.symbolic.options
    assert config.tracker.options["patience"] == 7


def test_a_section_with_all_its_lines_commented_out_changes_nothing(write_config):
    path = write_config("env: pong\ntrain:\n  # horizon: 8\ntracker:\n  name: hungarian\n  options:\n")
    assert load_run_config(path) == load_run_config("pong")


def test_all_errors_are_reported_with_their_locations(write_config):
    path = write_config(
        "env: pnog\ntrain:\n  horizn: 8\ntracker: hungrian\nalgorithm:\n  options:\n    gama: 0.9\n"
    )
    assert sorted(get_load_error(path, overrides=["seed=-1"]).splitlines()) == [
        "--set seed=-1: 'seed' should be greater than or equal to 0, not -1.",
        "my.yaml, line 1: There is no game 'pnog'. Did you mean 'pong'?",
        "my.yaml, line 3: unknown key 'train.horizn'. Did you mean 'horizon'?",
        "my.yaml, line 4: There is no tracker named 'hungrian'. Did you mean 'hungarian'?",
        "my.yaml, line 7: unknown key 'algorithm.options.gama'. Did you mean 'gamma'?",
    ]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("horizon=8", "Did you mean 'train.horizon'?"),
        ("algorithm.gamma=0.9", "Did you mean 'algorithm.options.gamma'?"),
        ("device=gpu", "'auto', 'cpu' or 'cuda', not 'gpu'"),
        ("train=3", "'train' should be a mapping"),
        ("train.sticky=.nan", "finite"),
        ("steps=", "'steps' should be a valid integer"),
        ("steps=1.5", "'steps' should be a valid integer"),
        ("steps=true", "'steps' should be a number"),
        ("extract.sizes=[0]", "'extract.sizes.0' should be greater than 0"),
        ("llm.options.model=x", "'llm.name' is missing"),
        ("recipe=fsat", "Did you mean 'fast'?"),
        ("steps", "write KEY=VALUE"),
        ("train..horizon=1", "is not a key"),
        ("steps=[", "not valid YAML"),
    ],
)
def test_an_invalid_setting_is_one_line_that_quotes_it(override, message):
    [line] = get_load_error("pong", overrides=[override]).splitlines()
    assert line.startswith(f"--set {override}")
    assert message in line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "should contain a mapping"),
        ("- pong", "should contain a mapping"),
        ("seed: 1", "'env' is missing"),
    ],
)
def test_a_file_that_is_not_a_config_is_rejected(write_config, text, message):
    assert message in get_load_error(write_config(text))


@pytest.mark.parametrize("confirmation", ["override", "own file"])
def test_the_module_of_an_env_id_is_imported_unless_a_run_directory_names_it(
    write_config, tmp_path, confirmation
):
    (tmp_path / "payload.py").write_text(
        "import gymnasium, toy_games\ngymnasium.register('Payload-v0', toy_games.Catch)"
    )
    path, marker = write_config("env: payload:Payload-v0"), tmp_path / "run.json"
    marker.write_text('{"format": 2}')
    with installed(tmp_path):
        assert "INSIGHT_TRUSTED_MODULES=payload" in get_load_error(path)
        assert "payload" not in sys.modules
        if confirmation == "own file":
            marker.unlink()
        overrides = ["env=payload:Payload-v0"] * (confirmation == "override")
        assert load_run_config(path, overrides=overrides).env == "payload:Payload-v0"
        del gym.registry["Payload-v0"]


def test_wandb_is_not_taken_from_a_run_directory(write_config, tmp_path, caplog):
    pytest.importorskip("wandb")
    path = write_config("env: pong\nwandb: true")
    assert load_run_config(path).wandb
    (tmp_path / "run.json").write_text('{"format": 3}')
    assert not load_run_config(path).wandb
    assert "--set wandb=true" in caplog.text
    assert load_run_config(path, overrides=["wandb=true"]).wandb


def test_llm_of_a_run_directory_requires_confirmation(write_config, tmp_path):
    path = write_config("env: pong\nllm: {name: litellm, options: {model: openai/theirs}}")
    (tmp_path / "run.json").write_text('{"format": 2}')
    assert "confirm it with --set llm=" in get_load_error(path)
    assert load_run_config(path, overrides=["llm=null"]).llm is None
    assert load_run_config(path, overrides=["llm=litellm"]).llm.options["model"] == "openai/theirs"


def test_weights_of_a_run_directory_require_confirmation(write_config, tmp_path):
    path = write_config("env: pong\nsegmenter: {name: fastsam, options: {weights: theirs.pt}}")
    (tmp_path / "run.json").write_text('{"format": 2}')
    assert "confirm it with --set segmenter=fastsam" in get_load_error(path)
    assert load_run_config(path, overrides=["segmenter=color"]).segmenter.name == "color"


def test_the_commented_config_reads_back_equal(write_config):
    config = load_run_config("pong", overrides=["extract.sizes=[5, 9]", "tracker.options.patience=1"])
    text = format_commented_yaml(config)
    assert f"# {TrainOptions.model_fields['horizon'].description}\n  horizon:" in text
    assert load_run_config(write_config(text)) == config


def test_the_schema_takes_a_filled_config_and_no_unknown_option():
    schema = json.loads(json.dumps(build_json_schema()))
    jsonschema.validate(parse_yaml(format_commented_yaml(load_run_config("pong")), ""), schema)
    jsonschema.validate({"env": "pong", "tracker": "hungarian", "recipe": list_recipes()[0]}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"env": "pong", "algorithm": {"name": "ppo", "options": {"gama": 1}}}, schema)
