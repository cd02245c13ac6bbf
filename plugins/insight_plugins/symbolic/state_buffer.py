"""The states that a symbolic learner is fitted on."""

from typing import Any

import torch
from torch import Tensor, nn

from insight_toolkit import api


class StateBuffer(nn.Module):
    """A shuffled sample of at most `capacity` visited states.

    A learner holds it as `buffer`, and registers `resize_state_buffer` as a `load_state_dict` pre-hook.
    """

    states: Tensor
    """(states, variables)."""

    def __init__(self, task: api.Task, capacity: int) -> None:
        super().__init__()
        self._capacity = capacity
        self.register_buffer("states", torch.zeros(0, len(task.variables), device=task.device))

    def add_states(self, states: Tensor, max_fraction: float = 1) -> None:
        """Add a sample of `states`, up to `max_fraction` of the capacity. Random old states are evicted."""
        sample = states[torch.randperm(len(states))[: int(max_fraction * self._capacity)]]
        merged = torch.cat([self.states, sample])[-self._capacity :]
        self.states = merged[torch.randperm(len(merged))]


def resize_state_buffer(learner: Any, state_dict: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Give `learner.buffer` the saved length. Run formats 1 and 2 saved no buffer, or a zero-filled one."""
    states = learner.buffer.states
    legacy_states = state_dict.pop(f"{prefix}states", states[:0])
    saved_states = state_dict.setdefault(f"{prefix}buffer.states", legacy_states[legacy_states.any(1)])
    learner.buffer.states = states.new_empty(len(saved_states), states.shape[1])
