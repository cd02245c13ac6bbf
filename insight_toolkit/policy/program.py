"""A parsed policy."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from insight_toolkit.policy.evaluator import CheckedEvaluator, Function, compile_node, raise_float_errors
from insight_toolkit.policy.inlining import DirectionSelection
from insight_toolkit.policy.records import Instances, RecordSchema, get_collection_key
from insight_toolkit.policy.syntax import Node, Statement, count_numbers, count_terms, get_expressions

LOGIT = "logit_"
"""The prefix of the name of an action's line."""
ACTION = "action_"
"""The prefix of the name of a continuous action's line."""
OMITTED_LOGIT = -1e9
"""The value of the line of an action that is left out."""

_BATCH_AXIS_COUNT = "#axes"


@dataclass(frozen=True)
class Signature:
    """What a policy may read and must define. `parts` has the controls of each compound action."""

    variables: tuple[str, ...]
    actions: tuple[str, ...]
    records: RecordSchema
    parts: Mapping[str, Sequence[str]]
    bounds: Mapping[str, tuple[float, float]]
    """The range of each action if the actions are continuous, and otherwise empty."""

    @property
    def prefix(self) -> str:
        return ACTION if self.bounds else LOGIT


@dataclass(frozen=True)
class Program:
    """The parser's result. `Policy` describes `statements` and `lines`, and `Vectorizer` the last two."""

    statements: dict[str, Statement]
    lines: dict[str, Node]
    locations: Mapping[str, str]
    """The file name and line number of each of `lines`, for messages."""
    used_names: set[str]
    used_collections: set[str]
    steps: Mapping[str, Node | DirectionSelection]
    attributes: Mapping[str, tuple[str, ...]]


