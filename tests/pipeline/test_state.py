import json
import os
from pathlib import Path

import av
import gymnasium as gym
import pytest
import state_games
from PIL import Image
from state_games import Matching
from typer.testing import CliRunner

import insight_toolkit
from insight_toolkit.cli import app


@pytest.mark.parametrize("kind", ["box", "discrete", "multi", "binary"])
def test_a_run_from_state_learns_and_its_commands_work(kind, tmp_path, monkeypatch):
    monkeypatch.setitem(gym.registry, "Matching-v0", gym.envs.registration.EnvSpec("Matching-v0", Matching))
    config = {"env": "Matching-v0", "env_kwargs": {"kind": kind}, "steps": 8000, "explain": {"steps": 10}}
    directory = insight_toolkit.run(config, tmp_path)
    assert directory.read_json("evaluation.json")["mean"] > -0.05
    assert "<code>target</code>" in directory.read_text("report.html")
    agent, module = insight_toolkit.load(directory), {}
    env = agent.wrap(Matching(kind))
    decision = agent.decide(env.reset(seed=0)[0])
    assert env.step(decision.action)[1] > -0.1
    source = CliRunner().invoke(app, ["export", str(tmp_path)]).stdout
    assert "import" not in source
    exec(source, module)
    for target in (0.0, 1.0):
        observation = {"target": [target]}
        assert module["select_action"](observation) == pytest.approx(agent.decide(observation).action)
    assert module["logits"](**decision.namespace) == pytest.approx(decision.logits)
    if kind == "box":
        assert module["act"](**decision.namespace) == pytest.approx(decision.action)
    for command, *options in (["evaluate"], ["explain", "--step", "1"], ["export", "--format", "sympy"]):
        assert CliRunner().invoke(app, [command, str(tmp_path), *options]).exit_code == 0
    assert CliRunner().invoke(app, ["play", str(tmp_path), "--steps", "3"]).exit_code == 0
    assert Image.open(tmp_path / "play.gif").n_frames == 3
    for command in ("tune", "audit"):
        assert "needs a run from pixels" in CliRunner().invoke(app, [command, str(tmp_path)]).output
    other_kind = "kind=" + ("multi" if kind == "box" else "box")
    result = CliRunner().invoke(app, ["evaluate", str(tmp_path), "--env-kwarg", other_kind])
    assert "but the agent was trained on" in result.output


def test_the_video_shows_the_rendered_environment_beside_the_plots(tmp_path):
    config = {"env": "CartPole-v1", "steps": 1, "search": {"selection_episodes": 2, "restarts": 1}}
    directory, path = insight_toolkit.run(config, tmp_path / "run", until="search"), tmp_path / "video.mp4"
    arguments = ["play", str(directory.path), "--steps", "4", "--video", str(path)]
    assert "Scored 4 in 4 steps" in CliRunner().invoke(app, arguments).output
    with av.open(path) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(frames) == 4
    assert frames[0][10, 10].min() > 240 > 60 > frames[0][-5, -5].max()  # CartPole's background is white.
    assert "already exists" in CliRunner().invoke(app, arguments).output


@pytest.mark.slow
def test_a_sweep_runs_a_factory_from_state_with_and_without_a_teacher(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(state_games.__file__).parent), prepend=os.pathsep)
    teacher = {"name": "function", "options": {"target": "state_games:select_by_product"}}
    sweep = {
        "games": "state_games:Unrewarded",
        "seeds": 0,
        "config": {"steps": 4000, "explain": {"steps": 10}},
        "settings": {"teacher": [None, teacher]},
    }
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
    arguments = ["sweep", str(tmp_path / "sweep.yaml"), "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0, result.output
    evaluations = [json.loads(path.read_text()) for path in tmp_path.glob("out/*/evaluation.json")]
    assert sorted("teacher" in each for each in evaluations) == [False, True]
    assert (tmp_path / "out/results.csv").read_text().count("Unrewarded") == 2
