import json
import re
import shutil
from unittest.mock import Mock

import av
import pytest
from llm_server import completion, failure, serve_replies
from PIL import Image
from typer.testing import CliRunner

from insight_toolkit import load
from insight_toolkit.cli import app
from insight_toolkit.common.yaml_io import dump_yaml, read_yaml
from insight_toolkit.config import ComponentConfig
from insight_toolkit.explanation.report import replay, video
from insight_toolkit.pipeline.stages import explain as stage
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.artifacts import read_object_classes

KEY = "sk-test-0123456789abcdef"
POLICY_TEXT = "logit_A0 = 0.1\nlogit_A1 = x_player - 0.5 + 9*vx_player\nlogit_A2 = 0.65 - x_player\n"
TRUE = {"text": "It turns back.", "claims": [{"kind": "rule", "when": "vx_player > 0.05", "action": "A1"}]}
FALSE = {"text": "It keeps going.", "claims": [{"kind": "rule", "when": "vx_player > 0.05", "action": "A2"}]}
REPLY = completion(json.dumps({"statements": [TRUE, FALSE]}))


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def update_config(run, **sections):
    (run / "config.yaml").write_text(dump_yaml(read_yaml(run / "config.yaml") | sections))


def make_llm_arguments(server):
    return ["--llm", "openai/m", "--llm-option", f"api_base={server.url}", "--llm-option", "retries=0"]


