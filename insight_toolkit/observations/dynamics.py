"""Models of motion that are fitted to play: the player's response to controls, and walls that reflect."""

import numpy as np
import torch
from scipy.ndimage import uniform_filter1d
from torch import Tensor

RESPONSE_STEPS = 6
"""The player's displacement is predicted this far ahead, and is taken to be complete then."""
WALL_TOLERANCE_PIXELS = 3
MIN_BOUNCE_COUNT = 8
NO_WALL = 1e4


class ControlResponse:
    """For each axis, displacement = a * press + b * previous press + c * previous displacement."""

    _limits: Tensor

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.load_state_dict(
            {"moments": torch.zeros(2, 4, 4), "limits": torch.tensor([[NO_WALL] * 2, [-NO_WALL] * 2])}
        )

    def add_samples(self, regressors: Tensor, origins: Tensor, positions: Tensor) -> None:
        """Add moves from `origins` to `positions` (moves, 2), with their `regressors` (moves, 2, 3)."""
        low, high = (
            torch.cat([self._limits[:1], positions]).amin(0),
            torch.cat([self._limits[1:], positions]).amax(0),
        )
        self._limits = torch.stack([low, high])
        # A move near the end of the player's range may have been cut short.
        is_free = (origins - (low + high) / 2).abs() <= (high - low) / 4
        rows = torch.cat([regressors, (positions - origins)[..., None]], 2) * is_free[..., None]
        self._moments += torch.einsum("nai,naj->aij", rows, rows)

    def refit(self) -> None:
        """Set `table` (axes, steps from 0, regressors), the total displacement, and `limits` (2, axes)."""
        press, previous_press, inertia = torch.linalg.solve(
            self._moments[:, :3, :3] + torch.eye(3), self._moments[:, :3, 3]
        ).T
        inertia = inertia.clamp(0, 1)
        steps = [torch.zeros(2, 3), torch.stack([press, previous_press, inertia], 1)]
        steps.append(inertia[:, None] * steps[-1] + previous_press[:, None] * torch.tensor([1, 0, 0]))
        while len(steps) <= RESPONSE_STEPS:
            steps.append(inertia[:, None] * steps[-1])
        self.table = torch.stack(steps, 1).cumsum(1).to(self._device)
        self.limits = self._limits.sort(0).values.to(self._device)

    def state_dict(self) -> dict[str, Tensor]:
        return {"moments": self._moments.clone(), "limits": self._limits.clone()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._moments = state["moments"].cpu().float().view(2, 4, 4).clone()
        self._limits = state["limits"].cpu().float().view(2, 2)
        self.refit()


class ReflectingWalls:
    """A class has a wall on one side if most of its turns from that side happen at one coordinate."""

    def __init__(self, class_count: int, screen_size: int, device: torch.device) -> None:
        self._shape, self._device = (2, class_count, 2, screen_size), device
        self.load_state_dict({"turn_counts": torch.zeros(self._shape)})

    def add_turns(self, class_indices: Tensor, turns: Tensor) -> None:
        """`turns` (envs, slots, axes) is 0, or a turning point with the sign of the motion before it."""
        _, slots, axes = indices = turns.nonzero(as_tuple=True)
        bins = turns[indices].abs().long().clamp(max=self._shape[-1] - 1)
        sides = (turns[indices] > 0).long()
        self._turn_counts.index_put_(
            (sides, class_indices[slots], axes, bins), torch.ones(()), accumulate=True
        )

    def refit(self) -> None:
        """Set `limits` (2, classes, axes): the lower and the upper walls."""
        counts, width = self._turn_counts.numpy(), 2 * WALL_TOLERANCE_PIXELS + 1
        masses, moments = (
            width * uniform_filter1d(each, width, mode="constant")
            for each in (counts, counts * (np.arange(counts.shape[-1]) + 0.5))
        )
        peaks = masses.argmax(-1)[..., None]
        mass, moment = (np.take_along_axis(each, peaks, -1)[..., 0] for each in (masses, moments))
        is_wall = (mass >= MIN_BOUNCE_COUNT) & (mass > counts.sum(-1) / 2)
        no_walls = np.array([-NO_WALL, NO_WALL])[:, None, None]
        limits = np.where(is_wall, moment / mass.clip(min=1), no_walls)
        limits = np.where(limits[1] - limits[0] > width, limits, no_walls)
        self.limits = torch.tensor(limits, dtype=torch.float32, device=self._device)

    def state_dict(self) -> dict[str, Tensor]:
        return {"turn_counts": self._turn_counts.clone()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._turn_counts = state["turn_counts"].cpu().float().view(self._shape).clone()
        self.refit()


def reflect_positions(positions: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Return where a straight path to `positions` ends if it bounces between `low` and `high`."""
    span = high - low
    return high - ((positions - low).remainder(2 * span) - span).abs()
