"""An exploration bonus for environments in which random play earns no reward."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from insight_toolkit.api import Rollout, Task

GRID_SIZE = 16
MAX_REWARDLESS_ROLLOUTS = 8


class CountBasedBonus:
    """Replaces the rewards of a rollout that has none by `coefficient` times a bonus.

    The bonus is for rarely visited player positions. After `MAX_REWARDLESS_ROLLOUTS` in a row it is for the
    action that `find_constant_action` returns: a car does not move while throttle and brake alternate.
    """

    def __init__(
        self, task: Task, coefficient: float, find_constant_action: Callable[[], int | None]
    ) -> None:
        self._coefficient = coefficient
        self._find_constant_action = cache(find_constant_action)
        self._rewardless_rollout_count = 0
        names = [variable.name for variable in task.variables]
        columns = [names.index(name) for name in ("x_player", "y_player") if name in names]
        self._columns = columns * 2 if len(columns) == 1 else columns  # `variables.exclude` may leave one.
        self._visit_counts = torch.zeros(GRID_SIZE**2, device=task.device)

    def apply(self, rollout: Rollout) -> Rollout:
        if not self._coefficient:
            return rollout
        bonus = self._compute_bonus(rollout) if self._columns else torch.zeros_like(rollout.rewards)
        if rollout.rewards.any():
            if self._rewardless_rollout_count <= MAX_REWARDLESS_ROLLOUTS:
                self._rewardless_rollout_count = 0
            return rollout
        self._rewardless_rollout_count += 1
        stalled = self._rewardless_rollout_count > MAX_REWARDLESS_ROLLOUTS
        if stalled and (action := self._find_constant_action()) is not None:
            matches = (rollout.actions == action).float()
            bonus = matches - matches.mean()
        return replace(rollout, rewards=self._coefficient * bonus)

    def _compute_bonus(self, rollout: Rollout) -> Tensor:
        x, y = (rollout.variables[1:, :, self._columns] * GRID_SIZE).long().clamp(max=GRID_SIZE - 1).unbind(2)
        cells = y * GRID_SIZE + x
        self._visit_counts.mul_(0.95).index_add_(
            0, cells.flatten(), torch.ones_like(rollout.rewards).flatten()
        )
        surprisal = -(self._visit_counts[cells] / self._visit_counts.sum()).log()
        # An absent player is in cell 0. Centering keeps the bonus from rewarding long episodes.
        return (surprisal - surprisal.mean()) * (cells > 0)

    def state_dict(self) -> dict[str, Any]:
        return {
            "rewardless_rollout_count": self._rewardless_rollout_count,
            "visit_counts": self._visit_counts,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rewardless_rollout_count = state["rewardless_rollout_count"]
        self._visit_counts.copy_(state["visit_counts"])
