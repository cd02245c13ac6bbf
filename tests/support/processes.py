"""Runs `insight` in a subprocess, in which a plugin supplies the toy game."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from fake_plugins import HOOK, manifest, write_plugin

TOY_PLUGIN_SOURCE = f"""
import toy_games
from insight_toolkit.runs import checkpoints

checkpoints.INTERVAL_SECONDS = 0.2
{HOOK}
"""
FAILING_ALGORITHM_SOURCE = """
from insight_plugins.algorithms.ppo import Ppo

class Fragile(Ppo):
    def trainer(self, extra):
        raise RuntimeError("It broke on purpose")
"""
SHORT_RUN_OVERRIDES = {"steps": 4000, "pretrain": {"batches": 40}, "explain": {"steps": 60}}
"""Overrides of the tiny config, for tests in which the score does not matter."""


def make_toy_environ(directory):
    """Return the environment variables under which a process finds the toy game and `fragile`."""
    site = directory / "site"
    write_plugin(
        site,
        "toys",
        manifest("algorithm", "fragile", "toys.parts:Fragile"),
        TOY_PLUGIN_SOURCE,
        FAILING_ALGORITHM_SOURCE,
    )
    return {"PYTHONPATH": os.pathsep.join([str(site), str(Path(__file__).parent)]), "OMP_NUM_THREADS": "1"}


def write_yaml(path, data):
    path.write_text(json.dumps(data))
    return path


@contextmanager
def start_process(*arguments, **variables):
    command = [sys.executable, "-m", "insight_toolkit", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | variables, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def run_command(*arguments, **variables):
    with start_process(*arguments, **variables) as process:
        stdout, stderr = process.communicate(timeout=900)
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def wait_until(condition, process):
    """Return the first true result of `condition`, and fail if `process` exits first."""
    deadline = time.monotonic() + 600
    while not (result := condition()):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
