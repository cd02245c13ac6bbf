"""The process that runs one job. It reads the job from standard input, and exits when that closes."""

import os
import sys
import threading
import traceback
from pathlib import Path

from insight_toolkit.common.errors import UserError
from insight_toolkit.pipeline import runner
from insight_toolkit.pipeline.reuse import copy_stages
from insight_toolkit.pipeline.sweeps.executors import JOB_FAILED_STATUS
from insight_toolkit.pipeline.sweeps.jobs import Job
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.progress import LineProgress


def run_job(job: Job, sweep_directory: Path) -> None:
    """Run `job` in its subdirectory of `sweep_directory`, and print its progress to standard error."""
    config = load_run_config(job.config.model_dump(mode="json"))  # This machine may lack one of its plugins.
    if job.parent and not job.is_finished(sweep_directory, job.parent.until):
        copy_stages(sweep_directory / job.parent.name, sweep_directory / job.name, config, job.parent.until)
    progress = LineProgress()
    runner.run_pipeline(config, sweep_directory / job.name, job.until, progress)
    progress.finish()


def exit_when_stdin_closes() -> None:
    """Exit with the parent: a worker that outlived its sweep would keep the run directory locked."""
    # On Windows, loading a native library can hang while a thread is blocked on standard input (NumPy issue
    # 24290). So the thread reads a duplicate of the pipe, and standard input becomes the null device.
    pipe = os.dup(0)
    with Path(os.devnull).open("rb") as null_device:
        os.dup2(null_device.fileno(), 0)

    def wait_and_exit() -> None:
        os.read(pipe, 1)
        os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()


def main() -> None:
    try:
        job = Job.model_validate_json(sys.stdin.readline())
        exit_when_stdin_closes()
        run_job(job, Path(sys.argv[1]))
    except UserError as error:
        print(" ".join(str(error).split()), file=sys.stderr)
        sys.exit(JOB_FAILED_STATUS)
    except Exception:
        traceback.print_exc()
        sys.exit(JOB_FAILED_STATUS)


if __name__ == "__main__":
    main()
