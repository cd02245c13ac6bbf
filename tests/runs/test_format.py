"""Runs of the toy game, byte for byte as released commits wrote them: format 1 by 1321fcb, 2 by 8170e76.

`format_N` ran until `evaluate`. `format_N_in_STAGE` is a copy of it that was taken during that stage. Every
later release must open and resume them unedited. A new format gets a directory of its own beside them.
"""

import os
import shutil
from pathlib import Path

import gymnasium as gym
import pytest
from typer.testing import CliRunner

import insight_toolkit
from insight_toolkit.cli import app
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.pipeline import reuse, runner
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.runs import RunDirectory, migrations

FIXTURES = Path(__file__).parent
VERSIONS = sorted(int(path.name[-1]) for path in FIXTURES.glob("format_?"))
RELEASED_ACTIONS = {
    1: "111212121210002111212121201201111212100000000002012000000000111100000000000",
    2: "111212121212121112121212121212111121212121212121212121212121111212121212121",
}
"""The actions in the episode of seed 0, as the commit that wrote each run selected them."""


def copy_fixture(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / "run")


def resume(path, until=None, overrides=()):
    return insight_toolkit.run(path / "config.yaml", path, until=until, overrides=overrides)


def read_files(path):
    return {str(file.relative_to(path)): file.read_bytes() for file in path.rglob("[!.]*") if file.is_file()}


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path):
    return copy_fixture(f"format_{request.param}", tmp_path)


def test_a_stored_run_still_plays_as_it_did(stored):
    agent = insight_toolkit.load(stored)
    env = agent.wrap(gym.make("Catch-v0"))
    (observation, _), actions, rewards, done = env.reset(seed=0), "", [], False
    while not done:
        actions += str(agent.decide(observation).action)
        observation, reward, done, *_ = env.step(int(actions[-1]))
        rewards.append(reward)
    assert sum(rewards) > 2
    if expected := RELEASED_ACTIONS.get(migrations.read_format(FileStore(stored))):
        assert actions == expected


def test_a_finished_run_stays_finished_and_unchanged(stored):
    before = read_files(stored)
    resume(stored, "evaluate")
    assert read_files(stored) == before


@pytest.mark.slow
def test_resuming_explains_and_reports_without_training(stored):
    before = read_files(stored)
    result = CliRunner().invoke(app, ["run", str(stored / "config.yaml"), "--out", str(stored)])
    assert result.exit_code == 0, result.output
    after = read_files(stored)
    assert b"player" in after["explanation.md"] and b"player" in after["report.html"]
    metadata = {name for name in before if name.startswith(("stamps", "run.json", "config.yaml"))}
    assert all(after[name] == before[name] for name in before.keys() - metadata)


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_checkpoint_resumes_training_and_upgrades_the_run(version, tmp_path, caplog):
    path = copy_fixture(f"format_{version}_in_train", tmp_path)
    config, original = RunDirectory.open(path).config, (path / "config.yaml").read_bytes()
    directory = resume(path, "train")
    assert "Resuming from step 27,648." in caplog.messages
    assert directory.read_metrics()[-1]["score"] > 2
    assert migrations.read_format(directory) == migrations.FORMAT
    assert directory.read_bytes("backups/config-before-upgrade.yaml") == original
    upgraded = RunDirectory.open(path).config
    assert upgraded == migrations.add_new_options(config, upgraded) == directory.config
    expected = (False, 0.5, False) if version == 1 else (True, 0.75, True)
    options = upgraded.algorithm.options
    assert (upgraded.variables.last_action, upgraded.train.sticky_share, options["compound"]) == expected


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_a_released_checkpoint_resumes_extraction(version, tmp_path):
    directory = resume(copy_fixture(f"format_{version}_in_extract", tmp_path), "evaluate")
    assert directory.read_json("evaluation.json")["mean"] > 2
    assert not directory.get_path("backups/1").exists()


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_more_steps_continue_a_stored_run(stored, has_checkpoint, caplog):
    for path in [] if has_checkpoint else list(stored.glob("train-checkpoint-*")):
        path.unlink()
    policy_text = (stored / "policy.txt").read_text()
    directory = resume(stored, "train", ["steps=44500"])
    assert f"Resuming from step {'30,720' if has_checkpoint else '30,000'}." in caplog.messages
    last_row = directory.read_metrics()[-1]
    assert (last_row["stage"], last_row["step"] > 33_000, last_row["score"] > 2) == ("train", True, True)
    assert insight_toolkit.load(stored / "backups/1").policy_text == policy_text


@pytest.fixture
def changed_unit(monkeypatch):
    """Add a migration that cannot be applied twice, as if the unit of `train.horizon` had changed."""

    def migrate(config):
        config = migrate_format_2(config)
        if "horizon" in config.get("train", {}):
            config["train"]["horizon"] *= 2
        return config

    first, migrate_format_2, *later = migrations.MIGRATIONS
    monkeypatch.setattr(migrations, "MIGRATIONS", (first, migrate, *later))


def test_stage_records_are_migrated_like_the_config(changed_unit, tmp_path):
    directory = RunDirectory.open(copy_fixture("format_1", tmp_path))
    assert directory.config.train.horizon == 64
    assert runner.is_finished(runner.STAGES[3], directory)
    directory.write_text(
        "config.yaml", directory.read_text("config.yaml").replace("horizon: 32", "horizon: 16")
    )
    with pytest.raises(UserError, match=r"ran with train\.horizon: 64, and the config now says 32"):
        resume(directory.path)


def test_an_upgrade_can_be_interrupted_at_every_file(changed_unit, tmp_path, monkeypatch):
    path, interrupted = copy_fixture("format_1", tmp_path), set()

    def interrupt_once(descriptor):
        name = next(path.rglob("*.partial")).name.rsplit(".", 2)[0]
        if name not in interrupted:
            interrupted.add(name)
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt_once)
    while migrations.read_format(FileStore(path)) == 1:
        with pytest.raises(KeyboardInterrupt):
            resume(path)
        directory = RunDirectory.open(path)
        assert directory.config.train.horizon == 64
        assert all(runner.is_finished(stage, directory) for stage in runner.get_stages_until("evaluate"))
    assert {".train.json", ".config.yaml", ".run.json"} < interrupted


def test_a_run_is_found_by_its_migrated_config(changed_unit, tmp_path):
    candidates = [tmp_path, FIXTURES / "format_2", FIXTURES / "format_1"]
    config = load_run_config(candidates[-1] / "config.yaml")
    assert reuse.find_run(candidates, config) == candidates[-1]
    assert reuse.find_run(candidates, config.model_copy(update={"steps": 7})) is None
    assert reuse.find_run(candidates, config.model_copy(update={"steps": 7}), "label") == candidates[1]
