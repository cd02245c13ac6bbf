"""Progress on standard error: a live bar in a terminal, and plain lines anywhere else."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from insight_toolkit.common.text import escape_control_characters
from insight_toolkit.progress import LineProgress, Progress, report_progress


class BarProgress(LineProgress):
    """Shows the status in a Rich progress bar, `display`, and prints log messages above it."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        self.display = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", style="bold", markup=False),
            progress.BarColumn(bar_width=None),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=Console(stderr=True, markup=False, highlight=False, emoji=False),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._task_id = self.display.add_task("", total=1, status="")

    def show_status(self, status: str, fraction: float | None) -> None:
        if fraction is None:
            self.display.reset(self._task_id, description=self.stage, status="")
        else:
            # Rich stops the spinner at 1, and the stage may still be running then.
            status = escape_control_characters(status)
            self.display.update(self._task_id, completed=min(fraction, 0.999), status=status)

    def say(self, message: str) -> None:
        self.display.console.print(escape_control_characters(message))


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield the `Progress` that suits standard error, and make it current inside this context."""
    with ExitStack() as stack:
        progress = LineProgress()
        if sys.stderr.isatty():
            progress = BarProgress()
            stack.enter_context(progress.display)
        stack.enter_context(report_progress(progress))
        yield progress
        progress.finish()
