"""metrics.jsonl, one JSON object a line, and the writers that mirror it."""

import json
import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from insight_toolkit.common.errors import UserError
from insight_toolkit.common.files import FileStore
from insight_toolkit.runs.artifacts import METRICS, TENSORBOARD

type MetricWriter = Callable[[dict[str, Any]], None]
"""Receives each row of the metrics."""


def append_row(files: FileStore, row: dict[str, Any]) -> None:
    line = json.dumps(row).encode() + b"\n"
    with files.guard_write(METRICS) as path, path.open("a+b") as file:
        if size := file.seek(0, os.SEEK_END):
            file.seek(size - 1)
            if file.read(1) != b"\n":
                # A full disk or a power cut left a partial line, which would corrupt this one.
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
        file.write(line)


def read_rows(files: FileStore) -> list[dict[str, Any]]:
    """Return the valid rows, except those whose steps a resumed run has repeated."""
    rows = []
    for line in files.read_text(METRICS).splitlines() if files.has_file(METRICS) else ():
        with suppress(ValueError, RecursionError):
            if isinstance(row := json.loads(line), dict):
                rows.append(row)
    kept = []
    min_steps: dict[str, float] = {}
    for row in reversed(rows):
        stage, step = str(row.get("stage")), row.get("step")
        if isinstance(step, int | float):
            if step > min_steps.get(stage, math.inf):
                continue
            min_steps[stage] = step
        kept.append(row)
    return kept[::-1]


def write_rows(files: FileStore, rows: Iterable[dict[str, Any]]) -> None:
    files.write_text(METRICS, "".join(json.dumps(row) + "\n" for row in rows))


def remove_rows(files: FileStore, stages: Collection[str]) -> None:
    """Remove the rows of `stages`. TensorBoard's files cannot be edited, so they are removed as well."""
    rows = read_rows(files)
    if any(str(row.get("stage")) in stages for row in rows):
        for name in files.list_files(TENSORBOARD):
            files.remove(name)
        write_rows(files, [row for row in rows if str(row.get("stage")) not in stages])


def to_json_scalar(value: Any) -> Any:
    """Convert a tensor or NumPy scalar to a number, and NaN or infinity to None."""
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _get_scalars(row: dict[str, Any]) -> dict[str, float]:
    return {
        f"{row.get('stage')}/{key}": value for key, value in row.items() if isinstance(value, int | float)
    }


@contextmanager
def open_tensorboard_writer(files: FileStore) -> Iterator[MetricWriter]:
    """Yield a writer of event files in the run directory. The first file starts with the existing rows."""
    from torch.utils.tensorboard import SummaryWriter

    def write_row(row: dict[str, Any]) -> None:
        scalars = _get_scalars(row)
        step = scalars.pop(f"{row.get('stage')}/step", 0)
        with files.guard_write(TENSORBOARD):
            for tag, value in scalars.items():
                writer.add_scalar(tag, value, step)
            writer.flush()

    unwritten_rows = [] if files.list_files(TENSORBOARD) else read_rows(files)
    with files.guard_write(TENSORBOARD) as path:
        writer = SummaryWriter(path)
    with writer:
        for row in unwritten_rows:
            write_row(row)
        yield write_row


@contextmanager
def open_wandb_writer(files: FileStore, settings: dict[str, Any]) -> Iterator[MetricWriter]:
    """Yield a writer to a new W&B run that has `settings` and the existing rows.

    W&B keeps its files outside the run directory, since it would read a server address from there.
    """
    import wandb

    def write_row(row: dict[str, Any]) -> None:
        if (stage := str(row.get("stage"))) not in stages:
            stages.add(stage)
            run.define_metric(f"{stage}/*", step_metric=f"{stage}/step" if "step" in row else None)
        run.log(_get_scalars(row))

    stages: set[str] = set()
    try:
        run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "insight-toolkit"),
            name=os.environ.get("WANDB_NAME", files.path.resolve().name),
            config=settings,
            reinit="create_new",
            settings=wandb.Settings(console="off"),
        )
    except wandb.Error as error:
        raise UserError(
            f"Weights & Biases could not start: {error}\nRun `wandb login`, or set WANDB_MODE=offline."
        ) from error
    with run:
        for row in read_rows(files):
            write_row(row)
        yield write_row
