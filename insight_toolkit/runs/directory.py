"""Opening and creating run directories."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from insight_toolkit import registry
from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.common.files import FileStore
from insight_toolkit.config import RunConfig
from insight_toolkit.runs import metrics, migrations, zoo
from insight_toolkit.runs.artifacts import CONFIG, MARKER, Evaluation


class RunDirectory(FileStore):
    """The files of one run at `path`, and its `config`."""

    def __init__(self, path: Path, config: RunConfig, read_only: bool = False) -> None:
        super().__init__(path, read_only)
        self.config = config
        self._metric_writers: list[metrics.MetricWriter] = []

    @classmethod
    def open(cls, run: str | Path) -> Self:
        """Open the directory `run`, or `zoo:NAME`, as untrusted data. Raises `UserError` if it is no run.

        Its `llm` and loggers are disabled: only the user may decide where their keys and data are sent.
        So is its `teacher`, whose options name code or a pickle.
        """
        is_zoo_agent = isinstance(run, str) and run.startswith("zoo:")
        path = zoo.get_agent_path(str(run)) if is_zoo_agent else Path(run).expanduser()
        if not os.path.isfile(path / MARKER):  # noqa: PTH113 (unlike Path's, it never raises)
            raise UserError(_describe_missing_run(path))
        config = migrations.read_config(FileStore(path))
        registry.discover_components()  # A plugin may register the run's game as it loads.
        disabled = {"llm": None, "teacher": None, "tensorboard": False, "wandb": False}
        return cls(path, config.model_copy(update=disabled), is_zoo_agent)

    @classmethod
    def create(cls, path: str | Path, config: RunConfig) -> Self:
        """Create a run directory at `path`, or return the one that exists there with an equal `config`."""
        directory = cls(Path(path).expanduser(), config)
        directory.check_config_matches()
        with directory.lock():
            directory.check_config_matches()  # Another process may have written before the lock.
            if not directory.has_file(MARKER):
                migrations.write_marker(directory)
            if not directory.has_file(CONFIG):
                migrations.write_config(directory, config)
        return directory

    def check_config_matches(self) -> None:
        """Raise `UserError` unless the directory is empty, or a run of this config with no more `steps`."""
        names = self.list_names()
        if names and MARKER not in names:
            raise UserError(f"{self.path} contains other files and is not a run. Choose another --out.")
        if CONFIG not in names:
            return
        stored = migrations.add_new_options(migrations.read_config(self), self.config)
        settings = stored.get_settings() | {"steps": max(stored.steps, self.config.steps)}
        if changes := migrations.describe_changes(settings, self.config.get_settings()):
            raise UserError(
                "\n".join([f"{self.path} contains a run with another config:", *changes])
                + f"\nChoose another --out, or resume: insight run {self.path / CONFIG} --out {self.path}"
            )

    @contextmanager
    def mirror_metrics(self) -> Iterator[None]:
        """Inside this context, metrics also go to TensorBoard and W&B if the config enables them.

        They also receive the score of the evaluation, if there is one when the context ends.
        """
        writers = self._metric_writers
        with ExitStack() as stack:
            stack.callback(writers.clear)
            if self.config.tensorboard:
                writers.append(stack.enter_context(metrics.open_tensorboard_writer(self)))
            if self.config.wandb:
                writers.append(
                    stack.enter_context(metrics.open_wandb_writer(self, self.config.get_settings()))
                )
            yield
            if writers and (evaluation := Evaluation.read(self)):
                for write_row in writers:
                    write_row({"stage": "evaluate", "score": evaluation.mean, "terms": evaluation.terms})

    def log_metrics(self, stage: str, **scalars: Any) -> None:
        """Append a row with `stage` and `scalars` to metrics.jsonl."""
        row = {"stage": stage} | {key: metrics.to_json_scalar(value) for key, value in scalars.items()}
        metrics.append_row(self, row)
        for write_row in self._metric_writers:
            write_row(row)

    def read_metrics(self) -> list[dict[str, Any]]:
        return metrics.read_rows(self)


def _describe_missing_run(path: Path) -> str:
    if os.path.exists(path):  # noqa: PTH110
        return f"{path} is not a run directory: it has no {MARKER}."
    candidates = [str(marker.parent) for marker in path.parent.glob(f"*/{MARKER}")]
    candidates += [str(marker.parent) for marker in Path("runs").glob(f"*/{MARKER}")]
    candidates += [f"zoo:{name}" for name in zoo.list_agents()]
    return f"There is no run directory at {path}.{format_suggestion(str(path), candidates)}"


class OutputStore(FileStore):
    """Where commands write: the run directory, or for a read-only zoo agent the working directory, with the
    agent's name as a prefix (`pong-report.html`)."""

    def __init__(self, directory: RunDirectory) -> None:
        super().__init__(Path() if directory.read_only else directory.path)
        self._prefix = f"{directory.path.name}-" if directory.read_only else ""

    def get_path(self, name: str) -> Path:
        return super().get_path(self._prefix + name)

    def require_file(self, name: str) -> Path:
        super().require_file(name)
        return self.get_path(name)
