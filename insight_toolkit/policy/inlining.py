"""Inlines function calls, and resolves the attributes of direction records to variables.

A parameter has no declared type, so a function's body is checked against the arguments of each call.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.policy.records import ALL_DIRECTIONS, DIRECTIONS, INSTANCE_ATTRIBUTES, RecordSchema
from insight_toolkit.policy.syntax import (
    Aggregate,
    Attribute,
    Call,
    Comparison,
    Definition,
    Name,
    Node,
    Operation,
    Record,
    get_operands,
    iterate_nodes,
)

MAX_DEPTH = 100
MAX_INLINED_NODES = 50_000

Scope = Mapping[str, Node]
"""The inlined value of each parameter, local assignment and loop variable."""

_NESTED = (
    "An aggregate cannot be inside another one, even through a function or a local name. "
    "Assign the inner one on a line outside any function."
)


@dataclass(frozen=True)
class DirectionSelection:
    """The value for one direction of the step `name`, which was computed for all directions."""

    name: str
    index: int


class Inliner:
    """Inlines the lines of one policy. `make_error(node, message)` locates an error at a source node.

    Attributes:
        variables: The variables read through direction records so far.
        collections: The collections read so far.
    """

    def __init__(
        self,
        definitions: Mapping[str, Definition],
        records: RecordSchema,
        make_error: Callable[[Node, str], UserError],
    ) -> None:
        self.variables: set[str] = set()
        self.collections: set[str] = set()
        self._definitions, self._records, self._make_error = definitions, records, make_error
        self._node_count = 0
        self._instance = ""

    def inline_line(self, node: Node) -> Node:
        """Return the top-level expression `node` without calls. Raise `UserError` if it is invalid."""
        if not any(isinstance(part, Call | Attribute | Aggregate) for part in iterate_nodes(node)):
            return node
        self._line = node
        return self._inline(node, {}, 0)

    def _inline(self, node: Node, scope: Scope, depth: int) -> Node:
        self._check_limits(1, depth)
        match node:
            case Name(name) if name in scope:
                if isinstance(scope[name], Record):
                    self._get_record(node, name, scope)
                    message = (
                        f"'{name}' is a direction or an instance, not a number. Read an attribute of it."
                    )
                    raise self._make_error(node, message)
                level = [scope[name]]
                while level:
                    self._check_limits(len(level), depth)
                    level, depth = [operand for part in level for operand in get_operands(part)], depth + 1
                return scope[name]
            case Operation() | Comparison():
                return replace(
                    node, operands=tuple([self._inline(part, scope, depth + 1) for part in node.operands])
                )
            case Attribute(owner):
                return self._resolve_attribute(node, self._get_record(node, owner, scope))
            case Aggregate():
                return self._inline_aggregate(node, scope, depth + 1)
            case Call(function, operands):
                arguments = [self._inline_argument(operand, scope, depth + 1) for operand in operands]
                return self._inline_call(function, tuple(arguments), depth + 1)
        return node

    def _check_limits(self, added_node_count: int, depth: int) -> None:
        self._node_count += added_node_count
        if self._node_count > MAX_INLINED_NODES or depth > MAX_DEPTH:
            message = (
                f"With its calls inlined, the policy exceeds {MAX_INLINED_NODES:,} operands or {MAX_DEPTH} "
                "nesting levels. Assign repeated values on lines outside any function."
            )
            raise self._make_error(self._line, message)

    def _inline_argument(self, node: Node, scope: Scope, depth: int) -> Node:
        if isinstance(node, Attribute) and node.name in self._records.collections:
            return self._get_collection(node, Record(node.owner, node.name), scope)
        if isinstance(node, Record) and node.collection:
            return self._get_collection(node, node, scope)
        if isinstance(node, Name | Record) and isinstance(scope.get(node.name), Record):
            return scope[node.name]
        if isinstance(node, Record):
            return Record(self._get_record(node, node.name, scope))
        return self._inline(node, scope, depth)

    def _inline_call(self, function: str, arguments: tuple[Node, ...], depth: int) -> Node:
        definition = self._definitions[function]
        scope = dict(zip(definition.parameters, arguments, strict=True))
        for name, node in definition.lines.items():
            scope[name] = self._bind_local(self._inline(node, scope, depth))
        return self._inline(definition.result, scope, depth)

    def _bind_local(self, node: Node) -> Node:
        return node

    def _get_record(self, node: Node, name: str, scope: Scope) -> str:
        """Return the direction or the loop variable that `name` stands for."""
        record = scope.get(name, Record(name) if name in self._records.directions else None)
        if not isinstance(record, Record):
            raise self._make_error(node, f"'{name}' is a number here, not a direction or an instance.")
        if record.collection:
            raise self._make_error(node, f"'{name}' is a collection here. Aggregate it.")
        return record.name

    def _get_collection(self, node: Node, source: Record, scope: Scope) -> Record:
        """Return the direction and the collection that `source` stands for."""
        if source.collection:
            direction = self._get_record(node, source.name, scope)
            self._require_member(node, source.collection, "collection", self._records.collections)
            return Record(direction, source.collection)
        if not (isinstance(value := scope.get(source.name), Record) and value.collection):
            raise self._make_error(node, f"'{source.name}' is not a collection here.")
        return value

    def _resolve_attribute(self, node: Attribute, record: str) -> Node:
        if record == self._instance:
            self._require_member(node, node.name, "instance attribute", INSTANCE_ATTRIBUTES)
            return Attribute(record, node.name)
        if node.name in self._records.collections:
            example = f"sum(1 for each in {node.owner}.{node.name})"
            raise self._make_error(node, f"'{node.name}' is a collection. Aggregate it, as in {example}.")
        self._require_member(node, node.name, "attribute", self._records.attributes)
        return self._read_variable(node.name, record)

    def _read_variable(self, attribute: str, direction: str) -> Name:
        variable = self._records.attributes[attribute][list(DIRECTIONS).index(direction)]
        self.variables.add(variable)
        return Name(variable)

    def _inline_aggregate(self, node: Aggregate, scope: Scope, depth: int) -> Node:
        if self._instance:
            raise self._make_error(node, _NESTED)
        source = self._get_collection(node, Record(node.record, node.collection), scope)
        self.collections.add(source.collection)
        self._instance, inner_scope = node.instance, {**scope, node.instance: Record(node.instance)}
        body = self._inline(node.body, inner_scope, depth)
        condition = node.condition and self._inline(node.condition, inner_scope, depth)
        self._instance = ""
        parts = (part for operand in (body, condition) if operand for part in iterate_nodes(operand))
        if any(isinstance(part, Aggregate) for part in parts):
            raise self._make_error(node, _NESTED)
        default = node.default and self._inline(node.default, scope, depth)
        return Aggregate(
            node.operator, body, node.instance, source.name, source.collection, condition, default
        )

    def _require_member(self, node: Node, name: str, kind: str, members: Mapping[str, object]) -> None:
        if name not in members:
            hint = format_suggestion(name, members) or f" The {kind}s are: {', '.join(members) or 'none'}."
            raise self._make_error(node, f"Unknown {kind} '{name}'.{hint}")


class Vectorizer(Inliner):
    """Builds the evaluation steps of a valid policy, in which calls that differ only in their direction
    share one evaluation of the function's body.

    Attributes:
        steps: The lines and the intermediate values that they read, in evaluation order.
        attributes: For each name with a leading direction axis that the steps read, its four variables.
    """

    def __init__(
        self,
        definitions: Mapping[str, Definition],
        records: RecordSchema,
        make_error: Callable[[Node, str], UserError],
    ) -> None:
        super().__init__(definitions, records, make_error)
        self.steps: dict[str, Node | DirectionSelection] = {}
        self.attributes: dict[str, tuple[str, ...]] = {}
        self._shared_calls: dict[Call, str] = {}
        self._has_direction_axis = False

    def add_line(self, name: str, node: Node) -> None:
        self.steps[name] = self.inline_line(node)

    def _add_step(self, step: Node | DirectionSelection) -> Name:
        name = f"#{len(self.steps)}"
        self.steps[name] = step
        return Name(name)

    def _bind_local(self, node: Node) -> Node:
        return node if self._instance else self._add_step(node)

    def _read_variable(self, attribute: str, direction: str) -> Name:
        if direction != ALL_DIRECTIONS:
            return super()._read_variable(attribute, direction)
        self.attributes[f"{direction}.{attribute}"] = self._records.attributes[attribute]
        return Name(f"{direction}.{attribute}")

    def _inline_call(self, function: str, arguments: tuple[Node, ...], depth: int) -> Node:
        directions = {argument.name for argument in arguments if isinstance(argument, Record)}
        if self._instance or self._has_direction_axis or len(directions) != 1:
            return super()._inline_call(function, arguments, depth)
        arguments = tuple(
            replace(each, name=ALL_DIRECTIONS) if isinstance(each, Record) else each for each in arguments
        )
        if (call := Call(function, arguments)) not in self._shared_calls:
            self._has_direction_axis = True
            self._shared_calls[call] = self._add_step(super()._inline_call(function, arguments, depth)).name
            self._has_direction_axis = False
        return self._add_step(
            DirectionSelection(self._shared_calls[call], list(DIRECTIONS).index(directions.pop()))
        )
