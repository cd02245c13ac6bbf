"""An untrusted run directory is data, whichever command opens it."""

import json
import select
import socket
import sys

import pytest
from typer.testing import CliRunner

from insight_toolkit.cli import app
from insight_toolkit.common.yaml_io import dump_yaml, read_yaml
from insight_toolkit.runs import RunDirectory

COMMANDS = ["evaluate --episodes 1", "explain", "report", "play --steps 2"]


def invoke_cli(command, run):
    name, *options = command.split()
    return CliRunner().invoke(app, [name, str(run), *options])


def change_config(run, **changes):
    (run / "config.yaml").write_text(dump_yaml(read_yaml(run / "config.yaml") | changes))


def change_env_info(run, **changes):
    (run / "game.json").write_text(json.dumps(json.loads((run / "game.json").read_text()) | changes))


PICKLE = b"cpayload\nanything\n."
MODIFICATIONS = {
    "a module as the game": lambda run: (
        change_config(run, env="payload:G-v0"),
        change_env_info(run, id="payload:G-v0"),
    ),
    "a module as a component": lambda run: change_config(run, backbone="payload:Backbone"),
    "a Python tag": lambda run: (run / "config.yaml").write_text("env: !!python/object/apply:payload.f []"),
    "code as the policy": lambda run: (run / "policy.txt").write_text("logit_A0 = __import__('payload')"),
    "a pickle as weights": lambda run: (run / "backbone.safetensors").write_bytes(PICKLE),
    "a list as the game": lambda run: (run / "game.json").write_text("[]"),
    "a billion slots": lambda run: (run / "kinds.json").write_text('[{"name": "a", "capacity": 1000000000}]'),
}


@pytest.mark.parametrize("modification", MODIFICATIONS)
def test_no_content_runs_and_no_named_module_is_imported(run_copy, monkeypatch, modification):
    (run_copy / "payload.py").write_text("")
    monkeypatch.syspath_prepend(run_copy)
    MODIFICATIONS[modification](run_copy)
    for command in COMMANDS:
        result = invoke_cli(command, run_copy)
        assert result.exit_code == 2, (command, result.exception)
    assert "payload" not in sys.modules


@pytest.mark.slow
def test_no_request_goes_to_the_stored_address_and_no_file_leaves_the_directory(
    run_copy, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        options = {"model": "openai/x", "api_base": f"http://127.0.0.1:{server.getsockname()[1]}/v1"}
        change_config(run_copy, llm={"name": "litellm", "options": options}, explain={"steps": 50})
        for command in COMMANDS:
            assert invoke_cli(command, run_copy).exit_code == 0
        assert invoke_cli(f"run --out {run_copy}", run_copy / "config.yaml").exit_code == 2
        assert select.select([server], [], [], 0)[0] == []
    assert list(tmp_path.iterdir()) == [run_copy]


@pytest.mark.slow
def test_a_damaged_file_is_a_message_never_a_traceback(run_copy):
    change_config(run_copy, explain={"games": 2, "steps": 20})
    directory, crashes = RunDirectory.open(run_copy), []
    for name in sorted(path.name for path in run_copy.glob("*.json*")):
        original = directory.read_bytes(name)
        for content in (
            original[: len(original) // 2],
            b"[1]",
            b'{"stage": "train", "step": "x", "mean": []}',
        ):
            directory.write_bytes(name, content)
            for command in COMMANDS[:3]:
                if (result := invoke_cli(command, run_copy)).exit_code not in (0, 2):
                    crashes.append(f"{command} with {name} = {content[:20]}: {result.exception!r}")
        directory.write_bytes(name, original)
    assert not crashes, "\n".join(crashes)
