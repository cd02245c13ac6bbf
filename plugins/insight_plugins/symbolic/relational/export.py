"""Prints a relational network as policy text, with one idea and its comment on each line."""

from functools import partial

import torch
from torch import Tensor

from insight_plugins.symbolic.relational.comments import describe_terms
from insight_plugins.symbolic.relational.network import RelationalNetwork
from insight_plugins.symbolic.relational.optimization import compute_divergence
from insight_plugins.symbolic.relational.terms import (
    DIRECTION_GROUPS,
    FIELD_BODY_SIZE,
    INLINE_FIELD_SIZE,
    Shape,
    Term,
)
from insight_toolkit import api

MAX_ROUNDING_DIVERGENCE = 5e-3
FIELD_FUNCTION = """\
def field(objects, length, width):
    # 1 if one of the objects is just ahead. It decays over `length` pixels ahead and `width` pixels aside.
    return max((exp(-each.ahead/length - each.aside/width) for each in objects if each.ahead > 0), default=0)

"""


@torch.no_grad()
def write_policy(network: RelationalNetwork, task: api.Task, states: Tensor) -> str:
    """Return the text with two significant digits, or three if two would change the policy in `states`."""
    terms, log_probabilities = network.list_terms(states), network(states).log_softmax(1).cpu()
    for digits in (2, 3):
        builder = api.PolicyBuilder(digits)
        _add_lines(network, terms, task, builder)
        logits = torch.from_numpy(task.parse(builder.text).logits(states.cpu().numpy()))
        if compute_divergence(log_probabilities, logits) < MAX_ROUNDING_DIVERGENCE:
            break
    return builder.text


def _add_lines(
    network: RelationalNetwork, terms: list[Term], task: api.Task, builder: api.PolicyBuilder
) -> None:
    shares_field = INLINE_FIELD_SIZE * network.field_count >= FIELD_BODY_SIZE
    builder.text += FIELD_FUNCTION * shares_field
    format_term = partial(_format_term, builder=builder, shares_field=shares_field)
    calls: dict[str, list[tuple[float, str]]] = {}
    for target in network.targets:
        own = [term for term in terms if term.target == target]
        if not own:
            continue
        is_control = target not in DIRECTION_GROUPS
        if is_control and not any(factor.is_directional for term in own for factor in term.factors):
            calls[target] = [(term.weight, format_term(term)) for term in own]
            continue
        name, directions = f"score_{target.lower()}".rstrip("_"), DIRECTION_GROUPS.get(target, api.DIRECTIONS)
        divisor = len(directions) if is_control else 1
        summands = [
            (term.weight / divisor, format_term(term), comment) for term, comment in describe_terms(own)
        ]
        builder.add_function(name, "move", summands)
        for direction in directions:
            calls.setdefault(target if is_control else direction.upper(), []).append(
                (1, f"{name}({direction})")
            )
    for action, offset in zip(task.actions, network.offsets.tolist(), strict=True):
        if offset:
            builder.add_line(f"logit_{action.name}", "None")
        elif len(action.parts) < 2:
            builder.add_line(f"logit_{action.name}", builder.format_sum(calls.get(action.name, [])))


def _format_term(term: Term, builder: api.PolicyBuilder, shares_field: bool) -> str:
    parts, exponents, last_parts = [], [], []
    for factor in term.factors:
        value = f"move.{factor.source}" if factor.is_directional else factor.source
        ranges = [builder.format_number(each) for each in factor.ranges]
        if factor.shape == Shape.FIELD and shares_field:
            last_parts.append(f"field({value}, {ranges[0]}, {ranges[1]})")
        elif factor.shape == Shape.FIELD:
            decay = f"exp(-each.ahead/{ranges[0]} - each.aside/{ranges[1]})"
            last_parts.append(f"max(({decay} for each in {value} if each.ahead > 0), default=0)")
        elif factor.baseline:
            last_parts.append(f"(exp(-{value}/{ranges[0]}) - exp(-move.{factor.baseline}/{ranges[0]}))")
        elif factor.shape == Shape.DECAY:
            exponents.append(f"{value}/{ranges[0]}")
        else:
            parts.append(value)
    return "*".join([*parts, *[f"exp(-{' - '.join(exponents)})"] * bool(exponents), *last_parts])
