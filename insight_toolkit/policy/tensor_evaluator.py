"""Evaluates expressions on torch tensors, differentiably. Values equal those of `policy.evaluator`.

An inequality is a step function, so it passes the gradient of a sigmoid (a straight-through estimator).
"""

import operator
from collections.abc import Callable, Mapping
from functools import reduce

import torch
from torch import Tensor

from insight_toolkit.policy.records import (
    DIRECTIONS,
    INSTANCE_ATTRIBUTES,
    INSTANCE_COLUMNS,
    get_collection_key,
)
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

SIGMOID_WIDTH = 0.1
"""In standard deviations, over the batch, of the difference between an inequality's two sides."""
MAX_EXPONENT = 300.0
"""`exp` saturates here, so that its products and their gradients stay finite in float64."""

_RELATIONS: dict[Relation, tuple[Callable[[Tensor, Tensor], Tensor], int]] = {
    "<": (operator.lt, -1),
    "<=": (operator.le, -1),
    ">": (operator.gt, 1),
    ">=": (operator.ge, 1),
    "==": (operator.eq, 0),
    "!=": (operator.ne, 0),
}
"""Each relation, and the sign of its slope with respect to the left side."""


def _divide(left: Tensor, right: Tensor) -> Tensor:
    is_defined = right != 0
    return left * is_defined / right.where(is_defined, 1)


def _raise_to_power(base: Tensor, exponent: Tensor) -> Tensor:
    is_defined = (base > 0) | (exponent == exponent.round()) & ((base < 0) | (exponent >= 0))
    return base.where(is_defined, 1) ** exponent * is_defined


_UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "negative": torch.neg,
    "abs": torch.abs,
    "exp": lambda value: value.clamp(max=MAX_EXPONENT).exp(),
}
_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "+": torch.add,
    "*": torch.mul,
    "/": _divide,
    "**": _raise_to_power,
    "min": torch.minimum,
    "max": torch.maximum,
}


class TensorEvaluator:
    """Evaluates the inlined `Policy.lines`.

    `values` holds float64 tensors on `device`: () or (states,) for a name, and (`INSTANCE_COLUMNS`,
    instances, states) for a collection's key. `add_line` extends it.
    """

    def __init__(self, values: Mapping[str, Tensor], device: torch.device) -> None:
        self.values, self._device = dict(values), device
        self._boolean_lines: set[str] = set()

    def add_line(self, name: str, node: Node) -> None:
        self.values[name] = self._evaluate(node).nan_to_num()
        if self._is_boolean(node):
            self._boolean_lines.add(name)

    def _evaluate(self, node: Node) -> Tensor:
        match node:
            case Name(name):
                return self.values[name]
            case Number(value):
                return torch.full((), value, dtype=torch.float64, device=self._device)
            case Attribute(_, name):
                return self.values[f".{name}"]
            case Comparison(relations, operands):
                sides = [self._evaluate(operand) for operand in operands]
                return reduce(torch.mul, map(_compare, relations, sides, sides[1:]))
            case Aggregate():
                return self._evaluate_aggregate(node)
            case Operation("if", (condition, then, otherwise)):
                return _select(self._evaluate_truth(condition), *map(self._evaluate, (then, otherwise)))
            case Operation("not", (operand,)):
                return 1 - self._evaluate_truth(operand)
            case Operation("and" | "or", (*conditions, last)):
                result = self._evaluate(last)
                for operand in reversed(conditions):
                    left = self._evaluate(operand)
                    branches = (result, left) if node.operator == "and" else (left, result)
                    result = _select(self._convert_to_truth(operand, left), *branches)
                return result
        assert isinstance(node, Operation)
        if node.operator in _UNARY:
            return _UNARY[node.operator](self._evaluate(node.operands[0]))
        return reduce(_BINARY[node.operator], map(self._evaluate, node.operands))

    def _is_boolean(self, node: Node) -> bool:
        match node:
            case Name(name):
                return name in self._boolean_lines
            case Operation("and" | "or", operands):
                return any(map(self._is_boolean, operands))
            case Comparison() | Operation("not"):
                return True
        return False

    def _evaluate_truth(self, node: Node) -> Tensor:
        return self._convert_to_truth(node, self._evaluate(node))

    def _convert_to_truth(self, node: Node, value: Tensor) -> Tensor:
        """Return 0 or 1, with the gradient of `value` if `node` is a logical expression."""
        truth = (value != 0).double()
        return truth + (value - value.detach()) if self._is_boolean(node) else truth

    def _evaluate_aggregate(self, node: Aggregate) -> Tensor:
        columns = dict(zip(INSTANCE_COLUMNS, self.values[get_collection_key(node.collection)], strict=True))
        for name in {part.name for part in iterate_nodes(node) if isinstance(part, Attribute)}:
            self.values[f".{name}"] = INSTANCE_ATTRIBUTES[name](columns, *DIRECTIONS[node.record])
        mask = (columns["present"] != 0).double()
        if node.condition:
            mask = mask * self._evaluate_truth(node.condition)
        terms = self._evaluate(node.body)
        if node.default is None:
            return _select(mask, terms, mask.new_zeros(())).sum(0)
        sign = 1 if node.operator == "max" else -1
        result = sign * (sign * terms).where(mask != 0, -torch.inf).amax(0)
        return result.where(mask.any(0), self._evaluate(node.default))


def _compare(relation: Relation, left: Tensor, right: Tensor) -> Tensor:
    compare, slope_sign = _RELATIONS[relation]
    result = compare(left, right).double()
    if not slope_sign or not (left.requires_grad or right.requires_grad):
        return result
    difference = slope_sign * (left - right)
    width = SIGMOID_WIDTH * difference.detach().std(correction=0).nan_to_num()
    smooth = _divide(difference, width).nan_to_num().sigmoid()
    return result + (smooth - smooth.detach())


def _select(truth: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    result = then.where(truth != 0, otherwise)
    if not truth.requires_grad:
        return result
    return result + (truth - truth.detach()) * (then - otherwise).detach().nan_to_num()
