"""Proposes EQL networks by random restarts.

Networks that imitate equally well get very different returns, and training on reward does not change which
terms a network has. So the restarts differ in their variables, and `Coach.select` ranks them by episodes.
"""

from collections.abc import Callable, Iterator
from itertools import cycle

import torch
from torch import Tensor

from insight_plugins.symbolic.eql import pruning
from insight_plugins.symbolic.eql.network import EqlNetwork
from insight_toolkit import api

INVERSE_TEMPERATURES = (1.5, 1.5, 1.5, 0.8, 0.8, 0.8)
"""The factors of the teacher's logits. Restarts cycle through these and the next two tuples."""
OBJECT_FRACTIONS = (0.5, 1.0, 0.5, 0.75)
"""A restart reads this fraction of the objects, starting with the most important."""
VARIABLE_COUNT_FACTORS = (1.4, 1.4, 1.8)
"""A restart reads at most this many variables, times the square root of its term count."""
PLAYER = "player"


def generate_restarts(
    task: api.Task,
    make_network: Callable[[], EqlNetwork],
    sample_states: Callable[[], Tensor],
    teacher: api.Actor,
    usable: Tensor,
    terms: int,
    regrow_iterations: int,
) -> Iterator[EqlNetwork]:
    """Yield networks of at most `terms` weights on the `usable` variables, fitted to `teacher`, endlessly."""
    object_masks = rank_objects_by_importance(task, sample_states(), teacher)
    for inverse_temperature, object_fraction, factor in zip(
        cycle(INVERSE_TEMPERATURES), cycle(OBJECT_FRACTIONS), cycle(VARIABLE_COUNT_FACTORS)
    ):
        network, states, allowed = make_network(), sample_states(), usable.clone()
        targets = inverse_temperature * teacher(states)
        for mask in object_masks[max(1, round(object_fraction * len(object_masks))) :]:
            allowed &= ~mask
        pruning.fit_dense_network(network, states, targets, allowed)
        pruning.prune_variables(network, states, targets, max(1, round(factor * terms**0.5)))
        used = torch.zeros_like(usable)
        used[network.get_used_variables()] = True
        pruning.prune_and_regrow(network, states, targets, terms, used, regrow_iterations)
        yield network


@torch.no_grad()
def rank_objects_by_importance(task: api.Task, states: Tensor, teacher: api.Actor) -> list[Tensor]:
    """Return the variable mask of each object but the player, by decreasing permutation importance."""
    objects = [variable.object for variable in task.variables]
    names = dict.fromkeys(variable.object for variable in task.variables if not variable.is_control)
    masks = [states.new_tensor([each == name for each in objects]).bool() for name in names if name != PLAYER]
    actions = teacher(states).argmax(1)

    def count_unchanged_actions(mask: Tensor) -> int:
        return int((teacher(torch.where(mask, states.roll(1, 0), states)).argmax(1) == actions).sum())

    return sorted(masks, key=count_unchanged_actions)
