"""Parses policy text with `ast`, and accepts only the node types of the policy language."""

import ast
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from insight_toolkit.common.errors import UserError, format_suggestion
from insight_toolkit.policy import hints, syntax
from insight_toolkit.policy.evaluator import evaluate
from insight_toolkit.policy.inlining import MAX_DEPTH, Inliner, Vectorizer
from insight_toolkit.policy.program import LOGIT, OMITTED_LOGIT, Policy, Program, Signature
from insight_toolkit.policy.records import RecordSchema
from insight_toolkit.policy.syntax import (
    Aggregate,
    Attribute,
    Call,
    Comparison,
    Definition,
    Name,
    Node,
    Number,
    Operation,
    Operator,
    Record,
    Relation,
    Statement,
)

MAX_CHARACTERS = 250_000
MAX_OPERANDS = 1_000

_FUNCTIONS: dict[str, Operator] = {"abs": "abs", "exp": "exp", "min": "min", "max": "max"}
_RELATIONS: dict[type[ast.cmpop], Relation] = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
_UNICODE_REPLACEMENTS = str.maketrans(
    {
        "\N{MINUS SIGN}": "-",
        "\N{EN DASH}": "-",
        "\N{MULTIPLICATION SIGN}": "*",
        "\N{MIDDLE DOT}": "*",
        "\N{LESS-THAN OR EQUAL TO}": "<=",
        "\N{GREATER-THAN OR EQUAL TO}": ">=",
        "\N{ZERO WIDTH SPACE}": " ",
        "\N{ZERO WIDTH NO-BREAK SPACE}": " ",
    }
)
_TOO_LARGE = f"The line exceeds {MAX_DEPTH} nesting levels or {MAX_OPERANDS:,} operands. Split it."


def parse(
    text: str,
    variables: Sequence[str],
    actions: Sequence[str],
    source: str = "policy.txt",
    *,
    records: RecordSchema | None = None,
    parts: Mapping[str, Sequence[str]] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
) -> Policy:
    """Parse `text`, which may read `variables` and `records`, and must define a logit for each of `actions`.

    An action with several `parts`, such as {"UPLEFT": ("UP", "LEFT")}, needs no line if each part has one.
    With `bounds`, the actions are continuous, and each needs a line `action_NAME`.

    Raises:
        UserError: With the file name `source`, and the line and column of the first error.
    """
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{source} has {len(text):,} characters. The limit is {MAX_CHARACTERS:,}.")
    compound_parts = {action: names for action, names in (parts or {}).items() if len(names) > 1}
    signature = Signature(
        tuple(variables), tuple(actions), records or RecordSchema(), compound_parts, bounds or {}
    )
    return Policy(text, signature, _Parser(text, signature, source).parse_program())


def parse_expression(text: str, variables: Sequence[str], source: str) -> Node:
    """Parse a single formula, such as the right side of a line."""
    (node, *others) = parse(f"{LOGIT} = {text}", variables, [""], source).lines.values()
    if others:
        raise UserError(f"{source} must be one formula.")
    return node


