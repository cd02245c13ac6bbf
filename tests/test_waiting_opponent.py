"""Checks the benchmark's opponent from the frames alone."""

import runpy
from pathlib import Path

import numpy as np

BENCHMARK = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/waiting_opponent.py"))


def record_positions(env, frame_count=1500):
    """Return the ball's x and the opponent's y in each frame, NaN where they are not drawn."""
    env.reset(seed=0)
    positions = []
    for _ in range(frame_count):
        field = env.step(0)[0][34:194, :, 0]
        found = np.nonzero(field == 236)[1], np.nonzero(field == 213)[0]
        positions.append([pixels.mean() if len(pixels) else np.nan for pixels in found])
    return np.array(positions).T


def test_the_opponent_moves_as_usual_until_it_returns_the_ball_and_then_waits():
    usual_ball_x, usual_y = record_positions(BENCHMARK["make_pong"]())
    ball_x, opponent_y = record_positions(BENCHMARK["WaitingOpponent"](BENCHMARK["make_pong"]()))

    first_return = np.flatnonzero(np.diff(usual_ball_x) > 0)[0]
    np.testing.assert_array_equal(opponent_y[: first_return - 1], usual_y[: first_return - 1])
    assert np.diff(usual_y)[np.diff(usual_ball_x) > 0].any()

    # The ball can cover part of the paddle while its x is below 22.
    receding_moves = np.diff(opponent_y)[(np.diff(ball_x) > 0) & (ball_x[:-1] > 22)]
    assert len(receding_moves) > 300
    assert not receding_moves.any()
    assert (np.diff(opponent_y)[np.diff(ball_x) < 0] != 0).mean() > 0.3
