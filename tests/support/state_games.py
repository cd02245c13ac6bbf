"""Environments with a state or with objects, and a teacher. Importing this module registers nothing."""

import gymnasium as gym
import numpy as np
from toy_games import Catch

ACTION_SPACES = {
    "box": gym.spaces.Box(0, 1, (2,)),
    "discrete": gym.spaces.Discrete(2),
    "multi": gym.spaces.MultiDiscrete([3, 2]),
    "binary": gym.spaces.MultiBinary(2),
}


class Matching(gym.Env):
    """A one-step episode whose reward is highest when every entry of the action equals `target`."""

    observation_space = gym.spaces.Dict(target=gym.spaces.Box(0, 1, (1,)))

    def __init__(self, kind="discrete"):
        self.action_space = ACTION_SPACES[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation = {"target": np.float32([self.np_random.integers(2)])}
        return self.observation, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation, -abs(action - self.observation["target"]).sum(), True, False, {}


class Unrewarded(gym.Env):
    """Random states and no reward, so that only a teacher can determine the policy."""

    observation_space = gym.spaces.Box(-1, 1, (3,))

    def __init__(self, kind="discrete"):
        self.action_space = ACTION_SPACES[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.np_random.uniform(-1, 1, 3).astype(np.float32), {}

    def step(self, action):
        self.step_count += 1
        return self.np_random.uniform(-1, 1, 3).astype(np.float32), 0.0, False, self.step_count == 20, {}


def select_by_product(observation):
    return int(observation[0] * observation[1] > 0)


class CatchWithObjects(Catch):
    """Its observation is blank, so the objects are the only information."""

    @property
    def objects(self):
        return [
            ("Player", (self.paddle - 6, 50, 12, 3)),
            None,
            ("FallingBall", (self.x - 2, self.y - 2, 4, 4)),
        ]

    def get_action_meanings(self):
        return ["NOOP", "LEFT", "RIGHT"]

    def draw(self):
        return self.empty
