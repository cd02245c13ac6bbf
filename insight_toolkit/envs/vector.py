"""The vector environment interface, and the concatenation of several."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np


class StepResult(NamedTuple):
    """One step of every environment. An environment whose episode ends is reset within the same step."""

    frames: np.ndarray
    """uint8 (envs, height, width, 3). Where `done`, the first frame of the next episode."""
    rewards: np.ndarray
    """(envs,), unclipped."""
    done: np.ndarray
    """(envs,): the episode terminated or was truncated."""
    life_lost: np.ndarray
    truncated: np.ndarray
    """(envs,): the episode reached its time limit."""
    final_frames: np.ndarray
    """(truncated.sum(), height, width, 3): the last frame of each truncated episode."""


class Recording(NamedTuple):
    """Clips of consecutive steps. The field names are the keys of the stored arrays."""

    frames: np.ndarray
    """uint8 (clips, steps, height, width, 3)."""
    actions: np.ndarray
    """(clips, steps): the index of the action that led to each frame."""
    over: np.ndarray
    """(clips, steps): the frame is the first of an episode."""


class VectorEnv(ABC):
    """One environment for each of `seeds`. They may run concurrently from `step_async` to `step_wait`."""

    action_names: dict[int, str]
    """The name of each action that `step_async` takes."""

    def __init__(self, seeds: np.ndarray) -> None:
        self.num_envs = len(seeds)
        self._initial_seeds: np.ndarray | None = seeds

    def reset(self, seeds: np.ndarray | None = None) -> np.ndarray:
        """Start new episodes and return their frames. Without `seeds`, only the first reset is seeded."""
        seeds, self._initial_seeds = self._initial_seeds if seeds is None else seeds, None
        return self._reset(seeds)

    def stagger_episodes(self) -> np.ndarray:
        """Truncate the current episodes at different times to decorrelate them. Return the affected mask."""
        return np.zeros(self.num_envs, dtype=bool)

    def set_frame_height(self, height: int) -> None:  # noqa: B027
        """Resize Atari frames to `height`. Runs from version 0.2 saw taller screens at 210 rows."""

    def step(self, actions: np.ndarray) -> StepResult:
        self.step_async(actions)
        return self.step_wait()

    @abstractmethod
    def _reset(self, seeds: np.ndarray | None) -> np.ndarray: ...

    @abstractmethod
    def step_async(self, actions: np.ndarray) -> None: ...

    @abstractmethod
    def step_wait(self) -> StepResult: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class ConcatenatedVectorEnv(VectorEnv):
    """Steps the vector environments in `parts` as one, from `seeds`, and can pause each separately.

    An emulator batch cannot skip an environment, so one long episode would keep all others running.
    """

    def __init__(self, parts: Sequence[VectorEnv], seeds: np.ndarray) -> None:
        super().__init__(seeds)
        self.action_names = parts[0].action_names
        self._parts = list(parts)
        self._set_active_parts(self._parts)

    def _set_active_parts(self, parts: list[VectorEnv]) -> None:
        self._active_parts = parts
        ends = np.cumsum([part.num_envs for part in parts]).tolist()
        self._slices = [slice(end - part.num_envs, end) for part, end in zip(parts, ends, strict=True)]
        self.num_envs = sum(part.num_envs for part in parts)

    def pause_parts(self, required_mask: np.ndarray) -> np.ndarray:
        """Pause, until the next reset, each part outside `required_mask`. Return the mask of the rest."""
        required = [bool(required_mask[rows].any()) for rows in self._slices]
        remaining_mask = np.repeat(required, [part.num_envs for part in self._active_parts])
        self._set_active_parts(
            [part for part, keep in zip(self._active_parts, required, strict=True) if keep]
        )
        return remaining_mask

    def set_frame_height(self, height: int) -> None:
        for part in self._parts:
            part.set_frame_height(height)

    def _reset(self, seeds: np.ndarray | None) -> np.ndarray:
        self._set_active_parts(self._parts)
        part_seeds = [None if seeds is None else seeds[rows] for rows in self._slices]
        return np.concatenate([part.reset(own) for part, own in zip(self._parts, part_seeds, strict=True)])

    def step_async(self, actions: np.ndarray) -> None:
        for part, rows in zip(self._active_parts, self._slices, strict=True):
            part.step_async(actions[rows])

    def step_wait(self) -> StepResult:
        results = [part.step_wait() for part in self._active_parts]
        return StepResult(*map(np.concatenate, zip(*results, strict=True))) if results[1:] else results[0]

    def close(self) -> None:
        for part in self._parts:
            part.close()
