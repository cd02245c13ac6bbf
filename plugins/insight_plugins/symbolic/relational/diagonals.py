"""Tests on play whether the player can move along both axes at once."""

import torch
from torch import Tensor, nn

from insight_toolkit import api

MIN_MOVE_COUNT = 1000
MIN_DIAGONAL_RATIO = 0.1
"""Random play has a ratio of 0.2 to 0.5 if diagonal actions move diagonally, and of 0 if they do not."""


class DiagonalMotionTest(nn.Module):
    """Compares the smaller component of the player's velocity with the larger one."""

    totals: Tensor
    """The sums of the smaller and of the larger component, and the number of moves."""

    def __init__(self, task: api.Task) -> None:
        super().__init__()
        self._pixel_factors = {
            index: each.unit.factor
            for index, each in enumerate(task.variables)
            if each.name in ("vx_player", "vy_player")
        }
        self.register_buffer("totals", torch.zeros(3))

    @property
    def rejects_diagonals(self) -> bool:
        smaller, larger, move_count = self.totals.tolist()
        return bool(move_count >= MIN_MOVE_COUNT and smaller < MIN_DIAGONAL_RATIO * larger)

    def add_states(self, states: Tensor) -> None:
        """Only the first moves count, because a trained policy may avoid diagonals that exist."""
        if len(self._pixel_factors) == 2 and self.totals[2] < MIN_MOVE_COUNT:
            velocities = states[:, list(self._pixel_factors)] * states.new_tensor(
                [*self._pixel_factors.values()]
            )
            # A sprite's animation moves its center by up to a pixel.
            speeds = (velocities.abs() - 1).relu().sort(1).values
            self.totals += torch.cat([speeds.sum(0), speeds[:, 1].count_nonzero()[None]])
