"""Environments that users reported: cell codes, array rewards, a fixed render mode and compound actions."""

import gymnasium as gym
import numpy as np
import pytest
from toy_games import HEIGHT, WIDTH, Catch

import insight_toolkit
from insight_toolkit.runs.artifacts import Evaluation


class AwkwardCatch(Catch):
    """Observes cell codes, takes no `render_mode`, has MultiDiscrete actions, and returns array rewards."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012
    render_mode = "rgb_array"
    observation_space = gym.spaces.Box(0, 2, (HEIGHT // 4, WIDTH // 4), np.uint8)
    action_space = gym.spaces.MultiDiscrete([3, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(self.observation_space.shape, np.uint8), {}

    def step(self, action):
        assert self.action_space.contains(action)
        _, reward, *rest = super().step(action[0])
        return np.zeros(self.observation_space.shape, np.uint8), np.array([reward]), *rest

    def render(self):
        return self.draw()


def make_minigrid(render_mode=None):
    from minigrid.envs import EmptyEnv
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(EmptyEnv(size=6, render_mode=render_mode))


@pytest.mark.slow
def test_an_environment_with_all_four_traits_is_learned_from_rendered_frames(tmp_path, tiny_config):
    config = tiny_config | {"env": AwkwardCatch, "steps": 24_000, "evaluate": {"episodes": 16}}
    directory = insight_toolkit.run(config, tmp_path, until="evaluate")
    assert directory.config.observation == "pixels"
    assert Evaluation.read(directory).has_learned


def test_minigrid_is_recorded_from_rendered_frames_instead_of_its_codes(tmp_path):
    pytest.importorskip("minigrid")
    config = {"env": make_minigrid, "record": {"clips": 2, "steps": 4}}
    frames = insight_toolkit.run(config, tmp_path, until="record").read_arrays("recording.npz")["frames"]
    assert frames.shape[2:] == (192, 192, 3)
    assert frames[0, 0, 144, 144, 1] == 255  # The goal is green.
