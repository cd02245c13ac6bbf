import json

import pytest
from typer.testing import CliRunner

import insight_toolkit
from insight_toolkit.cli import app
from insight_toolkit.common.files import FileStore
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.artifacts import Evaluation
from insight_toolkit.runs.zoo import ZOO


def invoke_cli(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)])


def test_the_zoo_list_shows_each_agents_sticky_score_with_its_interval():
    rows = [line.split() for line in invoke_cli("zoo", "list").stdout.splitlines() if line.startswith("zoo:")]
    assert len(rows) == len(list(ZOO.iterdir()))
    for name, terms, *cells in rows:
        evaluation = Evaluation.read(RunDirectory.open(name))
        assert (int(terms), " ".join(cells[:3])) == (evaluation.terms, str(evaluation.sticky))


def test_a_copy_can_be_changed_and_the_shipped_agent_stays(tmp_path):
    shipped = insight_toolkit.load("zoo:pong").policy_text
    assert invoke_cli("zoo", "copy", "zoo:Pong", tmp_path / "mine").exit_code == 0
    assert insight_toolkit.load(tmp_path / "mine").policy_text == shipped
    assert invoke_cli("ladder", tmp_path / "mine", "--use", 25).exit_code == 0
    assert insight_toolkit.load(tmp_path / "mine").policy.terms <= 25
    assert insight_toolkit.load("zoo:pong").policy_text == shipped


def test_a_copy_never_overwrites_an_edit(tmp_path):
    (tmp_path / "policy.txt").write_text("mine")
    result = invoke_cli("zoo", "copy", "pong", tmp_path)
    assert (result.exit_code, "not empty" in result.output) == (2, True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("policy.txt", "mine")]


@pytest.mark.parametrize("content", [b"logit_A0 = 1", "logit_A0 = 1".encode("utf-16"), None])
def test_the_ladder_marks_an_edited_policy_and_restores_the_learned_one(run_copy, content):
    policy, size = run_copy / "policy.txt", json.loads((run_copy / "ladder.json").read_text())["chosen"]
    policy.write_text(policy.read_text() + "\n# A comment is not an edit.\n")
    assert invoke_cli("ladder", run_copy).stdout.count("in use") == 1
    policy.write_bytes(content) if content else policy.unlink()
    table = invoke_cli("ladder", run_copy).stdout
    assert "in use" not in table
    assert f"policy.txt {'was edited' if content else 'is missing'}. `--use {size}` restores" in table
    table = invoke_cli("ladder", run_copy, "--use", size).stdout
    assert (table.count("in use"), "restores" in table) == (1, False)


def test_the_ladder_marks_a_run_that_learned_nothing(run_copy):
    assert "Nothing was learned" not in invoke_cli("ladder", run_copy).stdout
    evaluation = json.loads((run_copy / "evaluation.json").read_text())
    evaluation["constant"]["mean"] = evaluation["mean"]
    (run_copy / "evaluation.json").write_text(json.dumps(evaluation))
    assert "Nothing was learned" in invoke_cli("ladder", run_copy).stdout


def test_the_ladder_does_not_switch_while_a_run_holds_the_lock(run_copy):
    (run_copy / "policy.txt").write_text("mine")
    size = json.loads((run_copy / "ladder.json").read_text())["chosen"]
    with FileStore(run_copy).lock():
        result = invoke_cli("ladder", run_copy, "--use", size)
        assert invoke_cli("ladder", run_copy).exit_code == 0
    assert (result.exit_code, "Another process" in result.stderr) == (2, True)
    assert (run_copy / "policy.txt").read_text() == "mine"
