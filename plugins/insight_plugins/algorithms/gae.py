"""Generalized advantage estimation (Schulman et al., 2016, equation 16)."""

from torch import Tensor

from insight_toolkit import api


def compute_advantages(
    rollout: api.Rollout, values: Tensor, final_values: Tensor, gamma: float, gae_lambda: float
) -> Tensor:
    """Return (steps, environments), given the values of `rollout.variables` and `rollout.final_variables`."""
    next_values = values[1:].masked_scatter(rollout.truncated, final_values) * ~rollout.terminated
    advantages = rollout.rewards + gamma * next_values - values[:-1]
    discounts = gamma * gae_lambda * ~(rollout.terminated | rollout.truncated)
    for step in reversed(range(len(advantages) - 1)):
        advantages[step].addcmul_(discounts[step], advantages[step + 1])
    return advantages
