"""Runs each job in a subprocess, on this machine or on a Ray cluster."""

import importlib.util
import logging
import os
import platform
import queue
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from insight_toolkit.common.devices import get_cpu_count
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.pipeline.sweeps.grid import Resources
from insight_toolkit.pipeline.sweeps.jobs import Job

logger = logging.getLogger(__name__)

SWEEP_MARKER = "sweep.json"
MAX_ATTEMPTS = 3
JOB_FAILED_STATUS = 70
"""A worker's exit status after an exception. The sign cannot tell that from a kill on Windows."""

type SubmitJob = Callable[[Job], Future[str | None]]
"""Starts a job. Its future holds the error message, or None on success."""


def launch_job(
    job: Job,
    sweep_directory: Path,
    working_directory: Path,
    environ: Mapping[str, str],
    stop_event: threading.Event | None = None,
) -> str | None:
    """Run `job` with the extra variables `environ` until `stop_event` is set. Return its error, or None."""
    if not (sweep_directory / SWEEP_MARKER).is_file():
        return f"{platform.node()} cannot access {sweep_directory}. Every node must mount it at that path."
    stop_event = stop_event or threading.Event()
    for _ in range(MAX_ATTEMPTS):
        with FileStore(sweep_directory).guard_write(job.log_name) as log_path, log_path.open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "insight_toolkit.pipeline.sweeps.worker", str(sweep_directory)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                cwd=working_directory if working_directory.is_dir() else sweep_directory,
                env={**os.environ, **environ, "PYTHONUTF8": "1"},
                # Only the sweep receives Ctrl-C, and it then stops its workers.
                process_group=0,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        with process:
            assert process.stdin
            with suppress(BrokenPipeError):
                process.stdin.write(job.model_dump_json().encode() + b"\n")
            while process.poll() is None and not stop_event.wait(0.1):
                pass
        if process.returncode == 0:
            return None
        if stop_event.is_set():
            return "The sweep was stopped."
        last_line = log_path.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
        if process.returncode == JOB_FAILED_STATUS:
            return last_line  # An exception would recur, whereas a killed worker resumes from its checkpoint.
    return (
        f"The worker died {MAX_ATTEMPTS} times, last with exit status {process.returncode}. "
        f"It may be out of memory. Its last output: {last_line}"
    )


def allocate_worker_slots(resources: Resources, cpu_count: int, gpu_ids: list[str]) -> list[dict[str, str]]:
    """Return the environment variables of each worker that fits `cpu_count` cores and the GPUs `gpu_ids`."""
    slot_count = max(cpu_count // resources.cpus, 1)
    visible_ids = [""] * slot_count
    if resources.gpus:
        if not gpu_ids:
            raise UserError(f"The sweep sets resources.gpus to {resources.gpus:g}, but torch finds no GPU.")
        visible_ids = (gpu_ids * min(int(1 / resources.gpus), slot_count))[:slot_count]
    thread_count = str(min(resources.cpus, cpu_count))
    return [{"OMP_NUM_THREADS": thread_count, "CUDA_VISIBLE_DEVICES": gpu_id} for gpu_id in visible_ids]


@contextmanager
def open_local_executor(sweep_directory: Path, resources: Resources) -> Iterator[SubmitJob]:
    """Yield a function that submits a job to this machine. Leaving the context stops the workers."""
    gpu_count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    gpu_ids = visible.split(",")[:gpu_count] if visible else list(map(str, range(gpu_count)))
    free_slots: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
    for slot in allocate_worker_slots(resources, get_cpu_count(), gpu_ids):
        free_slots.put(slot)
    stop_event = threading.Event()

    def launch_in_slot(job: Job) -> str | None:
        slot = free_slots.get()
        try:
            return launch_job(job, sweep_directory, Path.cwd(), slot, stop_event)
        finally:
            free_slots.put(slot)

    thread_pool = ThreadPoolExecutor(free_slots.qsize())
    try:
        yield lambda job: thread_pool.submit(launch_in_slot, job)
    finally:
        stop_event.set()
        thread_pool.shutdown(cancel_futures=True)


@contextmanager
def open_ray_executor(sweep_directory: Path, resources: Resources, address: str) -> Iterator[SubmitJob]:
    """Yield a function that submits a job to the cluster at `address`. Raises `UserError` if it is down."""
    if not importlib.util.find_spec("ray"):
        raise UserError("--ray needs Ray: install insight-toolkit with its [ray] extra.")
    if address != "auto":
        _check_reachable(address)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    # Under `uv run`, Ray would upload the working directory. It reads this variable on import.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError) as error:
        raise UserError(f"Cannot join the Ray cluster at {address}: {error}") from error
    try:
        cpus, gpus = resources.cpus, resources.gpus
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
            # Not an error, because an autoscaling cluster adds nodes only on demand.
            logger.warning(
                f"No node has the {cpus} CPUs and {gpus:g} GPUs that a run requests. "
                "Waiting for one to join; or press Ctrl-C and lower 'resources'."
            )
        task = ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=MAX_ATTEMPTS - 1)(launch_job)
        environ = {"OMP_NUM_THREADS": str(cpus)} | ({} if gpus else {"CUDA_VISIBLE_DEVICES": ""})
        yield lambda job: task.remote(job, sweep_directory, Path.cwd(), environ).future()
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Fail at once, because Ray retries an unreachable `address` for many minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise UserError(f"--ray takes the head node's HOST:PORT, or auto, not '{address}'.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise UserError(f"No Ray cluster answers at {address}: {error}.") from None