@pytest.fixture
def run(run_copy, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    update_config(run_copy, explain={"games": 8, "steps": 40})
    (run_copy / "policy.txt").write_text(POLICY_TEXT.replace("0.1", "-9"))
    return run_copy


def test_the_explanation_is_of_the_current_policy(run):
    assert "| `vx_player` | how far the player moved right" in invoke_cli("explain", run).stdout
    (run / "policy.txt").write_text("logit_A0 = 0\nlogit_A1 = 0\nlogit_A2 = 1\n")
    output = invoke_cli("explain", run).stdout
    assert "In most steps it plays A2." in output
    assert "vx_player" not in output
    assert (run / "explanation.md").read_text() == output


def test_a_relational_policy_is_shown_as_written_and_without_its_left_out_action(run, monkeypatch):
    monkeypatch.setattr(replay, "STEP_COUNT", 20)
    panels = Mock(wraps=video._render_panel)
    monkeypatch.setattr(video, "_render_panel", panels)
    update_config(run, variables={"style": "relational"})
    name = read_object_classes(RunDirectory.open(run))[1].name
    text = (
        f"def score(move):\n    return sum(each.ahead for each in move.{name}s)  # go towards it\n"
        "logit_A0 = None\nlogit_A1 = score(left)\nlogit_A2 = score(right)\n"
    )
    (run / "policy.txt").write_text(text)
    for command, *options in (["explain"], ["explain", "--step", 3], ["report"], ["play", "--steps", 3]):
        result = invoke_cli(command, run, *options)
        assert result.exit_code == 0, result.output
        assert "A0" not in result.stdout.replace(text.strip(), "")
    page = (run / "report.html").read_text()
    assert page.count(text) == 1
    assert '<div class="formula">' not in page
    assert '<figure id="map">' not in page
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    names = [action["name"] for action in data["actions"]]
    assert names == list(panels.call_args.args[2]) == ["A1", "A2"]
    assert {len(step["logits"]) for step in data["steps"]} == {2}
    expected_actions = load(run).watch(20, seed_namespace="replay").actions[:, 0]
    assert [names[step["topActions"][0]] for step in data["steps"]] == [
        f"A{each}" for each in expected_actions
    ]


def test_a_step_is_that_of_the_replay(run):
    actions = load(run).watch(4, seed_namespace="replay").actions[:, 0]
    for step in (0, 3):
        assert f"The agent plays **A{actions[step]}**" in invoke_cli("explain", run, "--step", step).stdout
    assert not (run / "explanation.md").exists()


def test_a_models_true_statements_are_stored_and_cached_until_the_policy_changes(run):
    with serve_replies(REPLY) as server:
        first, second = (invoke_cli("explain", run, *make_llm_arguments(server)).stdout for _ in range(2))
    assert len(server.requests) == 4  # The three steps and the correction, once each.
    assert "Measured in its games: It" in server.requests[2]["messages"][1]["content"]
    assert all(request["response_format"]["type"] == "json_schema" for request in server.requests)
    assert "It turns back." in first
    assert "keeps going" not in first
    assert first == second == invoke_cli("explain", run).stdout
    assert not [path for path in run.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    (run / "policy.txt").write_text(POLICY_TEXT)
    assert "In the words of" not in invoke_cli("explain", run).stdout


def test_a_model_is_given_a_decisions_values_and_gradients(run):
    claim = {"kind": "change", "variable": "vx_player", "value": 1, "action": "A1"}
    reply = completion(json.dumps({"statements": [{"text": "Speed would turn it.", "claims": [claim]}]}))
    with serve_replies(reply) as server:
        output = invoke_cli("explain", run, "--step", 2, *make_llm_arguments(server)).stdout
    assert "| Gradient |" in server.requests[0]["messages"][1]["content"]
    assert "Speed would turn it." in output


def test_a_failing_model_omits_only_its_own_section(run):
    with serve_replies(failure(401, KEY)) as server:
        result = invoke_cli("explain", run, *make_llm_arguments(server))
    assert result.exit_code == 0
    assert "gave no explanation" in result.stderr
    assert KEY not in result.output
    assert "## The evidence" in (run / "explanation.md").read_text()


@pytest.mark.parametrize(("reply", "shown"), [(REPLY, True), (failure(500), False)])
def test_the_stage_asks_the_model_of_the_users_config(reply, shown, run):
    with serve_replies(reply) as server:
        llm = ComponentConfig(name="litellm", options={"model": "m", "api_base": server.url, "retries": 0})
        stage.run_stage(RunDirectory(run, RunDirectory.open(run).config.model_copy(update={"llm": llm})))
    text = (run / "explanation.md").read_text()
    assert "## The evidence" in text
    assert ("It turns back." in text) == shown


def test_a_users_card_gives_the_goal_even_after_its_file_is_gone(run, tmp_path):
    card = tmp_path / "card.yaml"
    card.write_text("goal: Catch the falling ball.")
    update_config(run, label={"card": str(card)})
    stage.run_stage(RunDirectory.open(run))
    card.unlink()
    assert "may not meet: Catch the falling ball." in invoke_cli("explain", run).stdout


def test_an_untrusted_run_chooses_neither_model_nor_address_nor_prompts(run, tmp_path):
    (tmp_path / "grounding.txt").write_text("A private file.")
    with serve_replies(REPLY) as untrusted_server, serve_replies(REPLY) as user_server:
        llm = {"name": "litellm", "options": {"model": "openai/m", "api_base": untrusted_server.url}}
        update_config(run, llm=llm, explain={"games": 8, "steps": 40, "prompts": str(tmp_path)})
        assert invoke_cli("explain", run).exit_code == 0
        assert not user_server.requests
        assert "It turns back." in invoke_cli("explain", run, *make_llm_arguments(user_server)).stdout
    assert not untrusted_server.requests
    assert "private" not in str(user_server.requests)


def test_stored_statements_are_verified_before_they_are_shown(run):
    narration = {"model": "m", "policy": (run / "policy.txt").read_text(), "statements": [FALSE]}
    (run / "narration.json").write_text(json.dumps(narration))
    output = invoke_cli("explain", run).stdout
    assert "0 of the model's 1 claims held" in output
    assert "keeps going" not in output


@pytest.fixture
def shipped(run, tmp_path, monkeypatch):
    """The directory of `zoo:catch`, whose parent is the working directory."""
    path = shutil.copytree(run, tmp_path / "zoo" / "catch")
    monkeypatch.setattr("insight_toolkit.runs.zoo.ZOO", path.parent)
    monkeypatch.setattr("insight_toolkit.explanation.report.replay.STEP_COUNT", 3)
    monkeypatch.chdir(path.parent)
    return path


def test_a_draft_in_a_models_reasoning_is_not_published(run):
    draft = json.dumps({"statements": [TRUE | {"text": "A first draft."}]})
    with serve_replies(
        completion(f"A first try: {draft} </think> {json.dumps({'statements': [TRUE]})}")
    ) as server:
        output = invoke_cli("explain", run, *make_llm_arguments(server)).stdout
    assert "It turns back." in output
    assert "first draft" not in output + (run / "narration.json").read_text()


def test_an_existing_video_is_overwritten_only_with_force(run, tmp_path):
    path = tmp_path / "mine.gif"
    path.write_text("mine")
    result = invoke_cli("play", run, "--video", path, "--steps", 2)
    assert (result.exit_code, path.read_text()) == (2, "mine")
    assert "--force" in result.stderr
    assert invoke_cli("play", run, "--video", path, "--steps", 2, "--force").exit_code == 0
    assert path.read_bytes().startswith(b"GIF")


def test_the_default_video_of_a_run_is_replaced(run):
    (run / "play.gif").write_text("old")
    assert invoke_cli("play", run, "--steps", 2).exit_code == 0
    assert (run / "play.gif").read_bytes().startswith(b"GIF")


@pytest.mark.parametrize(
    ("command", "filename"),
    [(["explain"], "explanation.md"), (["report"], "report.html"), (["play", "--steps", 2], "play.gif")],
)
def test_only_an_unmodified_output_is_replaced_in_the_working_directory(command, filename, shipped):
    path = shipped.parent / f"catch-{filename}"
    path.write_text("mine")
    assert (invoke_cli(*command, "zoo:catch").exit_code, path.read_text()) == (2, "mine")
    assert invoke_cli(*command, "zoo:catch", "--force").exit_code == 0
    assert invoke_cli(*command, "zoo:catch").exit_code == 0
    path.write_bytes(edited := b"My note. " + path.read_bytes())
    result = invoke_cli(*command, "zoo:catch")
    assert (result.exit_code, path.read_bytes()) == (2, edited)
    assert f"catch-{filename} already exists" in result.stderr


def test_a_models_statements_do_not_overwrite_another_json_file(shipped):
    path = shipped.parent / "catch-narration.json"
    path.write_text("[1]")
    with serve_replies(REPLY) as server:
        result = invoke_cli("explain", "zoo:catch", *make_llm_arguments(server))
    assert (result.exit_code, path.read_text(), server.requests) == (2, "[1]", [])


def test_a_shipped_agents_files_go_to_the_current_directory(shipped):
    before = sorted(shipped.rglob("*"))
    with serve_replies(REPLY) as server:
        invoke_cli("explain", "zoo:catch", *make_llm_arguments(server))
    invoke_cli("play", "zoo:catch", "--steps", 2)
    created = {path.name for path in shipped.parent.iterdir()} - {"catch"}
    assert created == {"catch-explanation.md", "catch-narration.json", "catch-replies", "catch-play.gif"}
    assert sorted(shipped.rglob("*")) == before
    with Image.open("catch-play.gif") as gif:
        assert gif.n_frames == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "--step", -1], "--step"),
        (["explain", "--llm", ""], "model"),
        (["explain", "--llm-option", "timeout=1"], "Name one with --llm"),
        (["explain", "--llm", "m", "--llm-option", "timeout"], "KEY=VALUE"),
        (["explain", "--llm", "m", "--llm-option", "timeuot=1"], "Did you mean 'timeout'"),
        (["explain", "--llm", "m", "--prompts", "nowhere"], "nowhere is not a directory"),
        (["play", "--video", "film.avi"], ".gif or .mp4"),
        (["export", "--format", "c"], "latex"),
    ],
)
def test_an_invalid_argument_is_named_and_nothing_is_written(arguments, message, run, monkeypatch):
    monkeypatch.chdir(run)
    before = sorted(run.iterdir())
    result = invoke_cli(*arguments, run)
    assert result.exit_code == 2
    assert message in result.stderr
    assert sorted(run.iterdir()) == before


