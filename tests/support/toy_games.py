"""A tiny game that is learned in seconds. Importing this module registers it as Catch-v0."""

from pathlib import Path

import gymnasium as gym
import numpy as np

CATCH_CARD = Path(__file__).with_name("catch.yaml")
HEIGHT, WIDTH = 56, 64
BACKGROUND, PADDLE, BALL = (20, 30, 60), (90, 200, 90), (240, 240, 240)


class Catch(gym.Env):
    """Balls fall one by one. A0 waits, A1 moves left and A2 right. A catch earns 1 and a miss loses 1."""

    action_space = gym.spaces.Discrete(3)
    observation_space = gym.spaces.Box(0, 255, (HEIGHT, WIDTH, 3), np.uint8)

    def __init__(self, balls=5):
        self.balls = balls
        self.empty = np.full((HEIGHT, WIDTH, 3), BACKGROUND, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.paddle, self.left = int(self.np_random.integers(6, WIDTH - 6)), self.balls
        self.drop()
        return self.draw(), {}

    def drop(self):
        self.x, self.y = int(self.np_random.integers(6, WIDTH - 6)), 3

    def step(self, action):
        self.paddle = min(max(self.paddle + (0, -4, 4)[action], 6), WIDTH - 6)
        self.y += 3
        reward = 0.0
        if self.y > 46:
            reward = 1.0 if abs(self.x - self.paddle) <= 7 else -1.0
            self.left -= 1
            self.drop()
        return self.draw(), reward, self.left == 0, False, {}

    def draw(self):
        frame = self.empty.copy()
        frame[50:53, self.paddle - 6 : self.paddle + 6] = PADDLE
        frame[self.y - 2 : self.y + 2, self.x - 2 : self.x + 2] = BALL
        return frame


if "Catch-v0" not in gym.registry:
    gym.register("Catch-v0", entry_point=Catch)
