"""`insight audit` and `insight tune`, on the toy game and on shipped agents."""

import json
import re
import shlex
from pathlib import Path

import gymnasium as gym
import pytest
from PIL import Image
from typer.testing import CliRunner

from insight_toolkit.cli import app
from insight_toolkit.common.files import FileStore
from insight_toolkit.runs import RunDirectory, artifacts, zoo
from insight_toolkit.runs.audit import AUDIT, LOSS_IMAGE, Audit
from insight_toolkit.runs.policy_edits import replace_policy

CATCH_POLICY = """\
def score(offset):
    return (
        {weight}*offset  # follow the ball
        + 0.01
    )
logit_A0 = 0.03
logit_A1 = score(-dx_{ball})
logit_A2 = score(dx_{ball})
"""


def invoke_cli(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def invoke_json(*arguments):
    result = invoke_cli(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def write_policy(run, template, **fields):
    """Write `template` to policy.txt, and return the name of the ball's class."""
    ball = artifacts.read_object_classes(RunDirectory.open(run))[1].name
    (run / "policy.txt").write_text(template.format(ball=ball, **fields))
    return ball


def mask_numbers(text):
    return re.sub(r"[-+ ]*\b[\d.]+", "N", text)


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")


def test_audit_finds_the_class_and_the_line_that_the_score_depends_on(run_copy):
    ball = write_policy(run_copy, CATCH_POLICY, weight=1)
    printed = invoke_json("audit", run_copy)
    audit = Audit.read(FileStore(run_copy))
    assert audit == Audit.model_validate(printed)
    assert audit.is_of((run_copy / "policy.txt").read_text() + "# A comment.")
    assert audit.baseline.returns == invoke_json("evaluate", run_copy, "--episodes", 10)["returns"]
    effects = {effect.description: effect for effect in audit.effects}
    for description in (
        f"hiding {ball}",
        f"freezing {ball}",
        "freezing player",
        "removing line 3 (1*offset)",
    ):
        assert effects[description].is_significant
        assert effects[description].interval[1] < -2
    assert effects["removing line 4 (0.01)"].difference == pytest.approx(0, abs=1)
    assert [effect.kind for effect in audit.effects[-3:]] == ["noise", "dropout", "delay"]
    assert ball in audit.findings[0]
    assert audit.findings[1].startswith("The score depends on lines 3")


def test_audit_names_an_unread_class_and_a_variable_without_an_object_and_records_losses(run_copy):
    ball = write_policy(run_copy, "logit_A0 = 0\nlogit_A1 = x_player - last_A1\nlogit_A2 = -1")
    result = invoke_cli("audit", run_copy, "--only", "inputs", "--episodes", 4)
    assert f"The policy does not read {ball}." in result.stdout
    assert "freezing the previous action" in result.stdout
    audit = Audit.read(FileStore(run_copy))
    assert len(audit.losses) == sum((5 - total) / 2 for total in audit.baseline.returns)
    for loss in audit.losses:
        # A ball falls for 15 steps, and is missed if it is over 7 px to the side.
        assert (loss.cause, loss.step % 15, loss.snapshots[-1].steps_before) == ("negative reward", 0, 1)
        assert loss.snapshots[-1].distances[ball] > 7
    assert Image.open(run_copy / LOSS_IMAGE).format == "PNG"


def test_audit_of_a_shipped_agent_plays_other_modes_and_writes_to_the_working_directory():
    registered_ids = set(gym.registry)
    audit = invoke_json(
        "audit", "zoo:mspacman", "--only", "variants", "--episodes", 2, "--max-episode-steps", 3
    )
    assert [(each["kind"], each["target"]) for each in audit["effects"]] == [("mode", each) for each in "123"]
    assert [path.name for path in Path().iterdir()] == [f"mspacman-{AUDIT}"]
    assert set(gym.registry) == registered_ids


def test_tune_fits_a_zero_coefficient_in_a_copy_and_keeps_the_form(run_copy):
    write_policy(run_copy, CATCH_POLICY, weight=0)
    original = (run_copy / "policy.txt").read_text()
    result = invoke_cli("tune", run_copy, "--steps", "2e4", "--out", "tuned", "--episodes", 10, "--json")
    scores, tuned = json.loads(result.stdout), Path("tuned/policy.txt").read_text()
    assert scores["before"]["mean"] < 0 < 3 < scores["after"]["mean"]
    assert scores["difference"]["interval"][0] > 0
    assert scores["after"]["returns"] == invoke_json("evaluate", "tuned", "--episodes", 10)["returns"]
    assert mask_numbers(tuned) == mask_numbers(original)
    assert Path(scores["before"]["file"]).read_text() == (run_copy / "policy.txt").read_text() == original


def test_tune_in_place_is_repeatable_and_names_the_stored_policy_as_the_backup(run_copy):
    original, texts = (run_copy / "policy.txt").read_text(), []
    for _ in range(2):
        (run_copy / "policy.txt").write_text(original)
        result = invoke_cli("tune", run_copy, "--steps", 2048, "--episodes", 2)
        assert re.search(r"^before .*kept in .*ladder/\d+\.txt\nafter .*\ndifference ", result.stdout, re.M)
        texts.append((run_copy / "policy.txt").read_text())
    assert texts[0] == texts[1] != original


def test_replacing_a_policy_never_overwrites_a_backup(tmp_path):
    files = FileStore(tmp_path)
    backups = [replace_policy(files, text) for text in "abac"]
    assert backups == [None, "ladder/edited-1.txt", "ladder/edited-2.txt", "ladder/edited-1.txt"]
    assert [files.read_text(name) for name in [*backups[1:], "policy.txt"]] == list("abac")


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("tune zoo:pong", "Name a new directory with --out"),
        ("tune zoo:pong --out ..", "is not empty"),
        ("tune zoo:pong --out new --steps 100", "at least 8,192 steps"),
        ("tune zoo:pong --out new --steps inf", "--steps must be a whole number"),
        ("tune zoo:pong --out new --episodes 0", "The number of episodes must be"),
        ("audit zoo:pong --episodes 1", "at least 2 episodes"),
        ("audit zoo:pong --max-episode-steps 0", "at least 1, not 0"),
    ],
)
def test_an_invalid_argument_exits_2_and_writes_nothing(command_line, message):
    result = invoke_cli(*command_line.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not list(Path().iterdir())


def test_tune_refuses_a_locked_run_and_a_policy_without_numbers():
    zoo.copy_agent("pong", Path("mine"))
    with FileStore(Path("mine")).lock():
        assert "Another process" in invoke_cli("tune", "mine").stderr
    Path("mine/policy.txt").write_text("logit_NOOP = 0\nlogit_UP = -dy_ball\nlogit_DOWN = dy_ball")
    assert "has no numbers to tune" in invoke_cli("tune", "mine").stderr


@pytest.mark.slow
def test_the_tutorial_removes_the_dependence_of_pong_on_the_enemy():
    zoo.copy_agent("pong", Path("mine"))
    config, policy = Path("mine/config.yaml"), Path("mine/policy.txt")
    config.write_text(
        config.read_text().replace("108000", "2000").replace("environments: 64", "environments: 16")
    )
    audit_arguments = ("audit", "mine", "--only", "inputs", "--episodes", 2)
    effects = {each["description"]: each for each in invoke_json(*audit_arguments)["effects"]}
    assert effects["hiding enemy"]["difference"] < 0

    tutorial = (Path(__file__).parents[2] / "docs/repair.md").read_text()
    for argument in shlex.split(re.search(r"^sed .*", tutorial, re.M)[0]):
        if argument.startswith("s/"):
            policy.write_text(re.sub(*argument.split("/")[1:3], policy.read_text()))
    edited = policy.read_text()
    # Recovering the score takes the tutorial's 500,000 steps.
    invoke_json("tune", "mine", "--steps", "6000", "--episodes", 2)
    assert policy.read_text() != edited
    assert mask_numbers(policy.read_text()) == mask_numbers(edited)
    assert invoke_json(*audit_arguments, "--max-episode-steps", 1)["unread_classes"] == ["enemy"]
    original, tuned = invoke_json("compare", "mine/ladder/50.txt", "mine", "--episodes", 1)["policies"]
    assert tuned["terms"] == original["terms"] - 4
