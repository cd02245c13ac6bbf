"""Sweeps whose runs are finished: edited policies, and the directory that version 0.2.0 wrote."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import insight_toolkit
from insight_toolkit.cli import app
from insight_toolkit.pipeline.sweeps.grid import read_grid
from insight_toolkit.pipeline.sweeps.jobs import adopt_migrated_config
from insight_toolkit.pipeline.sweeps.results import read_run_result
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.artifacts import PolicyIndex, activate_policy

ALWAYS_LEFT = "logit_A0 = 0\nlogit_A1 = 1\nlogit_A2 = 0\n"


def read_result(run):
    return read_run_result(run.parent, run.name, "Catch-v0", 0)


def evaluate_again(run):
    insight_toolkit.run(run / "config.yaml", run, until="evaluate")


@pytest.mark.parametrize("has_copy", [True, False])
def test_an_evaluated_edit_is_marked_and_does_not_change_the_result(run_copy, has_copy):
    expected = read_result(run_copy)
    assert not (expected.is_edited or expected.learned_nothing)
    if not has_copy:
        shutil.rmtree(run_copy.parent / "scores")
    (run_copy / "policy.txt").write_text(ALWAYS_LEFT)
    evaluate_again(run_copy)
    assert json.loads((run_copy / "evaluation.json").read_text())["mean"] < expected.metrics["score"]
    result = read_result(run_copy)
    assert (result.metrics, result.is_edited, result.learned_nothing) == (expected.metrics, True, False)


def test_switching_to_another_size_counts_as_an_edit(run_copy):
    expected, directory = read_result(run_copy), RunDirectory.open(run_copy)
    index = PolicyIndex.read(directory)
    directory.write_text("ladder/3.txt", ALWAYS_LEFT)
    entry = index.rungs[0].model_copy(update={"size": 3})
    index.model_copy(update={"rungs": (entry, *index.rungs)}).write(directory)
    activate_policy(directory, 3)
    evaluate_again(run_copy)
    result = read_result(run_copy)
    assert (result.metrics, result.is_edited) == (expected.metrics, True)


def test_a_policy_that_was_learned_again_replaces_the_copy(run_copy):
    read_result(run_copy)
    for path in (run_copy / "policy.txt", *run_copy.glob("ladder/*")):
        path.write_text(ALWAYS_LEFT)
    evaluate_again(run_copy)
    result = read_result(run_copy)
    assert result.metrics["score"] < 0
    assert (result.is_edited, result.learned_nothing) == (False, True)


def test_a_released_sweep_is_finished_and_stays_so_after_an_invalid_edit(tmp_path):
    """Version 0.2.0 wrote the fixture. Its binary files were removed, and report.html was emptied."""
    directory = shutil.copytree(Path(__file__).with_name("released_sweep"), tmp_path / "sweep")
    [run] = directory.glob("catch-*")
    score = json.loads((run / "evaluation.json").read_text())["mean"]
    for edited in ("0", "1"):
        result = CliRunner().invoke(app, ["sweep", str(directory / "sweep.yaml"), "--out", str(directory)])
        assert (result.exit_code, "1 runs, 1 already done" in result.stderr) == (0, True)
        [row] = csv.DictReader((directory / "runs.csv").read_text().splitlines())
        assert (row["folder"], float(row["score"]), row["edited"]) == (run.name, score, edited)
        (run / "policy.txt").write_text("logit_A0 = (")
    assert "1 edited" in result.stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [("", False), ("  variables: {last_action: true}", True), ("  label: {every: 2}", True)],
)
def test_an_old_run_keeps_a_migrated_setting_unless_the_sweep_sets_it_or_another_differs(
    tmp_path, line, expected
):
    directory = shutil.copytree(Path(__file__).with_name("released_sweep"), tmp_path / "sweep")
    [run], sweep = directory.glob("catch-*"), directory / "sweep.yaml"
    # Format 1 had no variables.last_action, and its migration sets that to false.
    (run / "run.json").write_text('{"format": 1}')
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("  last_action: true\n", ""))
    sweep.write_text(sweep.read_text().replace("config:", f"config:\n{line}"))
    [cell] = read_grid(sweep).cells
    assert (
        adopt_migrated_config(cell.configs[0], cell.explicit_keys, directory).variables.last_action
        is expected
    )
