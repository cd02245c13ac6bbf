"""Evaluates expressions on NumPy values.

Operations run in source order, with no matrix products, so results are bitwise independent of the batch size.
A compiled function has no checks: it relies on `raise_float_errors`, and its caller repeats an evaluation
that raised with `CheckedEvaluator`, which defines the result of overflow and of undefined operations.
"""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from insight_toolkit.policy.records import get_collection_key
from insight_toolkit.policy.syntax import (
    Aggregate,
    Attribute,
    Comparison,
    Name,
    Node,
    Number,
    Operation,
    Relation,
    iterate_nodes,
)

Values = Mapping[str, Any]
"""A float64 scalar or array for each name, and `Instances` for each collection, as from `Policy.trace`."""
Function = Callable[[Values], Any]

_RELATIONS: dict[Relation, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_UNARY: dict[str, Callable[[Any], Any]] = {
    "negative": operator.neg,
    "abs": abs,
    "exp": np.exp,
    "not": lambda value: np.float64(value == 0),
}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "*": operator.mul,
    "/": np.divide,
    "**": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "and": lambda left, right: np.where(left, right, left),
    "or": lambda left, right: np.where(left, left, right),
}


def raise_float_errors() -> np.errstate:
    """Return a context in which overflow and undefined operations raise `FloatingPointError`."""
    return np.errstate(all="raise", under="ignore")


def compile_node(node: Node) -> Function:
    """Return the function that computes `node`, which has no calls. Call it inside `raise_float_errors`."""
    match node:
        case Number(value):
            constant = np.float64(value)  # A Python float would overflow without raising.
            return lambda _: constant
        case Name(name):
            return operator.itemgetter(name)
        case Operation("*", (Number(weight), Name(name))):
            return lambda values: weight * values[name]
        case Comparison(relations, operands):
            return _compile_comparison(relations, [compile_node(operand) for operand in operands])
        case Attribute(_, name):
            return operator.itemgetter(f".{name}")
        case Aggregate():
            return _compile_aggregate(node)
    assert isinstance(node, Operation)
    first, *rest = (compile_node(operand) for operand in node.operands)
    if node.operator == "if":
        then, otherwise = rest
        return lambda values: np.where(first(values), then(values), otherwise(values))
    if node.operator in _UNARY:
        apply = _UNARY[node.operator]
        return lambda values: apply(first(values))
    combine = _BINARY[node.operator]

    def fold(values: Values) -> Any:
        result = first(values)
        for operand in rest:
            result = combine(result, operand(values))
        return result

    return fold


def _compile_comparison(relations: tuple[Relation, ...], operands: list[Function]) -> Function:
    def compare(values: Values) -> Any:
        sides = [operand(values) for operand in operands]
        results = [_RELATIONS[relation](*sides[i : i + 2]) for i, relation in enumerate(relations)]
        return np.float64(reduce(operator.and_, results))

    return compare


def _compile_aggregate(node: Aggregate) -> Function:
    key, body = get_collection_key(node.collection), compile_node(node.body)
    condition, default = (part and compile_node(part) for part in (node.condition, node.default))
    body_attributes, condition_attributes = _find_attributes(node.body), _find_attributes(node.condition)

    def aggregate(values: Values) -> Any:
        instances, scope = values[key], dict(values)
        mask = instances.present_mask
        if condition:
            for name, scope_key in condition_attributes.items():
                scope[scope_key] = instances.get_attribute(name, node.record)
            mask = np.logical_and(mask, condition(scope))
        for name, scope_key in body_attributes.items():
            # Arithmetic on NaN raises no error, so an excluded instance does not force a checked evaluation.
            scope[scope_key] = np.where(mask, instances.get_attribute(name, node.record), np.nan)
        return _reduce_instances(node.operator, body(scope), mask, default and default(values))

    return aggregate


def _find_attributes(node: Node | None) -> dict[str, str]:
    """Return the instance attributes that `node` reads, each with its key in `Values`."""
    parts = iterate_nodes(node) if node else ()
    return {part.name: f".{part.name}" for part in parts if isinstance(part, Attribute)}


