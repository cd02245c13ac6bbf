"""Runs a sweep's jobs, each once its parent has finished. A failure stops only its descendants."""

import logging
from collections import defaultdict
from concurrent.futures import FIRST_COMPLETED, wait
from itertools import chain
from pathlib import Path

from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.config import RunConfig
from insight_toolkit.pipeline.sweeps import executors
from insight_toolkit.pipeline.sweeps.export import write_results
from insight_toolkit.pipeline.sweeps.grid import Grid
from insight_toolkit.pipeline.sweeps.jobs import (
    LAST_STAGE,
    Job,
    adopt_migrated_config,
    find_directory_name,
    plan_jobs,
)
from insight_toolkit.pipeline.sweeps.results import CellResult, RunResult, read_run_result
from insight_toolkit.progress import get_progress
from insight_toolkit.runs.migrations import FORMAT

logger = logging.getLogger(__name__)


def run_sweep(grid: Grid, output_directory: Path, ray_address: str | None) -> list[CellResult]:
    """Run the pending jobs of `grid`, locally if `ray_address` is None, and write the results of all runs."""
    files = FileStore(output_directory.absolute())
    if (names := files.list_names()) and executors.SWEEP_MARKER not in names:
        raise UserError(f"{output_directory} is neither empty nor a sweep directory. Choose another --out.")
    if ray_address is None:
        executor = executors.open_local_executor(files.path, grid.resources)
    else:
        executor = executors.open_ray_executor(files.path, grid.resources, ray_address)
    with executor as submit_job, files.lock():
        files.write_json(executors.SWEEP_MARKER, {"format": FORMAT})
        cell_configs = [
            [adopt_migrated_config(config, cell.explicit_keys, files.path) for config in cell.configs]
            for cell in grid.cells
        ]
        configs = list(chain.from_iterable(cell_configs))
        jobs = plan_jobs(configs, files.path)
        done_count = len(configs) - sum(job.until == LAST_STAGE.name for job in jobs)
        logger.info("%d runs, %d already done. Logs: %s", len(configs), done_count, output_directory / "logs")
        errors = run_jobs(jobs, submit_job)

        def read_result(config: RunConfig) -> RunResult:
            name = find_directory_name(config, files.path)
            if name in errors:
                return RunResult(config.seed, name, error=errors[name])
            return read_run_result(files.path, name, config.env, config.seed)

        cells = [
            CellResult(cell.env, cell.settings, list(map(read_result, seed_configs)))
            for cell, seed_configs in zip(grid.cells, cell_configs, strict=True)
        ]
        write_results(cells, files)
    return cells


def run_jobs(jobs: list[Job], submit_job: executors.SubmitJob) -> dict[str, str]:
    """Run `jobs` in dependency order. Return the error message of each that failed, by its name."""
    names = {job.name for job in jobs}
    children: dict[str | None, list[Job]] = defaultdict(list)
    for job in jobs:
        children[job.parent.name if job.parent and job.parent.name in names else None].append(job)
    errors: dict[str, str] = {}

    def mark_failed(job: Job, error: str) -> None:
        errors[job.name] = error
        for child in children[job.name]:
            mark_failed(child, error)

    running, finished_count = {submit_job(job): job for job in children[None]}, 0
    while running:
        get_progress().update(finished_count + len(errors), len(jobs), "jobs")
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            job, exception = running.pop(future), future.exception()
            error = (
                " ".join(f"{type(exception).__name__}: {exception}".split()) if exception else future.result()
            )
            if error is None:
                finished_count += 1
                logger.info("%s: done", job.name)
                running.update({submit_job(child): child for child in children[job.name]})
            else:
                logger.error("%s failed (see %s): %s", job.name, job.log_name, error)
                mark_failed(job, error)
    return errors
