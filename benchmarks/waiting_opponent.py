"""Scores a Pong agent against an opponent that moves only while the ball comes towards it.

python benchmarks/waiting_opponent.py zoo:pong --episodes 30
python benchmarks/waiting_opponent.py runs/pong --no-waiting    the same episodes against the usual opponent

The usual opponent always follows the ball, so a policy can steer by its paddle. Such a policy fails here.
"""

from typing import Annotated, Any

import ale_py
import gymnasium as gym
import numpy as np
import typer

import insight_toolkit
from insight_toolkit.agent import Agent
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.statistics import bootstrap_interval

STICKY_PROBABILITY = 0.25
OPPONENT_Y_ADDRESS = 21
BALL_Y_ADDRESS = 54
"""It holds 0 between a point and the next serve."""
BALL_VELOCITY_ADDRESS = 58
"""A signed byte, positive towards the opponent."""
OPPONENT_REGION = np.s_[34:194, 16:20]
OPPONENT_COLOR = (213, 130, 74)
BACKGROUND_COLOR = (144, 72, 17)


class WaitingOpponent(gym.Wrapper):
    """Holds the opponent's paddle in place unless the ball is in play and moves towards it.

    `env` is ALE Pong with `frameskip=1` and RGB observations.
    """

    def reset(self, **arguments: Any) -> tuple[np.ndarray, dict[str, Any]]:
        frame, info = self.env.reset(**arguments)
        self._store_paddle(frame)
        return frame, info

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        frame, reward, terminated, truncated, info = self.env.step(action)
        ram = self.unwrapped.ale.getRAM()
        if ram[BALL_Y_ADDRESS] and ram.view(np.int8)[BALL_VELOCITY_ADDRESS] > 0:
            self._store_paddle(frame)
        else:
            self._restore_paddle(frame)
        return frame, reward, terminated, truncated, info

    def _store_paddle(self, frame: np.ndarray) -> None:
        self._paddle_y = int(self.unwrapped.ale.getRAM()[OPPONENT_Y_ADDRESS])
        self._paddle_mask = (frame[OPPONENT_REGION] == OPPONENT_COLOR).all(2)

    def _restore_paddle(self, frame: np.ndarray) -> None:
        self.unwrapped.ale.setRAM(OPPONENT_Y_ADDRESS, self._paddle_y)
        # The game moves the paddle and draws it within one frame, so that move is also undone in `frame`.
        region = frame[OPPONENT_REGION]
        region[(region == OPPONENT_COLOR).all(2)] = BACKGROUND_COLOR
        region[self._paddle_mask & (region == BACKGROUND_COLOR).all(2)] = OPPONENT_COLOR


def make_pong() -> gym.Env:
    gym.register_envs(ale_py)
    return gym.make("ALE/Pong-v5", frameskip=1, repeat_action_probability=STICKY_PROBABILITY)


def play_episode(agent: Agent, env: gym.Env, seed: int) -> float:
    """Return the score of one episode in `env`, which `agent.wrap` returned."""
    frame, _ = env.reset(seed=seed)
    agent.reset()
    score, done = 0.0, False
    while not done:
        frame, reward, terminated, truncated, _ = env.step(agent.decide(frame).action)
        score, done = score + float(reward), terminated or truncated
    return score


def score_agent(
    run: Annotated[str, typer.Argument(help="A run directory, or zoo:pong.")],
    episodes: Annotated[int, typer.Option(min=1)] = 30,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the first episode.")] = 0,
    waiting: Annotated[bool, typer.Option(help="Whether the opponent waits.")] = True,
) -> None:
    try:
        agent = insight_toolkit.load(run)
        env = agent.wrap(WaitingOpponent(make_pong()) if waiting else make_pong())
    except UserError as error:
        raise typer.BadParameter(str(error), param_hint="RUN") from None
    scores = []
    with env:
        for index in range(episodes):
            scores.append(play_episode(agent, env, seed + index))
            print(f"Episode {index + 1}: {scores[-1]:g}", flush=True)
    low, high = bootstrap_interval(scores)
    print(f"Mean {np.mean(scores):.1f}, 95% interval {low:.1f} to {high:.1f}, over {episodes} episodes")


if __name__ == "__main__":
    typer.run(score_agent)
