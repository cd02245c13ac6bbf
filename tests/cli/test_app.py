import json
import logging
import subprocess
import sys

import pytest
import torch
from typer.testing import CliRunner

from insight_toolkit.cli import app
from insight_toolkit.cli.progress import BarProgress


def invoke_cli(command_line):
    return CliRunner().invoke(app, command_line)


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("command_line", "expected"), [("--help", "sweep"), ("plugins list", "hungarian")])
def test_quick_commands_import_nothing_heavy(command_line, expected):
    command = [sys.executable, "-X", "importtime", "-m", "insight_toolkit", *command_line.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {row.rpartition("|")[2].strip() for row in result.stderr.splitlines()}
    assert expected in result.stdout
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "gymnasium", "litellm"}


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("run pnog", "Did you mean 'pong'?"),
        ("run absent.yaml", "Cannot read absent.yaml"),
        ("run pong --set trian.horizon=3", "Did you mean 'train'?"),
        ("run pong --steps many", "--steps: 'steps' should be a valid integer"),
        ("run pong --seed -1", "--seed: 'seed' should be"),
        ("run pong --recipe fats", "Did you mean 'fast'?"),
        ("run pong --until trian", "Did you mean 'train'?"),
        ("run Pendulum-v1 --set observation=pixels", "discrete"),
        pytest.param(
            "run pong --device cuda",
            "no GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU"),
        ),
        ("config check pong --set tracker=none", "no tracker named 'none'"),
        ("config init pong --out absent/my.yaml", "Cannot write"),
        ("plugins show hungrian", "Did you mean 'hungarian'?"),
        ("plugins check ppo --set gama=1", "Did you mean 'gamma'?"),
        ("plugins new segmentor mine", "Did you mean 'segmenter'?"),
        ("plugins new llm ../mine", "cannot name a component"),
        ("plugins new algorithm ppo", "already has"),
        ("sweep absent.yaml", "Cannot read absent.yaml"),
    ],
)
def test_a_user_error_exits_2_with_one_line_and_writes_nothing(tmp_path, command_line, message):
    result = invoke_cli(command_line)
    assert (result.exit_code, result.stdout) == (2, "")
    [error] = result.stderr.splitlines()
    assert message in error
    assert not list(tmp_path.iterdir())


def test_init_writes_a_config_that_check_accepts_and_never_overwrites_it():
    assert invoke_cli("config init breakout --set seed=4 --out my.yaml").exit_code == 0
    assert invoke_cli("config init pong --out my.yaml").exit_code == 2
    assert "ALE/Breakout-v5, " in (summary := invoke_cli("config check my.yaml").stdout)
    assert "seed 4" in summary


def test_the_schema_is_json():
    assert json.loads(invoke_cli("config schema").stdout)["required"] == ["env"]


def test_show_gives_options_with_defaults_and_descriptions():
    [row] = [
        row for row in invoke_cli("plugins show tracker/hungarian").stdout.splitlines() if "patience" in row
    ]
    assert row.split()[1].isdigit()
    assert "frames" in row


def test_the_bar_shows_the_score_and_keeps_messages_as_text(capsys):
    bar = BarProgress()
    bar.start("train")
    bar.update(5, 10, "steps", score=7)
    bar.say("[/bold] :smile:")
    bar.display.console.print(bar.display.get_renderable())
    stderr = capsys.readouterr().err
    assert "5/10 steps, score 7.0" in stderr
    assert "[/bold] :smile:" in stderr


def test_log_records_go_to_stderr_in_a_command_without_a_progress_bar(monkeypatch):
    logger = logging.getLogger("insight_toolkit.runs.zoo")
    monkeypatch.setattr("insight_toolkit.runs.zoo.copy_agent", lambda *_: logger.info("copied \x1b[2J"))
    result = invoke_cli("zoo copy pong mine")
    assert (result.stderr, "copied" in result.stdout) == ("copied \\x1b[2J\n", False)