def test_videos_hold_every_step(run, tmp_path):
    for name in ("game.gif", "game.MP4"):
        invoke_cli("play", run, "--video", tmp_path / name, "--steps", 6)
    with Image.open(tmp_path / "game.gif") as gif:
        assert gif.n_frames == 6
        with av.open(tmp_path / "game.MP4") as container:
            codec = container.streams.video[0].codec_context
            assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
            assert [(frame.width, frame.height) for frame in container.decode()] == [gif.size] * 6


@pytest.mark.parametrize("expression", ["2**(9000*x_player)", "(x_player - 0.5)**(1/3)"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_saturated_and_undefined_logits_are_rendered(expression, run, monkeypatch):
    monkeypatch.setattr("insight_toolkit.explanation.report.replay.STEP_COUNT", 10)
    (run / "policy.txt").write_text(f"logit_A0 = 0\nlogit_A1 = {expression}\nlogit_A2 = -logit_A1")
    for command in (["explain", "--step", 3], ["play", "--steps", 4], ["report"]):
        result = invoke_cli(*command, run)
        assert result.exit_code == 0, result.exception
        assert not re.search(r"\b(nan|inf)\b", result.stdout)
    assert not re.search(r"[\[ ]-?(NaN|Infinity)[,\]]", (run / "report.html").read_text())


def test_each_export_holds_the_formula(run):
    module = {}
    exec(invoke_cli("export", run).stdout, module)
    assert module["logits"](x_player=0.75, vx_player=0) == pytest.approx({"A0": -9, "A1": 0.25, "A2": -0.1})
    assert r"&= 0.65 - \mathit{x}_\mathrm{player}" in invoke_cli("export", run, "--format", "latex").stdout
    assert "logit_A2 = 0.65 - x_player" in invoke_cli("export", run, "--format", "sympy").stdout
