import json
from contextlib import nullcontext

import numpy as np
import pytest
from typer.testing import CliRunner

import insight_toolkit
from insight_toolkit.cli import app
from insight_toolkit.pipeline.loading import load_labeler
from insight_toolkit.progress import Progress
from insight_toolkit.runs import RunDirectory, checkpoints

OLD_NAME = "white_large_1"


def run_rename(run, old, new):
    return CliRunner().invoke(app, ["rename", str(run), old, new])


def read_files(run):
    return {path: path.read_bytes() for path in run.rglob("*") if path.is_file() and path.name != ".lock"}


def test_a_renamed_agent_acts_the_same_and_no_file_has_the_old_name(run_copy):
    before, sheet = insight_toolkit.load(run_copy).watch(40), (run_copy / "contact_sheet.png").read_bytes()
    assert run_rename(run_copy, OLD_NAME, "ball").exit_code == 0
    agent = insight_toolkit.load(run_copy)
    np.testing.assert_array_equal(agent.watch(40).actions, before.actions)
    assert any(name.endswith("_ball") for name in agent.policy.inputs)
    texts = [*run_copy.glob("*.json"), *run_copy.rglob("*.txt")]
    assert [path.name for path in texts if OLD_NAME in path.read_text()] == []
    assert json.loads((run_copy / "evaluation.json").read_text())["policy"] == agent.policy_text
    assert load_labeler(RunDirectory.open(run_copy)).kinds[1].name == "ball"
    assert (run_copy / "contact_sheet.png").read_bytes() != sheet


def test_instances_are_renamed_and_user_variables_are_not(run_copy):
    policy = "spare_1_1 = x_spare_1_2  # near spare_1_2\nlogit_A0 = spare_1_1\nlogit_A1 = 0\nlogit_A2 = 0\n"
    (run_copy / "policy.txt").write_text(policy)
    assert run_rename(run_copy, "spare_1", "bird").exit_code == 0
    assert (run_copy / "policy.txt").read_text() == policy.replace("spare_1_2", "bird_2")


def test_repeating_an_interrupted_rename_completes_it(run_copy):
    kinds = (run_copy / "kinds.json").read_bytes()
    run_rename(run_copy, OLD_NAME, "ball")
    finished = read_files(run_copy)
    (run_copy / "kinds.json").write_bytes(kinds)
    assert run_rename(run_copy, OLD_NAME, "ball").exit_code == 0
    assert read_files(run_copy) == finished


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("white_large", "ball", f"Did you mean '{OLD_NAME}'"),
        (OLD_NAME, "Big Ball", "cannot be a name"),
        (OLD_NAME, "spare_1", "already has"),
        (OLD_NAME, "spare_1_2", "two objects the variable"),
        (OLD_NAME, "player", "is reserved"),
        ("player", "paddle", "is reserved"),
        (OLD_NAME, "mine", "x_mine"),
    ],
)
def test_an_invalid_rename_is_rejected_and_changes_nothing(run_copy, old, new, message):
    (run_copy / "policy.txt").write_text("x_mine = 1\n" + (run_copy / "policy.txt").read_text())
    before = read_files(run_copy)
    result = run_rename(run_copy, old, new)
    assert result.exit_code == 2
    assert message in result.output
    assert read_files(run_copy) == before


class StageRecorder(Progress):
    """Records the stages that run, and interrupts `interrupted_stage` once it has a checkpoint."""

    def __init__(self, directory, interrupted_stage=None):
        self.stages, self.directory, self.interrupted_stage = [], directory, interrupted_stage

    def start(self, stage):
        self.stages.append(stage)

    def update(self, done, total, unit, score=None):
        if any(self.directory.glob(f"{self.interrupted_stage}-checkpoint-*")):
            raise KeyboardInterrupt


@pytest.mark.slow
def test_renaming_between_and_during_stages_repeats_no_stage(tiny_config, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL_SECONDS", 0)
    config = tiny_config | {"steps": 4000, "pretrain": {"batches": 60}}
    config["extract"] = config["extract"] | {"games": 2}
    name = OLD_NAME
    steps = [("label", False), ("pretrain", False), ("train", True), ("train", False), ("extract", True)]
    for index, (stage, is_interrupted) in enumerate([*steps, ("extract", False)]):
        progress = StageRecorder(tmp_path, stage if is_interrupted else None)
        with pytest.raises(KeyboardInterrupt) if is_interrupted else nullcontext():
            insight_toolkit.run(config, tmp_path, until=stage, progress=progress)
        assert progress.stages == ([stage] if index else ["record", "label"])
        result = run_rename(tmp_path, name, name := f"ball{index}")
        assert result.exit_code == 0, result.output
    assert not (tmp_path / "backups").exists()
    agent = insight_toolkit.load(tmp_path)
    assert any(variable.endswith(name) for variable in agent.policy.inputs)
    state = json.loads((tmp_path / "labeller-after-training.json").read_text())
    assert list(state["catalogue"]["things"]) == ["player", name, "spare_1"]


def test_a_backup_in_another_encoding_is_preserved(run_copy):
    backup = run_copy / "ladder" / "edited-1.txt"
    backup.write_bytes(f"logit_A0 = x_{OLD_NAME}  # café".encode("cp1252"))
    assert run_rename(run_copy, OLD_NAME, "ball").exit_code == 0
    assert backup.read_text("cp1252") == "logit_A0 = x_ball  # café"
