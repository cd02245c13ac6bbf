"""Changes whose benefit no gradient shows, because it comes only after many steps of one action."""

import copy
import math

from torch import Tensor

from insight_plugins.symbolic.relational.network import MAX_TERM_COUNT, RelationalNetwork
from insight_plugins.symbolic.relational.terms import DIRECTION_GROUPS, Shape

OVERRIDE_FRACTION = 0.9
"""A proposal decides the action in this fraction of all states, were its gauge as low as its range."""
MAX_LOW_FRACTION = 0.2
"""A gauge that is low in more of the states than this is not a warning."""


def propose_gauge_terms(network: RelationalNetwork, states: Tensor) -> list[RelationalNetwork]:
    """Return copies of `network` in which a gauge that is occasionally low then pushes one control hard.

    Each replaces the terms that read only this gauge, so a later comparison can correct an earlier one. There
    is none for a control that the low gauge already decides.
    """
    proposals, seen_sources = [], set()
    pressed_masks = {
        index: network.outputs[index].any(0)
        for index, target in enumerate(network.targets)
        # An axis stands for one direction if the task has no control for the other.
        if int(network.outputs[index].any(1).sum()) == 1 or target not in DIRECTION_GROUPS
    }
    for index, factor in enumerate(network.factors):
        if not factor.is_continuous_gauge or factor.shape != Shape.DECAY or factor.source in seen_sources:
            continue
        seen_sources.add(factor.source)  # Only its shortest range is proposed.
        column = network.evaluator.columns[index, 0, 0]
        low_fraction = (states[:, column] < factor.ranges[0]).float().mean()
        if not 0 < low_fraction < MAX_LOW_FRACTION or len(network.rows) == MAX_TERM_COUNT:
            continue
        low_logits = network(states.index_fill(1, column, factor.ranges[0] / 2))
        base = copy.deepcopy(network)
        base.active &= (base.factor_indices.amax(1) != index) | (base.factor_indices.amin(1) != 0)
        base_logits = base(states)
        for target, mask in pressed_masks.items():
            if _compute_deficit(low_logits, mask) > 0:
                proposal, deficit = copy.deepcopy(base), max(_compute_deficit(base_logits, mask), 0)
                proposal.values[proposal.add_term(target, index), 0] = math.e * (deficit + 1)
                proposals.append(proposal)
    return proposals


def _compute_deficit(logits: Tensor, pressed_mask: Tensor) -> float:
    """Return what the actions of `pressed_mask` must gain to be selected in most states."""
    deficits = logits[:, ~pressed_mask].amax(1) - logits[:, pressed_mask].amax(1)
    return float(deficits.quantile(OVERRIDE_FRACTION))