class _Parser:
    def __init__(self, text: str, signature: Signature, source: str) -> None:
        text = text.removeprefix("\N{BYTE ORDER MARK}").translate(_UNICODE_REPLACEMENTS)
        self.rows = [re.sub(r"\s", " ", row) for row in re.split(r"\r\n?|\n", text)]
        self.signature, self.source = signature, source
        self.variables, self.directions = set(signature.variables), signature.records.directions
        controls = [part for parts in signature.parts.values() for part in parts]
        self.prefix = signature.prefix
        self.logits = [self.prefix + action for action in dict.fromkeys([*signature.actions, *controls])]
        self.reserved_names = {*self.variables, *self.directions, "abs", "min", "max"}
        self.statements: dict[str, Statement] = {}
        self.definitions: dict[str, Definition] = {}
        self.lines: dict[str, Node] = {}
        self.locations: dict[str, str] = {}
        self.inliner = Inliner(self.definitions, signature.records, self._make_node_error)
        self.vectorizer = Vectorizer(self.definitions, signature.records, self._make_node_error)
        # The function being parsed, its local names, and those of them that are used as records.
        self.function = ""
        self.local_names: set[str] = set()
        self.record_names: set[str] = set()
        self.record_parameters: dict[str, set[str]] = {}
        self.collection_parameters: defaultdict[str, set[str]] = defaultdict(set)
        self.body_line_numbers: set[int] = set()
        # By `id`, because equal nodes have different positions. Holding a node keeps its `id` unique.
        self.origins: dict[int, tuple[Node, ast.expr]] = {}

    def parse_program(self) -> Program:
        module = self._parse_module()
        # These two remain available as names in a policy that does not call them.
        self.reserved_names.update(
            re.findall(r"\b(exp|sum) *\(", "\n".join(row.partition("#")[0] for row in self.rows))
        )
        for statement in module.body:
            if isinstance(statement, ast.FunctionDef):
                self._add_definition(statement)
            else:
                self._add_assignment(statement)
        self._add_compound_actions()
        if all(self.statements.get(self.prefix + action, 0) is None for action in self.signature.actions):
            raise UserError(f"{self.source} leaves out every action. Replace one None with a formula.")
        expressions = [node for each in self.statements.values() for node in syntax.get_expressions(each)]
        used_names = {name for node in expressions for name in syntax.names(node)} | self.inliner.variables
        return Program(
            self.statements,
            self.lines,
            self.locations,
            used_names,
            self.inliner.collections,
            self.vectorizer.steps,
            self.vectorizer.attributes,
        )

    def _parse_module(self) -> ast.Module:
        code = [row.partition("#")[0].strip() for row in self.rows]
        self._find_function_bodies(code)
        for line_number, row in enumerate(code, 1):
            if invalid := next((character for character in row if not character.isprintable()), None):
                message = f"The character {invalid!a} is not allowed."
                raise self._make_error_at(line_number, row.index(invalid), message)
            if block_hint := hints.describe_block(row, line_number in self.body_line_numbers):
                raise self._make_error_at(line_number, 0, block_hint)
        indented = (" " * (number in self.body_line_numbers) + row for number, row in enumerate(code, 1))
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse("\n".join(indented))
        except SyntaxError as error:
            line_number = min(error.lineno or 1, len(code))
            message = hints.describe_syntax_error(error.msg, code[line_number - 1])
            message = _TOO_LARGE if "too many nested" in error.msg else message
            offset = (error.offset or 1) - 1 - (line_number in self.body_line_numbers)
            raise self._make_error_at(line_number, max(offset, 0), message) from None
        except (RecursionError, MemoryError):
            longest_index = max(range(len(code)), key=lambda index: len(code[index]))
            raise self._make_error_at(longest_index + 1, 0, _TOO_LARGE) from None

    def _find_function_bodies(self, code: list[str]) -> None:
        """Collect the lines that are indented more than their `def`. All other indentation is ignored."""
        header_indentation, open_count, is_continued = math.inf, 0, False
        for line_number, (row, original) in enumerate(zip(code, self.rows, strict=True), 1):
            if row and open_count <= 0 and not is_continued:
                indentation = len(original) - len(original.lstrip())
                if indentation > header_indentation:
                    self.body_line_numbers.add(line_number)
                else:
                    header_indentation = indentation if row.startswith("def ") else math.inf
            open_count += sum(map(row.count, "([")) - sum(map(row.count, ")]"))
            is_continued = row.endswith("\\")

    def _read_assignment(self, statement: ast.stmt) -> tuple[str, ast.expr]:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self._check_new_name(statement, name)
                return name, value
        raise self._make_error(statement, hints.describe_statement(statement))

    def _check_new_name(self, node: ast.expr | ast.stmt | ast.arg, name: str) -> None:
        if name in self.statements or name in self.local_names or name == self.function:
            raise self._make_error(node, f"'{name}' is defined twice. Merge the two lines, or rename one.")
        is_line = isinstance(node, ast.Assign) and not self.function
        is_logit = name.casefold().startswith((LOGIT, self.prefix))
        if name in self.reserved_names or name.startswith("_") or (is_logit and not is_line):
            raise self._make_error(node, f"The name '{name}' is reserved. Choose another.")
        if is_logit and name not in self.logits:
            hint = f"{format_suggestion(name, self.logits)} The actions' lines are {', '.join(self.logits)}."
            raise self._make_error(node, f"'{name}' names no action.{hint}")

    def _add_assignment(self, statement: ast.stmt) -> None:
        name, value = self._read_assignment(statement)
        is_omitted = name in self.logits and isinstance(value, ast.Constant) and value.value is None
        if is_omitted and self.signature.bounds:
            raise self._make_error(value, "A continuous action cannot be left out. Write a number.")
        node = Number(OMITTED_LOGIT) if is_omitted else self._convert(value, 0)
        self._add_line(name, node, f"{self.source}, line {statement.lineno}")
        self.statements[name] = None if is_omitted else node

    def _add_line(self, name: str, node: Node, location: str) -> None:
        self.lines[name], self.locations[name] = self.inliner.inline_line(node), location
        self.vectorizer.add_line(name, node)

    def _add_compound_actions(self) -> None:
        missing = []
        for action in self.signature.actions:
            if self.prefix + action in self.statements:
                continue
            names = [LOGIT + part for part in self.signature.parts.get(action, ())]
            if names and all(self.statements.get(name) for name in names):
                self._add_line(LOGIT + action, Operation("+", tuple(map(Name, names))), self.source)
            else:
                missing.append(self.prefix + action)
        if missing:
            omission = f", or '{missing[0]} = None' to leave the action out" * (not self.signature.bounds)
            hint = f"Write one such as '{missing[0]} = 0'{omission}."
            raise UserError(f"{self.source} has no line for {', '.join(missing)}. {hint}")

    def _add_definition(self, statement: ast.FunctionDef) -> None:
        self._check_new_name(statement, statement.name)
        if message := hints.describe_invalid_header(statement):
            raise self._make_error(statement, message)
        self.function = statement.name
        for parameter in statement.args.args:
            self._check_new_name(parameter, parameter.arg)
            self.local_names.add(parameter.arg)
        *assignments, last = statement.body
        lines = {}
        for assignment in assignments:
            if isinstance(assignment, ast.Return):
                raise self._make_error(assignment, hints.FUNCTION_BODY)
            name, value = self._read_assignment(assignment)
            lines[name] = self._convert(value, 0)
            self.local_names.add(name)
        if not isinstance(last, ast.Return) or last.value is None:
            raise self._make_error(last, hints.FUNCTION_BODY)
        parameters = tuple(parameter.arg for parameter in statement.args.args)
        definition = Definition(parameters, lines, self._convert(last.value, 0))
        self.statements[statement.name] = self.definitions[statement.name] = definition
        self.record_parameters[statement.name] = self.record_names
        self.function, self.local_names, self.record_names = "", set(), set()

    def _convert(self, node: ast.expr, depth: int) -> Node:
        return self._locate(self._convert_expression(node, depth), node)

    def _locate(self, node: Node, origin: ast.expr) -> Node:
        self.origins[id(node)] = node, origin
        return node

    def _convert_expression(self, node: ast.expr, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise self._make_error(node, _TOO_LARGE)

        def convert(*operands: ast.expr) -> tuple[Node, ...]:
            if len(operands) > MAX_OPERANDS:
                raise self._make_error(node, _TOO_LARGE)
            return tuple([self._convert(operand, depth + 1) for operand in operands])

        match node:
            case ast.Constant(value=int() | float() as value):
                if abs(value) > 1e300:
                    raise self._make_error(node, "This number is too large.")
                return Number(float(value))
            case ast.Name(id=name):
                self._check_number_name(node, name)
                return Name(name)
            case ast.Attribute(value=ast.Name(id=owner), attr=name) if self._mark_record(owner):
                return Attribute(owner, name)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return convert(operand)[0]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return syntax.negate(*convert(operand))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return Operation("not", convert(operand))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                first, links = _flatten_chain(node, ast.Add, ast.Sub)
                start, *rest = convert(first, *(link.right for link in links))
                signed = (
                    syntax.negate(term) if isinstance(link.op, ast.Sub) else term
                    for link, term in zip(links, rest, strict=True)
                )
                return Operation("+", (start, *signed))
            case ast.BinOp(op=ast.Mult()):
                first, links = _flatten_chain(node, ast.Mult)
                return Operation("*", convert(first, *(link.right for link in links)))
            case ast.BinOp(op=ast.Div(), left=left, right=right):
                quotient = Operation("/", convert(left, right))
                if _evaluate_constant(quotient.operands[1]) == 0:
                    raise self._make_error(right, "This divides by zero.")
                return quotient
            case ast.BinOp(op=ast.Pow(), left=left, right=right):
                return self._convert_power(node, *convert(left, right))
            case ast.BoolOp(op=op, values=values):
                return Operation("and" if isinstance(op, ast.And) else "or", convert(*values))
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return Operation("if", convert(test, body, orelse))
            case ast.Compare(left=left, ops=ops, comparators=others) if {*map(type, ops)} <= {*_RELATIONS}:
                return Comparison(tuple(_RELATIONS[type(op)] for op in ops), convert(left, *others))
            case ast.Call(func=ast.Name(id=name)) if name in self.definitions or name == self.function:
                return self._convert_call(node, name, depth + 1)
            case ast.Call(
                func=ast.Name(id=name), args=[ast.GeneratorExp() | ast.ListComp() as generator, *_]
            ) if name in ("sum", "min", "max"):
                return self._convert_aggregate(node, name, generator, depth + 1)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in _FUNCTIONS:
                self._check_arguments(node, name, arguments)
                return Operation(_FUNCTIONS[name], convert(*arguments))
            case ast.Call(func=ast.Name(id=name)) if line_number := self._find_definition(f"def +{name}\\b"):
                raise self._make_error(node, hints.describe_unknown_name(name, (), line_number))
        raise self._make_error(node, hints.describe_expression(node, self.definitions, self.directions))

    def _check_number_name(self, node: ast.expr, name: str) -> None:
        if name in self.directions:
            message = f"'{name}' is a direction, not a number. Read an attribute, or pass it to a function."
        elif name in self.definitions:
            parameters = ", ".join(self.definitions[name].parameters)
            message = f"'{name}' is a function. Call it, as in {name}({parameters})."
        elif self.statements.get(name, 0) is None:
            message = f"'{name}' is None, so it cannot be used in a formula."
        elif name in self.variables or name in self.lines or name in self.local_names:
            return
        else:
            known_names = [*sorted(self.variables), *self.lines, *sorted(self.local_names), *self.directions]
            line_number = self._find_definition(f"{name} *=(?!=)", node.lineno)
            message = hints.describe_unknown_name(name, known_names, line_number)
        raise self._make_error(node, message)

    def _mark_record(self, name: str) -> bool:
        """Return whether `name` can be a direction or an instance, and note a local name as one."""
        if name in self.local_names:
            self.record_names.add(name)
        return name in self.local_names or name in self.directions

    def _convert_call(self, call: ast.Call, name: str, depth: int) -> Node:
        if name == self.function:
            raise self._make_error(call, f"'{name}' calls itself. Recursion is not allowed.")
        parameters = self.definitions[name].parameters
        if call.keywords or len(call.args) != len(parameters):
            raise self._make_error(call, f"Pass each argument by position: {name}({', '.join(parameters)}).")
        operands = []
        for parameter, argument in zip(parameters, call.args, strict=True):
            is_record_expected = parameter in self.record_parameters[name]
            match argument:
                case _ if parameter in self.collection_parameters[name]:
                    if not (collection := self._convert_collection(argument)):
                        message = f"The parameter '{parameter}' of {name} takes a collection, as in up.balls."
                        raise self._make_error(argument, message)
                    operands.append(self._locate(collection, argument))
                case ast.Name(id=record) if record in self.directions or (
                    is_record_expected and self._mark_record(record)
                ):
                    operands.append(self._locate(Record(record), argument))
                case _:
                    operands.append(self._convert(argument, depth))
                    if is_record_expected:
                        message = f"The parameter '{parameter}' of {name} takes a direction or an instance."
                        raise self._make_error(argument, message)
        return Call(name, tuple(operands))

    def _convert_aggregate(
        self, call: ast.Call, operator: Any, generator: ast.GeneratorExp | ast.ListComp, depth: int
    ) -> Node:
        match generator.generators:
            case [ast.comprehension(ast.Name(id=instance) as target, iterable, tests, 0)] if (
                source := self._convert_collection(iterable)
            ):
                pass
            case _:
                raise self._make_error(generator, hints.GENERATOR if self.directions else hints.NO_RECORDS)
        if len(call.args) > 1 or [keyword.arg for keyword in call.keywords] != ["default"] * (
            operator != "sum"
        ):
            raise self._make_error(call, hints.describe_aggregate(operator))
        default = self._convert(call.keywords[0].value, depth) if call.keywords else None
        self._check_new_name(target, instance)
        self.local_names.add(instance)
        body = self._convert(generator.elt, depth)
        test = (
            ast.copy_location(ast.BoolOp(ast.And(), tests), generator)
            if len(tests) > 1
            else next(iter(tests), None)
        )
        condition = self._convert(test, depth) if test else None
        self.local_names.remove(instance)
        self.record_names.discard(instance)
        return Aggregate(operator, body, instance, source.name, source.collection, condition, default)

    def _convert_collection(self, node: ast.expr) -> Record | None:
        """Return None unless `node` can be a collection, and note a local name as one."""
        match node:
            case ast.Attribute(ast.Name(id=record), collection) if self._mark_record(record):
                return Record(record, collection)
            case ast.Name(id=name) if name in self.local_names and self.function:
                self.collection_parameters[self.function].add(name)
                return Record(name)
        return None

    def _find_definition(self, pattern: str, start: int = 1) -> int | None:
        """Return the number of the first line, from line `start` on, that begins with `pattern`."""
        rows = enumerate(self.rows[start - 1 :], start)
        return next((number for number, row in rows if re.match(pattern, row.lstrip())), None)

    def _convert_power(self, node: ast.expr, base: Node, exponent: Node) -> Node:
        left, right = _evaluate_constant(base), _evaluate_constant(exponent)
        if left is not None and right is not None:
            try:
                math.pow(left, right)
            except OverflowError:
                raise self._make_error(node, "This power is too large.") from None
            except ValueError:
                raise self._make_error(node, "This power has no real value.") from None
        return Operation("**", (base, exponent))

    def _check_arguments(self, call: ast.expr, name: str, arguments: list[ast.expr]) -> None:
        if name in ("abs", "exp") and len(arguments) != 1:
            raise self._make_error(call, f"{name} takes one argument.")
        if name in ("min", "max") and len(arguments) < 2:
            raise self._make_error(call, f"{name} takes at least two arguments, as in {name}(a, b).")
        if len(arguments) > 2:
            # max(0, 3,1*x) is valid Python, but whoever typed it probably meant 3.1.
            for argument in arguments[1:]:
                row = self.rows[argument.lineno - 1].lstrip().encode()
                start = self._get_offset(argument)
                if re.search(rb"(?<![\w.])\d+,\d$", row[max(start - 20, 0) : start + 1]):
                    message = f"{hints.DECIMAL_COMMA} Between two numbers, put a space after the comma."
                    raise self._make_error(argument, message)

    def _get_offset(self, node: ast.expr | ast.stmt | ast.arg) -> int:
        """Return the position of `node` in bytes from the end of its line's indentation."""
        return node.col_offset - (node.lineno in self.body_line_numbers)

    def _make_node_error(self, node: Node, message: str) -> UserError:
        return self._make_error(self.origins[id(node)][1], message)

    def _make_error(self, node: ast.expr | ast.stmt | ast.arg, message: str) -> UserError:
        before = self.rows[node.lineno - 1].lstrip().encode()[: self._get_offset(node)]
        return self._make_error_at(node.lineno, len(before.decode()), message)

    def _make_error_at(self, line_number: int, offset: int, message: str) -> UserError:
        """`offset` counts characters from the end of the line's indentation."""
        row = self.rows[line_number - 1]
        column = len(row) - len(row.lstrip()) + offset
        start = max(column - 50, 0)
        excerpt = "".join(c if c.isprintable() else "?" for c in row[start : start + 76])
        return UserError(
            f"{self.source}, line {line_number}, column {column + 1}: {message}\n"
            f"  {excerpt}\n  {' ' * (column - start)}^"
        )


def _flatten_chain(node: ast.expr, *operators: type[ast.operator]) -> tuple[ast.expr, list[ast.BinOp]]:
    """Python nests `a + b + c` to the left. Return `a`, and the operations that add `b` and `c`."""
    links = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, operators):
        links.append(node)
        node = node.left
    return node, links[::-1]


def _evaluate_constant(node: Node) -> float | None:
    is_constant = all(
        isinstance(part, Number | Operation | Comparison) for part in syntax.iterate_nodes(node)
    )
    return float(evaluate(node, {})) if is_constant else None