class Policy:
    """Built by `parse`. The action with the highest logit is played, and a tie goes to the first.

    If it has `bounds`, the actions are continuous: `logits` returns their values, and `choose` clips those.

    Attributes:
        prefix: The prefix of the name of each action's line.
        statements: The functions and lines as the text has them, by name.
        lines: The expression of each line and each action, with calls inlined and the attributes of
            directions resolved to variables. That of an action that is left out is `OMITTED_LOGIT`.
        inputs: The variables that it reads, directly or as attributes.
        collections: The collections that it reads.
        input_count: The width of a state: the variables, then the instance columns of `records`.
        played_actions: The `actions` that are not left out.
        terms: The size of `statements`.
        number_count: The number of fitted numbers in `statements`.
        step_count: The number of states passed to `logits` or `choose` since `reset_counts`.
        undefined_counts: By line name, how many of those states had an undefined value, replaced by 0.
        overflow_counts: By line name, how many had an overflow, saturated to the largest float.
    """

    def __init__(self, text: str, signature: Signature, program: Program) -> None:
        self.text, self.statements, self.lines = text, program.statements, program.lines
        self.variables, self.actions = signature.variables, signature.actions
        self.records, self.parts = signature.records, signature.parts
        self.bounds, self.prefix = signature.bounds, signature.prefix
        self._bounds = np.array([self.bounds[action] for action in self.actions if self.bounds]).T
        self.input_count = len(self.variables) + self.records.instance_column_count
        expressions = [node for statement in self.statements.values() for node in get_expressions(statement)]
        self.terms = sum(map(count_terms, expressions))
        self.number_count = sum(map(count_numbers, expressions))
        self._columns = np.flatnonzero([name in program.used_names for name in self.variables])
        self.inputs = tuple(self.variables[column] for column in self._columns)
        self.collections = tuple(
            name for name in self.records.collections if name in program.used_collections
        )
        omitted_lines = {name for name, statement in self.statements.items() if statement is None}
        self._omitted_mask = np.array([self.prefix + action in omitted_lines for action in self.actions])
        self._played_indices = np.flatnonzero(~self._omitted_mask)
        self.played_actions = tuple(self.actions[index] for index in self._played_indices)
        self._functions = {name: _compile_step(step) for name, step in program.steps.items()}
        self._attribute_names = tuple(program.attributes)
        self._attribute_columns = np.array(
            [[*map(self.variables.index, variables)] for variables in program.attributes.values()]
        )
        self._locations = program.locations
        self.reset_counts()

    def trace(self, values: ArrayLike) -> dict[str, Any]:
        """Return every input, collection and line for `values` (..., input_count).

        A constant line stays a scalar. A collection is an `Instances` under `get_collection_key`.
        """
        values_by_name = self._evaluate_lines(np.asarray(values), Counter(), Counter())
        names = (*self.inputs, *map(get_collection_key, self.collections), *self.lines)
        return {name: values_by_name[name] for name in names}

    def logits(self, values: ArrayLike) -> NDArray[np.float64]:
        """Map `values` (..., input_count) to finite logits (..., actions), and update the counts.

        An action that is left out has `OMITTED_LOGIT`, or less where a played action's logit is that low.
        """
        states = np.asarray(values)
        logits = np.empty((*states.shape[:-1], len(self.actions)))
        if logits.size == len(self.actions):
            # Arithmetic on NumPy's scalars is several times faster than on arrays of one element.
            states = states.ravel()
        values_by_name = self._evaluate_lines(states, self.undefined_counts, self.overflow_counts)
        self.step_count += logits.size // len(self.actions)
        for column, action in enumerate(self.actions):
            logits[..., column] = values_by_name[self.prefix + action]
        if len(self.played_actions) < len(self.actions):
            lowest = logits[..., self._played_indices].min(-1, keepdims=True)
            below_lowest = np.nextafter(lowest, -sys.float_info.max)
            logits[..., self._omitted_mask] = np.minimum(below_lowest, OMITTED_LOGIT)
        return logits

    def choose(self, values: ArrayLike) -> NDArray[Any]:
        """Return each state's index in `actions`, or the clipped values of continuous actions."""
        return self.select_actions(self.logits(values))

    def select_actions(self, logits: NDArray[np.float64]) -> NDArray[Any]:
        """Return what `choose` returns, given the `logits` (..., actions)."""
        if self.bounds:
            return logits.clip(*self._bounds)
        if len(self.played_actions) == len(self.actions):
            return logits.argmax(-1)
        return self._played_indices[logits[..., self._played_indices].argmax(-1)]

    def reset_counts(self) -> None:
        """Set `step_count`, `undefined_counts` and `overflow_counts` to zero."""
        self.step_count = 0
        self.undefined_counts: Counter[str] = Counter()
        self.overflow_counts: Counter[str] = Counter()

    def describe_undefined_values(self) -> list[str]:
        """Return a warning for each line that had undefined values or overflows since `reset_counts`."""
        undefined = (
            "an undefined value, such as a division by zero or a root of a negative number,",
            "It was replaced by 0. To set another value, write 'a if condition else b'.",
        )
        overflow = "an overflow", "It was saturated to the largest float, so logits may have tied."
        return [
            f"{self._locations[name]}: '{name}' had {event} in {counts[name]:,} of {self.step_count:,} "
            f"steps. {consequence}"
            for name in self.lines
            for counts, (event, consequence) in [
                (self.undefined_counts, undefined),
                (self.overflow_counts, overflow),
            ]
            if counts[name]
        ]

    def _evaluate_lines(
        self, states: NDArray[Any], undefined_counts: Counter[str], overflow_counts: Counter[str]
    ) -> dict[str, Any]:
        if states.shape[-1:] != (self.input_count,):
            expected = f"{len(self.variables)} variables"
            if instance_column_count := self.records.instance_column_count:
                expected += f" and {instance_column_count} instance columns"
            raise ValueError(f"Expected {expected} in the last axis of {states.shape}.")
        all_columns = states.transpose(-1, *range(states.ndim - 1))
        columns = all_columns[self._columns].astype(np.float64)
        values_by_name = dict(zip(self.inputs, columns, strict=False))
        values_by_name[_BATCH_AXIS_COUNT] = states.ndim - 1
        if self._attribute_names:
            attributes = all_columns[self._attribute_columns].astype(np.float64)
            values_by_name.update(zip(self._attribute_names, attributes, strict=False))
        for name in self.collections:
            values_by_name[get_collection_key(name)] = Instances(
                self.records.collections[name].get_rows(states)
            )
        if np.isfinite(columns).all():
            try:
                with raise_float_errors():
                    for name, function in self._functions.items():
                        values_by_name[name] = function(values_by_name)
                return values_by_name
            except FloatingPointError:
                pass
        for name, node in self.lines.items():
            if name not in values_by_name:
                evaluator = CheckedEvaluator(values_by_name)
                values_by_name[name] = evaluator.evaluate(node)
                for counts, mask in [
                    (undefined_counts, evaluator.undefined_mask),
                    (overflow_counts, evaluator.overflow_mask),
                ]:
                    if count := int(np.broadcast_to(mask, states.shape[:-1]).sum()):
                        counts[name] += count
        return values_by_name


def _compile_step(step: Node | DirectionSelection) -> Function:
    if not isinstance(step, DirectionSelection):
        return compile_node(step)

    def select_direction(values: Mapping[str, Any]) -> Any:
        value = values[step.name]  # It has no direction axis if it is the same in every direction.
        return value[step.index] if value.ndim > values[_BATCH_AXIS_COUNT] else value

    return select_direction
