"""A Gymnasium environment. Until you replace its rules, a paddle catches falling balls."""

from typing import Any

import gymnasium as gym
import numpy as np

WIDTH, HEIGHT = 64, 56
PADDLE_WIDTH, PADDLE_TOP, BALL_SIDE = 12, 50, 4
COLORS = {"player": (90, 200, 90), "ball": (240, 240, 240)}


class Template(gym.Env):
    """It offers all three observations: a state, pixels from `render`, and `objects`. Yours needs one."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, ball_count: int = 5) -> None:
        """The arguments come from a run's `env_kwargs`."""
        self.render_mode, self.ball_count = render_mode, ball_count
        self.action_space = gym.spaces.Discrete(3)  # Wait, left, right.
        # The keys of a Dict name the policy's variables.
        self.observation_space = gym.spaces.Dict(
            {name: gym.spaces.Box(0, WIDTH, (1,)) for name in ("paddle_x", "ball_x", "ball_y")}
        )

    @property
    def objects(self) -> list[tuple[str, tuple[int, int, int, int]]]:
        """The category and the (left, top, width, height) of each object."""
        return [
            ("player", (self.paddle_x - PADDLE_WIDTH // 2, PADDLE_TOP, PADDLE_WIDTH, 3)),
            ("ball", (self.ball_x - BALL_SIDE // 2, self.ball_y - BALL_SIDE // 2, BALL_SIDE, BALL_SIDE)),
        ]

    def get_action_meanings(self) -> list[str]:
        """A run from `objects` names its actions by these. Other runs take the names from a card."""
        return ["NOOP", "LEFT", "RIGHT"]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)  # Draw every random number from `self.np_random`, so that seeds repeat.
        self.paddle_x, self.remaining_count = WIDTH // 2, self.ball_count
        self._drop_ball()
        return self._get_observation(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        margin, reward = PADDLE_WIDTH // 2, 0.0
        self.paddle_x = min(max(self.paddle_x + (0, -4, 4)[action], margin), WIDTH - margin)
        self.ball_y += 3
        if self.ball_y > PADDLE_TOP - BALL_SIDE:
            reward = 1.0 if abs(self.ball_x - self.paddle_x) <= margin + 1 else -1.0
            self.remaining_count -= 1
            self._drop_ball()
        return self._get_observation(), reward, self.remaining_count == 0, False, {}

    def render(self) -> Any:
        frame = np.full((HEIGHT, WIDTH, 3), (20, 30, 60), np.uint8)
        for category, (left, top, width, height) in self.objects:
            frame[top : top + height, left : left + width] = COLORS[category]
        return frame

    def _drop_ball(self) -> None:
        self.ball_x, self.ball_y = int(self.np_random.integers(6, WIDTH - 6)), 3

    def _get_observation(self) -> dict[str, np.ndarray]:
        values = {"paddle_x": self.paddle_x, "ball_x": self.ball_x, "ball_y": self.ball_y}
        return {name: np.array([value], np.float32) for name, value in values.items()}
