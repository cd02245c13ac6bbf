import os
import subprocess
import sys
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from insight_toolkit.common.errors import UserError
from insight_toolkit.config import RunConfig
from insight_toolkit.pipeline import runner
from insight_toolkit.pipeline.sweeps.executors import (
    JOB_FAILED_STATUS,
    allocate_worker_slots,
    launch_job,
    open_ray_executor,
)
from insight_toolkit.pipeline.sweeps.grid import Resources
from insight_toolkit.pipeline.sweeps.jobs import plan_jobs
from insight_toolkit.pipeline.sweeps.scheduling import run_jobs
from insight_toolkit.runs import RunDirectory

CONFIGS = [
    RunConfig(env="ALE/Pong-v5", steps=100),
    RunConfig(env="ALE/Pong-v5", steps=100, evaluate={"episodes": 1}),
    RunConfig(env="ALE/Pong-v5", steps=200),
    RunConfig(env="ALE/Pong-v5", steps=100, seed=1),
]


def get_stage_ranges(jobs):
    return [(job.parent and job.parent.until, job.until) for job in jobs]


def mark_finished(job, sweep_directory, until):
    directory = RunDirectory.create(sweep_directory / job.name, job.config)
    for stage in runner.get_stages_until(until):
        directory.write_json(stage.record_name, {"settings": {}, "policy": None})


def test_runs_share_stages_up_to_their_first_difference(tmp_path):
    assert get_stage_ranges(plan_jobs(CONFIGS, tmp_path)) == [
        (None, "pretrain"),
        ("pretrain", "extract"),
        ("extract", "report"),
        ("extract", "report"),
        ("pretrain", "report"),
        (None, "report"),
    ]


def test_a_shared_stage_that_no_run_still_needs_is_not_run(tmp_path):
    jobs = plan_jobs(CONFIGS[1:3], tmp_path)
    mark_finished(jobs[1], tmp_path, "train")
    assert get_stage_ranges(plan_jobs(CONFIGS[1:3], tmp_path)) == [
        (None, "pretrain"),
        (None, "report"),
        ("pretrain", "report"),
    ]
    mark_finished(jobs[2], tmp_path, "pretrain")
    assert get_stage_ranges(plan_jobs(CONFIGS[1:3], tmp_path)) == [(None, "report"), (None, "report")]


def test_a_failure_stops_only_the_jobs_that_depend_on_it(tmp_path):
    jobs, started = plan_jobs(CONFIGS, tmp_path), []

    def submit_job(job):
        started.append(job)
        future = Future()
        if job.until == "extract":
            future.set_exception(OSError("node\nlost"))
        else:
            future.set_result(None)
        return future

    assert run_jobs(jobs, submit_job) == {job.name: "OSError: node lost" for job in jobs[1:4]}
    assert sorted(map(jobs.index, started)) == [0, 1, 4, 5]


def test_a_node_without_the_sweep_directory_returns_an_error(tmp_path):
    assert "Every node must mount" in launch_job(
        plan_jobs(CONFIGS, tmp_path)[0], tmp_path / "absent", tmp_path, {}
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("cpus", "gpus", "threads", "visible"),
    [
        (4, 0, "4", ["", ""]),
        (16, 0, "8", [""]),
        (1, 1, "1", ["4", "7"]),
        (2, 0.25, "2", ["4", "7", "4", "7"]),
    ],
)
def test_local_runs_fit_the_cores_and_gpus(cpus, gpus, threads, visible):
    slots = allocate_worker_slots(Resources(cpus=cpus, gpus=gpus), 8, ["4", "7"])
    assert slots == [{"OMP_NUM_THREADS": threads, "CUDA_VISIBLE_DEVICES": gpu_id} for gpu_id in visible]


def test_requesting_a_missing_gpu_is_an_error():
    with pytest.raises(UserError, match="finds no GPU"):
        allocate_worker_slots(Resources(gpus=1), 8, [])


@pytest.mark.parametrize(
    ("status", "attempt_count", "message"),
    [(JOB_FAILED_STATUS, 1, "attempt"), (1, 3, "The worker died 3 times, last with exit status 1.")],
)
def test_a_positive_exit_status_is_retried_unless_the_job_raised(
    tmp_path, monkeypatch, status, attempt_count, message
):
    """On Windows, a killed process has a positive exit status."""
    popen, command = subprocess.Popen, [sys.executable, "-c", f"print('attempt'); exit({status})"]
    monkeypatch.setattr(subprocess, "Popen", lambda _, **options: popen(command, **options))
    job = plan_jobs(CONFIGS, tmp_path)[0]
    (tmp_path / "sweep.json").write_text("{}")
    assert launch_job(job, tmp_path, tmp_path, {}).startswith(message)
    assert (tmp_path / job.log_name).read_text().count("attempt") == attempt_count


def test_ray_starts_without_usage_statistics_or_the_upload_of_the_working_directory(tmp_path, monkeypatch):
    environ_at_init = {}

    def record_environ(*_, **__):
        environ_at_init.update(os.environ)
        raise ConnectionError

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(init=record_environ, __spec__=True))
    with pytest.raises(UserError, match="Cannot join"), open_ray_executor(tmp_path, Resources(), "auto"):
        pass
    assert environ_at_init == {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
