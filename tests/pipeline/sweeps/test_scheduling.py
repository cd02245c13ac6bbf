"""Whole sweeps of the toy game, in local processes."""

import csv
import importlib
import signal
from functools import partial

import psutil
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
from insight_toolkit.common.options import Options
from insight_toolkit.pipeline import runner
from insight_toolkit.pipeline.validation import load_run_config

pytestmark = pytest.mark.slow


@pytest.fixture
def shared_config(tiny_config):
    del tiny_config["env"]
    return tiny_config | SHORT_RUN_OVERRIDES


def test_a_sweep_shares_stages_survives_a_failure_and_skips_what_is_done(tmp_path, shared_config):
    output_directory, environ = tmp_path / "out", make_toy_environ(tmp_path)
    settings = {"algorithm": ["ppo", "fragile"]}
    sweep = {
        "games": "Catch-v0",
        "seeds": 1,
        "config": shared_config,
        "settings": settings,
        "resources": {"cpus": 1},
    }
    command = "sweep", write_yaml(tmp_path / "s.yaml", sweep), "--out", output_directory

    result = run_command(*command, **environ)
    assert result.returncode == 1, result.stderr
    assert "1/1" in result.stdout
    assert "0/1" in result.stdout
    runs = list(csv.DictReader((output_directory / "runs.csv").read_text().splitlines()))
    assert [run["error"] for run in runs] == ["", "RuntimeError: It broke on purpose"]
    logs = "".join(path.read_text() for path in (output_directory / "logs").iterdir())
    assert (logs.count("record: started"), logs.count("\ntrain: started")) == (1, 2)

    standalone_run = insight_toolkit.run(
        shared_config | {"env": "Catch-v0", "seed": 1}, tmp_path / "alone", until="evaluate"
    )
    assert insight_toolkit.load(output_directory / runs[0]["folder"]).policy_text == standalone_run.read_text(
        "policy.txt"
    )
    assert float(runs[0]["score"]) == pytest.approx(
        standalone_run.read_json("evaluation.json")["mean"], abs=1e-3
    )

    settings["algorithm"].pop()
    write_yaml(tmp_path / "s.yaml", sweep)
    rerun = run_command(*command, **environ)
    assert rerun.returncode == 0
    assert "1 runs, 1 already done" in rerun.stderr
    assert sum(path.stat().st_size for path in (output_directory / "logs").iterdir()) == len(logs.encode())


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL], ids=lambda value: value.name)
def test_a_killed_worker_is_retried_and_none_outlives_its_sweep(tmp_path, shared_config, signal_number):
    sweep = write_yaml(
        tmp_path / "s.yaml", {"games": "Catch-v0", "seeds": 0, "config": shared_config | {"steps": 1e9}}
    )
    with start_process("sweep", sweep, "--out", tmp_path / "out", **make_toy_environ(tmp_path)) as process:
        wait_until(lambda: list(tmp_path.glob("out/*/train-checkpoint-*")), process)
        [first] = psutil.Process(process.pid).children()
        first.kill()
        [log] = tmp_path.glob("out/logs/*")
        wait_until(lambda: "Resuming from step" in log.read_text(), process)
        [second] = psutil.Process(process.pid).children()
        process.send_signal(signal_number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    psutil.wait_procs([second], timeout=20)
    assert not second.is_running() or second.status() == psutil.STATUS_ZOMBIE


def test_no_stage_reads_a_setting_that_sharing_ignores(tmp_path, shared_config, monkeypatch):
    config = load_run_config(shared_config | {"env": "Catch-v0"})
    prefixes = {id(value): f"{key}." for key, value in config if isinstance(value, Options)}
    prefixes[id(config)] = ""
    accessed_keys = {stage.name: set() for stage in runner.STAGES}

    def run_recording_access(run_stage, keys, directory):
        def get_attribute(self, name):
            if id(self) in prefixes:
                keys.add(prefixes[id(self)] + name)
            return object.__getattribute__(self, name)

        with monkeypatch.context() as patch:
            patch.setattr(Options, "__getattribute__", get_attribute)
            run_stage(directory)

    for name, keys in accessed_keys.items():
        module = importlib.import_module(f"insight_toolkit.pipeline.stages.{name}")
        monkeypatch.setattr(module, "run_stage", partial(run_recording_access, module.run_stage, keys))
    runner.run_pipeline(config, tmp_path / "run")
    assert "train.horizon" in accessed_keys["train"]
    for stage in runner.STAGES:
        accessed_settings = accessed_keys[stage.name] & config.get_settings().keys()
        assert accessed_settings <= runner.get_stage_settings(stage, config).keys(), stage.name
