"""Analyzes one decision: each term's contribution, the branches taken, gradients and counterfactuals."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from insight_toolkit.explanation.analysis.claims import CounterfactualClaim
from insight_toolkit.explanation.analysis.states import Mask, PolicyStates, clip_logits
from insight_toolkit.policy import LOGIT
from insight_toolkit.policy.syntax import Comparison, Name, Node, Number, Operation, get_summands


@dataclass(frozen=True)
class TermContribution:
    term: Node
    action: str
    """The action whose logit contains the term, or "" for the net amount of all constants."""
    amount: float
    """What it adds to the margin between the two largest logits. The amounts sum to that margin."""


def get_top_actions(states: PolicyStates, step: int) -> list[str]:
    """Return the action selected at `step` and the runner-up, if a second action can be played."""
    ranking = (states.policy.actions[index] for index in np.argsort(-states.logits[step], kind="stable"))
    return [action for action in ranking if action in states.policy.played_actions][:2]


def compute_contributions(states: PolicyStates, step: int) -> list[TermContribution]:
    """Return the terms of the two largest logits at `step`, largest first. Terms that both have cancel.

    The constants are merged, because only their difference has a meaning.
    """
    amounts: dict[Node, float] = defaultdict(float)
    actions: dict[Node, str] = {}
    for action, sign in zip(get_top_actions(states, step), (1, -1), strict=False):
        for term in _expand_terms(states.policy.lines[LOGIT + action], states, step):
            amounts[term] += sign * float(states.evaluate_expression(term)[step])
            actions.setdefault(term, action)
    if constants := [term for term in amounts if isinstance(term, Number)]:
        net_amount = sum(amounts.pop(term) for term in constants)
        amounts[Number(net_amount)], actions[Number(net_amount)] = net_amount, ""
    terms = sorted(
        (term for term in amounts if 0 < abs(amounts[term]) < np.inf), key=lambda term: -abs(amounts[term])
    )
    return [TermContribution(term, actions[term], amounts[term]) for term in terms]


def _expand_terms(node: Node, states: PolicyStates, step: int, max_depth: int = 2) -> list[Node]:
    """Split a sum, following the branches taken and inlining other logits up to `max_depth`."""
    match node:
        case Operation("if", (condition, then, otherwise)):
            branch = then if states.evaluate_expression(condition)[step] else otherwise
            return _expand_terms(branch, states, step, max_depth)
        case Operation("+"):
            max_depth = max_depth if len(get_summands(node)) <= 8 else 0
            return [
                term for part in get_summands(node) for term in _expand_terms(part, states, step, max_depth)
            ]
        case Name(name) if max_depth and name.startswith(LOGIT):
            return _expand_terms(states.policy.lines[name], states, step, max_depth - 1)
    return [node]


def trace_conditions(states: PolicyStates, step: int) -> dict[Node, bool]:
    """Return the conditions that are evaluated for the largest logit at `step`, with their outcomes."""
    outcomes = {}
    pending: list[Node] = [Name(LOGIT + get_top_actions(states, step)[0])]
    unvisited_lines = dict(states.policy.lines)
    while pending:
        match pending.pop():
            case Operation("if", (condition, then, otherwise)):
                outcomes[condition] = bool(states.evaluate_expression(condition)[step])
                pending += [then if outcomes[condition] else otherwise, condition]
            case Operation(operands=operands) | Comparison(operands=operands):
                pending += reversed(operands)
            case Name(name):
                pending.append(unvisited_lines.pop(name, Number(0)))
    return outcomes


def compute_gradients(state: PolicyStates) -> dict[str, float]:
    """Return the gradient of the action's log-likelihood in a single `state` (INSIGHT, section 3.3)."""
    epsilon = 1e-6
    perturbations = epsilon * np.eye(len(state.variables), state.policy.input_count)
    upper, lower = (
        log_softmax(clip_logits(state.policy.logits(array)), axis=1)[:, state.actions[0]]
        for array in (state.array + perturbations, state.array - perturbations)
    )
    gradients = dict(zip(state.variables, (upper - lower) / (2 * epsilon), strict=True))
    return {name: float(gradients[name]) for name in state.policy.inputs}


def _is_on_screen(states: PolicyStates) -> Mask:
    """Return where every position that an offset is computed from is between 0 and 1."""
    names = {name for each in states.variables.values() for name in each.difference_of or ()}
    masks = [abs(states.values[name] - 0.5) <= 0.5 for name in names]
    return np.all([np.ones(len(states), bool), *masks], axis=0)


def find_counterfactuals(state: PolicyStates) -> list[CounterfactualClaim]:
    """Return the smallest change of each input that changes the action in a single `state`.

    The search covers the observed range at the unit's resolution. The order is by standard deviations moved.
    """
    distances = {}
    for name in state.drop_coupled(state.reference.importances):
        variable, value, observed = (
            state.variables[name],
            state.values[name][0],
            state.get_observed_values(name),
        )
        if not state.get_presence_mask(name)[0]:
            continue
        spacing = variable.unit.resolution / variable.unit.factor
        steps = np.arange(
            round((observed.min() - value) / spacing), round((observed.max() - value) / spacing) + 1
        )
        values = (
            np.array([1 - value]) if variable.binary else value + spacing * np.array(sorted(steps, key=abs))
        )
        changed = state.with_states(
            state.with_states(state.array.repeat(len(values), 0)).intervene(name, values)
        )
        actions = changed.actions
        for index in np.flatnonzero((actions != state.actions[0]) & _is_on_screen(changed))[:1]:
            claim = CounterfactualClaim(
                variable=name, value=values[index], action=state.policy.actions[actions[index]]
            )
            distances[claim] = (
                3.0 if variable.binary else abs(values[index] - value) / state.compute_std(name)
            )
    return sorted(distances, key=distances.__getitem__)
