"""States that a policy visited, and interventions on them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from insight_toolkit.api import Variable
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.policy import LOGIT, Policy
from insight_toolkit.policy.evaluator import evaluate
from insight_toolkit.policy.parser import parse_expression
from insight_toolkit.policy.syntax import Node

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]

MAX_SUBSET_SIZE = 1000
ACTION_TOLERANCE = 0.05
"""A continuous action has changed if it moved by over this fraction of its observed range."""


def clip_logits(logits: Floats) -> Floats:
    """Bound saturated `logits`, so that their sums and differences are finite."""
    return logits.clip(-1e150, 1e150)


class PolicyStates:
    """The outputs of `policy` on `array`, which is (..., `policy.input_count`).

    Statistics such as a variable's range are taken from `reference`, by default these states themselves.
    """

    def __init__(
        self,
        policy: Policy,
        variables: Sequence[Variable],
        array: ArrayLike,
        reference: "PolicyStates | None" = None,
    ) -> None:
        self.policy = policy
        self.variables = {variable.name: variable for variable in variables}
        self.array = np.asarray(array, dtype=np.float64).reshape(-1, policy.input_count)
        self.reference = reference or self
        self.logits = policy.logits(self.array)
        self.actions = policy.select_actions(self.logits)
        self.values = dict(zip(self.variables, self.array.T, strict=False)) | policy.trace(self.array)
        self._expression_values: dict[Node, Floats] = {}
        self._perturbed_logits: dict[str, list[Floats]] = {}

    def __len__(self) -> int:
        return len(self.array)

    def with_states(self, array: ArrayLike) -> "PolicyStates":
        """Return the states in `array`, with the same policy and reference."""
        return PolicyStates(self.policy, list(self.variables.values()), array, self.reference)

    @cached_property
    def subset(self) -> "PolicyStates":
        """At most `MAX_SUBSET_SIZE` random states, for measurements that evaluate the policy many times."""
        return self.with_states(self.array[np.random.default_rng(0).permutation(len(self))[:MAX_SUBSET_SIZE]])

    def evaluate_expression(self, node: Node) -> Floats:
        if node not in self._expression_values:
            self._expression_values[node] = np.broadcast_to(evaluate(node, self.values), len(self))
        return self._expression_values[node]

    def parse_condition(self, condition: str) -> Node:
        """Raises `UserError` if `condition` is invalid or reads a logit, which would make a rule circular."""
        names = [*self.variables, *(name for name in self.policy.lines if not name.startswith(LOGIT))]
        return parse_expression(condition, names, "when")

    def get_condition_mask(self, condition: str) -> Mask:
        return self.evaluate_expression(self.parse_condition(condition or "1")) != 0

    def get_action_mask(self, *actions: str) -> Mask:
        return np.isin(self.policy.actions, actions)[self.actions]

    def get_presence_mask(self, name: str) -> Mask:
        """Return where the object of the variable `name` is visible."""
        presence = self.variables[name].presence
        return self.values[presence] > 0.5 if presence else np.ones(len(self), dtype=bool)

    def get_observed_values(self, name: str) -> Floats:
        """Return the variable's values in the reference states where its object is visible."""
        values = self.reference.values[name][self.reference.get_presence_mask(name)]
        return values if len(values) else np.zeros(1)

    def compute_std(self, name: str) -> float:
        return max(float(self.get_observed_values(name).std()), self.variables[name].scale / 10)

    def get_coupled_variable(self, name: str) -> str | None:
        """Return the offset that goes with a position, or the reverse. Moving the object changes both."""
        for offset in self.variables.values():
            if offset.difference_of and name in (offset.name, position := offset.difference_of[0]):
                return position if name == offset.name else offset.name
        return None

    def drop_coupled(self, names: Iterable[str]) -> list[str]:
        """Return `names` without those that repeat an earlier name or are coupled to one."""
        kept: list[str] = []
        for name in names:
            if name not in kept and self.get_coupled_variable(name) not in kept:
                kept.append(name)
        return kept

    def intervene(self, name: str, values: ArrayLike) -> Floats:
        """Return the array with the variable `name` set to `values`, and its dependents kept consistent.

        If a position changed without its offset, a policy in which they cancel would seem to depend on each.
        """
        get_column = self.policy.variables.index
        values = np.asarray(values)
        array, shift = self.array.copy(), values - self.values[name]
        array[:, get_column(name)] = values
        for other in self.variables.values():
            if other.presence == name:
                array[:, get_column(other.name)] *= values > 0.5
            elif (
                other.is_control and self.variables[name].is_control and self._are_exclusive(name, other.name)
            ):
                array[:, get_column(other.name)] *= values < 0.5
            elif other.difference_of and other.difference_of[1] == name:
                array[:, get_column(other.name)] -= shift * self.get_presence_mask(other.name)
        if coupled := self.get_coupled_variable(name):
            array[:, get_column(coupled)] += shift
        return array

    def _are_exclusive(self, first: str, second: str) -> bool:
        """Return whether two controls are never pressed together, like UP and DOWN."""
        return first != second and not (self.reference.values[first] * self.reference.values[second]).any()

    def compute_effect_signs(self, name: str, actions: Sequence[str]) -> Floats:
        """Return 1 where raising `name` by a standard deviation switches to `actions`, -1 where from them.

        A single state is rarely that close to a switch, so for one the logit margin is compared instead.
        """
        if name not in self._perturbed_logits:
            self._perturbed_logits[name] = (
                [self.policy.logits(array) for array in self._perturb_variable(name)]
                if name in self.variables
                else self._perturb_line(name)
            )
        selected_mask = np.isin(self.policy.actions, actions)
        before, after = (
            _compute_margin(logits, selected_mask)
            if len(self) == 1
            else 1.0 * selected_mask[self.policy.select_actions(logits)]
            for logits in self._perturbed_logits[name]
        )
        return np.sign(after - before) * self._get_defined_mask(name)

    def compute_line_signs(self, name: str, line: str) -> Floats:
        """Return the sign of the change of `line` when the variable `name` is raised."""
        before, after = (
            clip_logits(np.asarray(self.policy.trace(x)[line])) for x in self._perturb_variable(name)
        )
        return np.sign(after - before) * self._get_defined_mask(name)

    @cached_property
    def intermediate_lines(self) -> tuple[str, ...]:
        """The names of the assignments that are no action's."""
        return tuple(
            x
            for x in self.policy.lines
            if x in self.policy.statements and not x.startswith(self.policy.prefix)
        )

    def _get_defined_mask(self, name: str) -> Mask:
        if name not in self.variables:
            return np.ones(len(self), dtype=bool)
        return self.values[name] != 0 if self.variables[name].is_aggregate else self.get_presence_mask(name)

    def _perturb_variable(self, name: str) -> list[Floats]:
        value, delta = self.values[name], self.compute_std(name) / 2
        bounds = (0, 1) if self.variables[name].binary else (value - delta, value + delta)
        return [self.intervene(name, bound) for bound in bounds]

    def _perturb_line(self, name: str) -> list[Floats]:
        """Return the logits with half a standard deviation subtracted from the line `name`, and added."""
        delta, lines = (
            float(np.std(clip_logits(np.asarray(self.reference.values[name])))) / 2,
            self.policy.lines,
        )
        results = []
        for shift in (-delta, delta):
            values = self.values | {name: self.values[name] + shift}
            for later in list(lines)[list(lines).index(name) + 1 :]:
                values[later] = evaluate(lines[later], values)
            columns = [np.broadcast_to(values[LOGIT + action], len(self)) for action in self.policy.actions]
            results.append(np.stack(columns, 1))
        return results

    @cached_property
    def action_tolerances(self) -> Floats:
        """(actions,): the largest change of a continuous action that counts as none. Otherwise 0."""
        if not self.policy.bounds:
            return np.zeros(len(self.policy.actions))
        return ACTION_TOLERANCE * np.ptp(self.reference.actions, axis=0)

    def compute_changed_fraction(self, actions: NDArray[Any]) -> float:
        """Return the fraction of states in which `actions` differs from the policy's own."""
        if self.policy.bounds:
            return float((abs(actions - self.actions) > self.action_tolerances).any(1).mean())
        return float((actions != self.actions).mean())

    def compute_permutation_importance(self, name: str) -> float:
        """Return the fraction of actions that change when the values of `name` alone are permuted."""
        states = self.subset
        rows = np.flatnonzero(states.get_presence_mask(name) | (self.variables[name].presence == name))
        array, column = states.array.copy(), self.policy.variables.index(name)
        array[rows, column] = np.random.default_rng(0).permutation(array[rows, column])
        return states.compute_changed_fraction(self.policy.choose(array))

    @cached_property
    def importances(self) -> dict[str, float]:
        """The permutation importance of each input of the policy, in descending order."""
        importances = {name: self.compute_permutation_importance(name) for name in self.policy.inputs}
        return dict(sorted(importances.items(), key=lambda item: -item[1]))

    @cached_property
    def collection_classes(self) -> dict[str, str]:
        """The object class of each collection that the policy reads."""
        return {name: self.policy.records.collections[name].object_class for name in self.policy.collections}

    @cached_property
    def record_classes(self) -> list[str]:
        """The object classes that the policy reads through direction records."""
        inputs = [self.variables[name] for name in self.policy.inputs]
        names = [name for variable in inputs if variable.direction for name in variable.sources]
        names += [name for each in self.collection_classes.values() for name in (each, PLAYER)]
        return list(dict.fromkeys(names))


def _compute_margin(logits: Floats, selected_mask: Mask) -> Floats:
    logits = clip_logits(logits)
    other_logits = logits[:, ~selected_mask]
    return logits[:, selected_mask].max(1) - (other_logits.max(1) if other_logits.size else 0)
