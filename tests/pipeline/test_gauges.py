"""Gauges reach a policy through the train stage, the run directory and `rename`."""

import shutil
from dataclasses import replace

import gymnasium as gym
import pytest
from toy_games import CATCH_CARD, Catch

import insight_toolkit
from insight_toolkit.common.errors import UserError
from insight_toolkit.pipeline.loading import load_gauges
from insight_toolkit.pipeline.rename import rename_object
from insight_toolkit.runs import RunDirectory, artifacts

POLICY = "logit_A0 = 0.5*gauge_balls - 1\nlogit_LEFT = -dx_{name}\nlogit_RIGHT = dx_{name}\n"


class CatchWithIcons(Catch):
    """Shows an icon for each remaining ball."""

    def draw(self):
        frame = super().draw()
        for index in range(self.left):
            frame[53:56, 4 + 5 * index : 7 + 5 * index] = (250, 200, 0)
        return frame


gym.register("CatchWithIcons-v0", entry_point=CatchWithIcons)


@pytest.fixture(scope="module")
def gauge_run(tmp_path_factory):
    card = tmp_path_factory.mktemp("card") / "card.yaml"
    card.write_text(CATCH_CARD.read_text() + "gauges:\n  balls: {x: 5, y: 54, description: the balls left}\n")
    config = {
        "env": "CatchWithIcons-v0",
        "steps": 1024,
        "device": "cpu",
        "record": {"clips": 16, "steps": 16, "skip": 4},
        "label": {"card": str(card)},
        "pretrain": {"batches": 20},
        "train": {"environments": 8, "horizon": 16},
        "algorithm": "ppo",
        "symbolic": "relational",
        "variables": {"style": "relational"},
        "explain": {"games": 2, "steps": 40},
    }
    directory = insight_toolkit.run(config, tmp_path_factory.mktemp("run"), until="train")
    directory.write_text(artifacts.POLICY, POLICY.format(name="ball"))
    return directory.path


@pytest.fixture
def directory(gauge_run, tmp_path):
    return RunDirectory.open(shutil.copytree(gauge_run, tmp_path / "run"))


def test_an_agent_reads_the_discovered_gauge_after_a_rename(directory):
    rename_object(directory, "ball", "fruit")
    agent = insight_toolkit.load(directory.path)
    assert agent.policy_text == POLICY.format(name="fruit")
    env = agent.wrap(gym.make("CatchWithIcons-v0"))
    frame, values = env.reset(seed=0)[0], []
    for _ in range(40):
        values.append((agent.decide(frame).variables["gauge_balls"], env.unwrapped.left))
        frame = env.step(0)[0]
    assert set(values) == {(5, 5), (4, 4), (3, 3)}


def test_a_run_that_was_trained_without_gauges_continues_without_them(directory):
    assert [gauge.name for gauge in load_gauges(directory)] == ["balls"]
    directory.remove(artifacts.GAUGES)
    assert load_gauges(directory) == ()


@pytest.mark.parametrize(
    "change",
    [
        {"name": "a b"},
        {"color": "red"},
        {"left": -1},
        {"height": 10**9},
        {"unit_pixels": 0},
        {"style": "dial"},
    ],
    ids=str,
)
def test_an_invalid_stored_gauge_is_rejected(directory, change):
    artifacts.write_gauges(directory, [replace(artifacts.read_gauges(directory)[0], **change)])
    with pytest.raises(UserError, match=r"gauges\.json is damaged"):
        insight_toolkit.load(directory.path)
