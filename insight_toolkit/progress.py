"""Progress reporting: the callback interface, its plain-text implementation and its link to `logging`.

Code in the package logs messages with `logging` and reports counts with `get_progress().update`. Both reach
the `Progress` that `report_progress` made current.
"""

import logging
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from insight_toolkit.common.text import escape_control_characters

LINE_INTERVAL_SECONDS = 10
SPEED_WINDOW_SECONDS = 60


class Progress:
    """Receives the progress of a run. The base class ignores it."""

    def start(self, stage: str) -> None:
        """Called when the stage named `stage` begins."""

    def update(self, done: int, total: int, unit: str, score: float | None = None) -> None:
        """Called when `done` of `total` units, such as "steps", are finished. `score` is a recent mean."""

    def say(self, message: str) -> None:
        """Called with each log `message` of the package, as plain text."""


_current_progress: ContextVar[Progress] = ContextVar("progress")
_logger = logging.getLogger("insight_toolkit")


def get_progress() -> Progress:
    """Return the current `Progress`, or a silent one outside `report_progress`."""
    return _current_progress.get(Progress())


class _ProgressHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        get_progress().say(record.getMessage())


_logger.addHandler(_ProgressHandler())


@contextmanager
def report_progress(progress: Progress) -> Iterator[None]:
    """Send counts, and log records from the level INFO up, to `progress` inside this context."""
    token, previous_level = _current_progress.set(progress), _logger.level
    _logger.setLevel(min(logging.INFO, _logger.getEffectiveLevel()))
    try:
        yield
    finally:
        _logger.setLevel(previous_level)
        _current_progress.reset(token)


def format_duration(seconds: float) -> str:
    minutes, remainder = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {remainder} s" if minutes else f"{remainder} s"


class LineProgress(Progress):
    """Prints a line to standard error when a stage starts and ends, and every few seconds in between."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self.stage = self.unit = ""
        self.start_time = self.last_line_time = clock()
        self.score: float | None = None
        self.history: deque[tuple[float, int]] = deque()

    def start(self, stage: str) -> None:
        self.finish()
        self.stage, self.unit, self.score = stage, "", None
        self.start_time = self.last_line_time = self.clock()
        self.show_status("started", None)

    def finish(self) -> None:
        if self.stage:
            self.say(f"{self.stage}: done in {format_duration(self.clock() - self.start_time)}")
        self.stage = ""

    def update(self, done: int, total: int, unit: str, score: float | None = None) -> None:
        now = self.clock()
        if unit != self.unit or done < self.history[-1][1]:
            self.history.clear()
        self.unit = unit
        self.score = self.score if score is None else score
        self.history.append((now, done))
        while len(self.history) > 2 and now - self.history[1][0] > SPEED_WINDOW_SECONDS:
            self.history.popleft()
        parts = [f"{done:,}/{total:,} {unit}"]
        if self.score is not None:
            parts.append(f"score {self.score:.1f}")
        # Speed is measured from the first update, because a resumed stage does not start at zero.
        window_time, window_done = self.history[0]
        if done > window_done and now > window_time:
            speed = (done - window_done) / (now - window_time)
            parts.append(f"{speed:,.0f} {unit}/s" if speed >= 10 else f"{speed:.2g} {unit}/s")
            parts.append(f"{format_duration(max(total - done, 0) / speed)} left")
        self.show_status(", ".join(parts), done / max(total, 1))

    def show_status(self, status: str, fraction: float | None) -> None:
        if fraction is None or self.clock() - self.last_line_time >= LINE_INTERVAL_SECONDS:
            self.last_line_time = self.clock()
            self.say(f"{self.stage}: {status}" if self.stage else status)

    def say(self, message: str) -> None:
        print(escape_control_characters(message), file=sys.stderr, flush=True)
