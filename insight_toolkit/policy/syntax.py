"""The syntax tree of policy expressions, and their size in terms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

Operator = Literal["+", "*", "/", "**", "negative", "abs", "exp", "min", "max", "and", "or", "not", "if"]
Relation = Literal["<", "<=", ">", ">=", "==", "!="]


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class Name:
    """A variable or an earlier line. In a `Definition`, also a parameter or a local assignment."""

    name: str


@dataclass(frozen=True)
class Operation:
    """Operands are combined from left to right. `a - b` is the sum of `a` and the negative of `b`."""

    operator: Operator
    operands: tuple["Node", ...]
    """For "if": the condition, the value if it is nonzero, and the value if it is zero."""


@dataclass(frozen=True)
class Comparison:
    """A chain such as `a < b <= c`: 1 if every relation is true, and otherwise 0."""

    relations: tuple[Relation, ...]
    operands: tuple["Node", ...]


@dataclass(frozen=True)
class Attribute:
    """`owner.name`. In `Policy.lines`, `owner` is always the instance of the enclosing `Aggregate`."""

    owner: str
    name: str


@dataclass(frozen=True)
class Aggregate:
    """`operator((body for instance in record.collection if condition), default=default)`.

    Without a `collection`, `record` is a parameter that holds one. In `Policy.lines`, it is a direction.
    Only "min" and "max" have a `default`.
    """

    operator: Literal["sum", "min", "max"]
    body: "Node"
    instance: str
    record: str
    collection: str
    condition: "Node | None" = None
    default: "Node | None" = None

    @property
    def operands(self) -> tuple["Node", ...]:
        return tuple(part for part in (self.body, self.condition, self.default) if part is not None)


@dataclass(frozen=True)
class Call:
    """A call of one of the policy's own functions. `Policy.lines` has none."""

    function: str
    operands: tuple["Node", ...]


@dataclass(frozen=True)
class Record:
    """A direction, an instance or `name.collection`, as the argument of a `Call`."""

    name: str
    collection: str = ""


Node = Number | Name | Operation | Comparison | Attribute | Aggregate | Call | Record


@dataclass(frozen=True)
class Definition:
    """A function: its assignments `lines`, and the `result` that it returns."""

    parameters: tuple[str, ...]
    lines: Mapping[str, Node]
    result: Node


Statement = Node | Definition | None
"""What a top-level name is bound to in the text. None leaves an action out."""


def get_operands(node: Node) -> tuple[Node, ...]:
    return node.operands if isinstance(node, (Operation, Comparison, Aggregate, Call)) else ()


def get_expressions(statement: Statement) -> list[Node]:
    if isinstance(statement, Definition):
        return [*statement.lines.values(), statement.result]
    return [] if statement is None else [statement]


def iterate_nodes(node: Node) -> Iterator[Node]:
    """Yield `node` and its descendants in pre-order."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(get_operands(node)))


def names(node: Node) -> list[str]:
    """Return the distinct names that `node` reads, in pre-order."""
    return list(dict.fromkeys(part.name for part in iterate_nodes(node) if isinstance(part, Name)))


def negate(node: Node) -> Node:
    """Negate `node` exactly, folding the sign into its leading coefficient if it has one."""
    match node:
        case Number(value):
            return Number(-value or 0.0)
        case Operation("*", (Number() as weight, *rest)):
            return Operation("*", (negate(weight), *rest))
    return Operation("negative", (node,))


def get_summands(node: Node) -> tuple[Node, ...]:
    return node.operands if isinstance(node, Operation) and node.operator == "+" else (node,)


def count_terms(node: Node) -> int:
    """Count the nonzero numbers, variables and products of those, at any depth of `node`.

    `exp(a)` counts one more than `a`, and that one includes its coefficient. A `Record` is free.
    """
    factors = _get_factors(node)
    if Number(0) in factors:
        return 0
    nested_count = sum(count_terms(operand) for factor in factors for operand in get_operands(factor))
    exp_count = sum(isinstance(factor, Operation) and factor.operator == "exp" for factor in factors)
    has_simple_factor = any(isinstance(factor, Number | Name | Attribute) for factor in factors)
    return nested_count + max(exp_count, has_simple_factor)


def count_numbers(node: Node) -> int:
    """Count the fitted numbers of `node`: all but zeros and integer exponents."""
    match node:
        case Number(value):
            return int(value != 0)
        case Operation("**", (base, Number(exponent))) if exponent.is_integer():
            return count_numbers(base)
    return sum(map(count_numbers, get_operands(node)))


def _get_factors(node: Node) -> list[Node]:
    """Flatten a product. Negation, positive integer powers and division by a number count as products."""
    match node:
        case Operation("*" | "negative", operands) | Operation("/", (_, Number()) as operands):
            return [factor for operand in operands for factor in _get_factors(operand)]
        case Operation("**", (base, Number(exponent))) if exponent >= 1 and exponent.is_integer():
            return _get_factors(base)
    return [node]
