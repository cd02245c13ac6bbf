"""Maintains the shipped agents.

python benchmarks/zoo.py ship runs/pong     copy a finished run's small files into the package, as zoo:GAME
python benchmarks/zoo.py score pong qbert   score shipped agents again, and store the result with them
"""

import shutil
import tempfile
from pathlib import Path

import typer

import insight_toolkit
from insight_toolkit.pipeline.runner import get_short_name
from insight_toolkit.runs import RunDirectory, artifacts, zoo

SHIPPED_FILES = [
    artifacts.MARKER,
    artifacts.CONFIG,
    artifacts.ENV_INFO,
    artifacts.OBJECT_CLASSES,
    artifacts.GAUGES,
    artifacts.BACKBONE,
    artifacts.FEATURES,
    artifacts.POLICY,
    artifacts.POLICY_INDEX,
    artifacts.EVALUATION,
    artifacts.METRICS,
    artifacts.CONTACT_SHEET,
]

app = typer.Typer()


@app.command("ship")
def ship_agent(run: Path) -> None:
    target = zoo.ZOO / get_short_name(RunDirectory.open(run).config.env)
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(run / artifacts.POLICIES, target / artifacts.POLICIES)
    for name in filter(lambda name: (run / name).exists(), SHIPPED_FILES):
        shutil.copyfile(run / name, target / name)
    print(target)


@app.command("score")
def score_agents(names: list[str]) -> None:
    for name in names:
        with tempfile.TemporaryDirectory() as temporary_directory:
            copy = Path(temporary_directory, name)
            zoo.copy_agent(name, copy)
            (copy / artifacts.get_stage_record_name("evaluate")).unlink(missing_ok=True)
            directory = insight_toolkit.run(copy / artifacts.CONFIG, copy, until="evaluate")
            shutil.copyfile(copy / artifacts.EVALUATION, zoo.ZOO / name / artifacts.EVALUATION)
            print(name, *artifacts.Evaluation.read(directory).summarize(), flush=True)


if __name__ == "__main__":
    app()
