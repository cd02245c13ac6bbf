"""The seconds that each stage of a short run takes, and each command on it, in a subprocess and in-process.

    python benchmarks/commands.py bowling asterix

Run it on an idle machine. Episodes are cut off after a minute of play, so that their length does not count.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import typer
from typer.testing import CliRunner

import insight_toolkit
from insight_toolkit.cli import app
from insight_toolkit.pipeline.runner import STAGES
from insight_toolkit.runs.artifacts import get_stage_record_name

SHORT_RUN_OVERRIDES = ["steps=60000", "rules.max_frames=3600", "evaluate.episodes=6", "extract.games=2"]
SINGLE_SIZE_OVERRIDES = ["extract.sizes=[100]", "symbolic.options.rounds={}"]
COMMANDS = ["evaluate", "explain", "report", "play", "export", "ladder"]


def run_in_subprocess(arguments: list[str]) -> None:
    subprocess.run([sys.executable, "-m", "insight_toolkit", *arguments], check=True, capture_output=True)


def run_in_process(arguments: list[str]) -> None:
    """Excludes the time of imports, which the run has already done."""
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(result.output)


def main(games: list[str]) -> None:
    for game in games:
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory = insight_toolkit.run(
                game, Path(temporary_directory, "run"), overrides=SHORT_RUN_OVERRIDES + SINGLE_SIZE_OVERRIDES
            )
            seconds = {
                stage.name: directory.read_json(get_stage_record_name(stage.name))["seconds"]
                for stage in STAGES
            }
            for command in COMMANDS:
                for call in (run_in_subprocess, run_in_process):
                    start_time = time.perf_counter()
                    call([command, str(directory.path)])
                    seconds[f"{command} {call.__name__}"] = round(time.perf_counter() - start_time, 1)
            variable_count = len(insight_toolkit.load(directory.path).variables)
        print(json.dumps({"game": game, "variables": variable_count, **seconds}), flush=True)


if __name__ == "__main__":
    typer.run(main)
