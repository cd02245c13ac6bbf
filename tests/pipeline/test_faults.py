"""Complete runs under process kill_count, a full disk and divergence."""

import errno
import json
import os
import random
import re
import shutil
import signal
import time
from itertools import count

import pytest
from processes import (
    SHORT_RUN_OVERRIDES,
    make_toy_environ,
    run_command,
    start_process,
    wait_until,
    write_yaml,
)

import insight_toolkit
from insight_toolkit.common.errors import UserError
from insight_toolkit.pipeline import runner
from insight_toolkit.progress import Progress
from insight_toolkit.rollouts.rewards import RewardTransform
from insight_toolkit.runs import RunDirectory, checkpoints

pytestmark = pytest.mark.slow


class RecordingProgress(Progress):
    def __init__(self):
        self.text = ""

    def say(self, message):
        self.text += f"{message}\n"


@pytest.fixture
def environ(tmp_path):
    return make_toy_environ(tmp_path)


@pytest.fixture
def command(tmp_path, tiny_config):
    return "run", write_yaml(tmp_path / "catch.yaml", tiny_config), "--out", tmp_path / "run"


def read_checkpoint_steps(run):
    """Return the step of each of the train stage's checkpoints by its name, the newest last."""
    directory = RunDirectory.open(run)
    names = [path.name for path in run.glob("train-checkpoint-*")]
    steps = {name: json.loads(directory.read_metadata(name)["state"])["step"] for name in names}
    return dict(sorted(steps.items(), key=lambda item: item[1]))


def parse_resumed_step(text):
    return int(re.search(r"Resuming from step ([\d,]+)", text)[1].replace(",", ""))


def test_a_run_killed_at_random_in_every_stage_still_learns_the_game(tmp_path, command, environ, trained_run):
    run, backup, generator = tmp_path / "run", tmp_path / "backup", random.Random(0)
    run.mkdir()
    for stage in runner.STAGES:
        record_path = trained_run / stage.record_name
        seconds = max(json.loads(record_path.read_text())["seconds"], 0.1) if record_path.exists() else 1
        while True:
            shutil.rmtree(backup, ignore_errors=True)
            shutil.copytree(run, backup)
            with start_process(*command, "--until", stage.name, **environ) as process:
                assert f"{stage.name}: started\n" in process.stderr
                time.sleep(generator.uniform(0, seconds))
            if not (run / stage.record_name).exists():
                break
            shutil.rmtree(run)  # The stage finished before the kill, so retry with a shorter delay.
            backup.rename(run)
            seconds /= 2
        assert process.returncode == -signal.SIGKILL
    result = run_command(*command, **environ)
    assert result.returncode == 0, result.stderr
    assert (run / "policy.txt").read_text().strip() in result.stdout
    assert str(run / "report.html") in result.stdout
    scores = json.loads((run / "evaluation.json").read_text())
    assert scores["mean"] > max(2, scores["constant"]["mean"])
    assert not list(run.rglob("*.partial"))
    assert not (run / "backups").exists()
    steps = [row["step"] for row in RunDirectory.open(run).read_metrics() if row["stage"] == "train"]
    assert steps == sorted(steps)


def test_a_second_process_is_rejected_and_ctrl_c_keeps_the_checkpoint(tmp_path, command, environ):
    run, long_command = tmp_path / "run", (*command, "--steps", "1e9")
    with start_process(*long_command, **environ) as first:
        wait_until(lambda: list(run.glob("train-checkpoint-*")), first)
        second = run_command(*long_command, **environ)
        assert (second.returncode, first.poll()) == (2, None)
        assert "Another process is working" in second.stderr
        first.send_signal(signal.SIGINT)
        stderr = first.communicate(timeout=60)[1]
    assert first.returncode == 130
    assert "Interrupted" in stderr
    assert "Traceback" not in stderr
    with start_process(*long_command, **environ) as resumed:
        step = max(read_checkpoint_steps(run).values())
        assert parse_resumed_step(next(line for line in resumed.stderr if "Resuming" in line)) == step


def test_a_full_disk_at_each_file_in_turn_stops_cleanly_and_the_run_resumes(
    tmp_path, tiny_config, monkeypatch
):
    run, failed_names = tmp_path / "run", set()

    def sync(_):
        [partial] = run.rglob("*.partial")
        if (name := partial.name.split(".")[1:-2]) and tuple(name) not in failed_names:
            failed_names.add(tuple(name))
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync)
    errors = []
    while len(errors) < 100 and not (run / runner.STAGES[-1].record_name).exists():
        try:
            insight_toolkit.run(tiny_config | SHORT_RUN_OVERRIDES, run)
        except UserError as error:
            errors.append(str(error))
    assert len(errors) == len(failed_names) > 20
    assert not (run / "backups").exists()
    assert all("No space left on device" in error for error in errors)
    assert (
        insight_toolkit.load(run).policy_text == RunDirectory.open(run).read_json("evaluation.json")["policy"]
    )


def test_a_nan_loss_keeps_good_checkpoints_and_a_truncated_one_is_skipped(tmp_path, tiny_config, monkeypatch):
    assert checkpoints.INTERVAL_SECONDS <= 60
    monkeypatch.setattr(checkpoints, "INTERVAL_SECONDS", 0)
    run, config = tmp_path / "run", tiny_config | SHORT_RUN_OVERRIDES | {"steps": 10_000}
    directory = insight_toolkit.run(config, run, until="pretrain")
    original_call, call_counter = RewardTransform.__call__, count()

    def transform_rewards(self, result):
        # The rollouts have 32 steps of two vector environments, so the fourth gets NaN rewards.
        return original_call(self, result) * (1 if next(call_counter) < 250 else float("nan"))

    with monkeypatch.context() as patch, pytest.raises(UserError, match="NaN"):
        patch.setattr(RewardTransform, "__call__", transform_rewards)
        insight_toolkit.run(config, run)
    (older, older_step), (newer, _) = read_checkpoint_steps(run).items()
    for name in (older, newer):
        assert all(tensor.isfinite().all() for tensor in directory.read_tensors(name).values())

    directory.write_bytes(newer, directory.read_bytes(newer)[:-100])
    insight_toolkit.run(config, run, until="train", progress=(progress := RecordingProgress()))
    assert parse_resumed_step(progress.text) == older_step


def test_the_same_seed_gives_the_same_policy_in_another_process(tmp_path, command, environ, trained_run):
    assert run_command(*command, "--until", "extract", **environ, PYTHONHASHSEED="1").returncode == 0
    assert (tmp_path / "run/policy.txt").read_text() == (trained_run / "policy.txt").read_text()
