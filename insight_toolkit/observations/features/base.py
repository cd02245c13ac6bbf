"""The feature extractor interface."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from insight_toolkit.api import Scene, Variable
from insight_toolkit.observations.pixels import get_slot_names

PLAYER = "player"
PIXEL_RESOLUTION = 0.5
"""Positions are quantized to half pixels."""


class FeatureInput(NamedTuple):
    position_history: Tensor
    """(envs, steps, slots, 3): presence, x and y, oldest step first. An absent object's are all 0."""
    previous_actions: Tensor
    """(envs,): indices into the actions, or the action count at the start of an episode."""
    boxes: Tensor = torch.empty(0)
    """(envs, slots, 4): the current center and size of each slot, unrounded, as fractions of the screen."""
    readings: Tensor = torch.empty(0)
    """(envs, the extractor's `reading_size`): what its `read_frames` returned for this step."""
    state: Tensor = torch.empty(0)
    """(envs, the extractor's `state_size`), all 0 before an episode's first step."""


class FeatureExtractor(ABC):
    """Computes one family of variables."""

    variables: tuple[Variable, ...]
    history_length: int = 2
    """The number of steps of `position_history` that it needs, at least 2."""
    state_size: int = 0
    """The width of the memory that it keeps for each environment."""
    reading_size: int = 0
    """The number of values that it reads from each frame's pixels."""

    def read_frames(self, frames: Tensor, previous_positions: Tensor) -> Tensor:
        """Return float (envs, `reading_size`) from uint8 `frames` (envs, height, width, 3).

        It runs before the backbone, so it gets the positions of the previous step, (envs, slots, 3).
        """
        return previous_positions[:, 0, :0]

    def update_state(self, inputs: FeatureInput) -> Tensor:
        """Return this step's state, which `forward` is then given, from the previous one in `inputs`."""
        return inputs.state

    @abstractmethod
    def forward(self, inputs: FeatureInput) -> Tensor:
        """Return (envs, variables), with static shapes and no host synchronization."""


class LearnedFeatureExtractor(FeatureExtractor):
    """An extractor with a model of the game that it fits during training. The run stores its state."""

    @abstractmethod
    def add_observations(self, frames: np.ndarray, inputs: FeatureInput) -> None:
        """Take note of one step of several environments, with the `inputs` that `forward` was given."""

    @abstractmethod
    def refit(self) -> None:
        """Update the model from the observations so far. Variables change only here."""

    @abstractmethod
    def state_dict(self) -> dict[str, Tensor]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Tensor]) -> None: ...


def format_range(low: float, high: float) -> str:
    """Return "3", "3 to 5", "at least 3" or "at most 5" for inclusive, possibly infinite bounds."""
    if math.isinf(low) or math.isinf(high):
        return f"at most {high:g}" if math.isinf(low) else f"at least {low:g}"
    return f"{low:g}" if low == high else f"{low:g} to {high:g}"


def find_player_slot(scene: Scene) -> int | None:
    slot_names = get_slot_names(scene.kinds)
    return slot_names.index(PLAYER) if PLAYER in slot_names else None