def _reduce_instances(operator_name: str, terms: Any, mask: Any, default: Any) -> Any:
    """Reduce `terms` where `mask` (instances, 1 or directions, ...) is true. Drop a direction axis of 1."""
    if operator_name == "sum":
        # The order of additions in `np.sum` depends on the shape.
        result = np.add.accumulate(np.where(mask, terms, 0.0))[-1]
        return result[0] if len(result) == 1 else result
    function, identity = (np.minimum, np.inf) if operator_name == "min" else (np.maximum, -np.inf)
    result = function.reduce(np.where(mask, terms, identity))
    result = result[0] if len(result) == 1 else result
    return np.where(result == identity, default, result)


class CheckedEvaluator:
    """Evaluates with overflow saturated to the largest float, and with 0 for undefined values.

    `overflow_mask` and `undefined_mask` mark the states in which either occurred. Branches that Python's
    short-circuit evaluation would skip are not marked.
    """

    def __init__(self, values: Values) -> None:
        self.values = values
        self.overflow_mask: Any = np.False_
        self.undefined_mask: Any = np.False_

    @np.errstate(all="ignore")
    def evaluate(self, node: Node, active_mask: Any = np.True_) -> Any:
        """Return the finite value of `node`, and update the masks where `active_mask` is true."""
        match node:
            case Number(value):
                return np.float64(value)
            case Name(name):
                return self._make_finite(self.values[name], np.isnan(self.values[name]), active_mask)
            case Comparison(relations, operands):
                left, result = self.evaluate(operands[0], active_mask), np.True_
                for relation, operand in zip(relations, operands[1:], strict=True):
                    right = self.evaluate(operand, active_mask & result)
                    left, result = right, result & _RELATIONS[relation](left, right)
                return np.float64(result)
            case Attribute(_, name):
                return self.values[f".{name}"]
            case Aggregate():
                return self._evaluate_aggregate(node, active_mask)
        assert isinstance(node, Operation)
        first, rest = self.evaluate(node.operands[0], active_mask), node.operands[1:]
        match node.operator:
            case "if":
                then = self.evaluate(rest[0], active_mask & (first != 0))
                return np.where(first, then, self.evaluate(rest[1], active_mask & (first == 0)))
            case "and" | "or":
                for operand in rest:
                    is_needed = first != 0 if node.operator == "and" else first == 0
                    first = np.where(is_needed, self.evaluate(operand, active_mask & is_needed), first)
                return first
            case "negative" | "abs" | "not":
                return _UNARY[node.operator](first)
            case "exp":
                return self._make_finite(np.exp(first), np.False_, active_mask)
        others = [self.evaluate(operand, active_mask) for operand in rest]
        value = reduce(_BINARY[node.operator], others, first)
        undefined_mask = np.False_
        if node.operator == "/":
            undefined_mask = others[0] == 0
        elif node.operator == "**":
            undefined_mask = np.isnan(value) | (first == 0) & (others[0] < 0)
        return self._make_finite(value, undefined_mask, active_mask)

    def _evaluate_aggregate(self, node: Aggregate, active_mask: Any) -> Any:
        instances = self.values[get_collection_key(node.collection)]
        scope = {
            key: instances.get_attribute(name, node.record) for name, key in _find_attributes(node).items()
        }
        inner, mask = CheckedEvaluator({**self.values, **scope}), instances.present_mask
        if node.condition:
            mask = mask & (inner.evaluate(node.condition, active_mask & mask) != 0)
        terms = inner.evaluate(node.body, active_mask & mask)
        self.undefined_mask = self.undefined_mask | (inner.undefined_mask & instances.present_mask).any(
            (0, 1)
        )
        self.overflow_mask = self.overflow_mask | (inner.overflow_mask & instances.present_mask).any((0, 1))
        default = node.default and self.evaluate(node.default, active_mask)
        return self._make_finite(
            _reduce_instances(node.operator, terms, mask, default), np.False_, active_mask
        )

    def _make_finite(self, value: Any, undefined_mask: Any, active_mask: Any) -> Any:
        finite_mask = np.isfinite(value)
        if finite_mask.all():
            return value
        self.undefined_mask = self.undefined_mask | undefined_mask & active_mask
        self.overflow_mask = self.overflow_mask | ~finite_mask & ~undefined_mask & active_mask
        # The remaining NaN is a product that overflowed before a factor of 0, so 0 is its exact value.
        return np.nan_to_num(np.where(undefined_mask, 0.0, value))


def evaluate(node: Node, values: Values) -> Any:
    """Compute one expression from the finite `values` of the names that it reads."""
    try:
        with raise_float_errors():
            return compile_node(node)(values)
    except FloatingPointError:
        return CheckedEvaluator(values).evaluate(node)
