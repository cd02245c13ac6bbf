"""Explanations and reports of runs from state, with known controllers."""

import re
import shutil

import pytest

import insight_toolkit
from insight_toolkit.explanation.explainer import Explainer
from insight_toolkit.explanation.report.document import write_report


def load_controller(env_id, text, directory):
    search = {"restarts": 1, "population": 4, "episodes": 1, "selection_episodes": 2}
    config = {"env": env_id, "steps": 500, "search": search, "explain": {"games": 8, "steps": 200}}
    run = shutil.copytree(
        insight_toolkit.run(config, directory / "run", until="search").path, directory / "copy"
    )
    (run / "policy.txt").write_text(text)
    return insight_toolkit.load(run)


def test_a_discrete_controller_is_described_by_its_entries(tmp_path):
    agent = load_controller(
        "CartPole-v1", "logit_LEFT = 0\nlogit_RIGHT = pole_angle + pole_angular_velocity", tmp_path
    )
    explainer = Explainer(agent)
    text = explainer.explain_policy()
    assert "It favors RIGHT when the pole angular velocity" in text
    assert re.search(r"It mostly keeps .*the pole angle between -0\.0\d+ and 0\.0\d+", text)
    assert "It ignores the cart position and the cart velocity." in text
    step = explainer.explain_step(3)
    assert "instead if the pole" in step
    assert not re.search(r"screen|object|pixel", text + step)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_continuous_controller_gets_words_traces_and_a_map(tmp_path):
    agent = load_controller("Pendulum-v1", "action_TORQUE = -9*sin_angle - 2*angular_velocity", tmp_path)
    page = write_report(agent).read_text()
    assert "It raises TORQUE when the " in page
    assert re.search(
        r"Its reward is (highest when the cos angle is high|lowest when the cos angle is low)", page
    )
    assert {"episode", "map"} <= set(re.findall(r'<figure id="(\w+)"', page))
    assert not re.search(r'<script|id="(replay|detection|audit)"', page)
    assert "The agent sets **TORQUE** to" in Explainer(agent).explain_step(0)
