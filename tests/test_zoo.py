import json

import gymnasium as gym
import pytest

import insight_toolkit
from insight_toolkit.pipeline.sweeps.grid import read_grid
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.runs.zoo import ZOO


def test_the_shipped_pong_formula_wins_an_episode_through_the_public_api():
    agent = insight_toolkit.load("zoo:pong")
    env = agent.wrap(gym.make("ALE/Pong-v5", frameskip=1, repeat_action_probability=0.0))
    observation, _ = env.reset(seed=0)
    agent.reset()
    score, done = 0, False
    while not done:
        decision = agent.decide(observation)
        observation, reward, terminated, truncated, _ = env.step(decision.action)
        score, done = score + reward, terminated or truncated
    assert score >= 18
    assert set(decision.logits) == {"NOOP", "UP", "DOWN"}
    assert {"player", "enemy"} <= {each.name for each in decision.objects}


@pytest.mark.parametrize("game", sorted(path.name for path in ZOO.iterdir()))
def test_the_stored_score_is_of_the_shipped_formula(game):
    agent = insight_toolkit.load(f"zoo:{game}")
    scores = json.loads((ZOO / game / "evaluation.json").read_text())
    assert (scores["policy"], scores["terms"]) == (agent.policy_text, agent.policy.terms)


@pytest.mark.parametrize(
    ("game", "min_return"),
    [
        ("freeway", 7),
        ("breakout", 12),
        ("Space_Invaders", 200),
        ("ms_pacman", 700),
        ("qbert", 3000),
        ("beam_rider", 400),
        ("seaquest", 120),
    ],
)
def test_the_other_shipped_formulas_score_from_the_start(game, min_return):
    assert insight_toolkit.load(f"zoo:{game}").watch(600).rewards.sum() >= min_return


def test_the_readme_shows_the_shipped_pong_formula():
    text = (ZOO / "pong/policy.txt").read_text()
    readme = (ZOO.parents[1] / "README.md").read_text()
    assert all(line in readme for line in text.splitlines() if not line.startswith("#"))


def test_one_sweep_file_holds_the_settings_of_every_shipped_agent():
    runs = [cell.configs[0] for cell in read_grid(ZOO.parents[1] / "benchmarks/zoo.yaml").cells]
    shipped = [load_run_config(directory / "config.yaml") for directory in ZOO.iterdir()]
    assert {run.env: run.get_settings() for run in runs} == {run.env: run.get_settings() for run in shipped}
