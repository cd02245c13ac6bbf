"""Locates the numbers and lines of valid policy text, and edits them without changing the other text."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from insight_toolkit.policy.parser import _UNICODE_REPLACEMENTS, _flatten_chain

Edit = tuple[int, int, str]
"""The start and end offsets of a span of the text, and its replacement."""


@dataclass(frozen=True)
class NumberLiteral:
    """The unsigned number `value` at `text[start:end]`."""

    value: float
    start: int
    end: int
    line_number: int
    is_divisor: bool
    is_power_base: bool
    sign_offset: int | None
    """The offset of the `+` or `-` that applies to it, if there is one."""
    has_unary_sign: bool


@dataclass(frozen=True)
class SourceLine:
    """An assignment to `name`, or a summand of what the function `name` returns, at `text[start:end]`."""

    name: str
    is_summand: bool
    code: str
    """The expression on one line. That of a subtracted summand starts with a minus sign."""
    comment: str
    start: int
    end: int
    line_number: int


class PolicySource:
    """The `numbers` and `lines` of `text`, in source order. `parse` must have accepted `text`.

    Attributes:
        numbers: The fitted numbers, and each 0 that is a factor of a product.
        lines: All but the assignments of None, of 0, of one function call, or of a sum of compound parts.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        # `_code` has the offsets of `text`, with spaces in place of comments.
        code = re.sub(r"#[^\r\n]*", lambda match: " " * len(match[0]), text.translate(_UNICODE_REPLACEMENTS))
        self._code = re.sub(r"[^\S\r\n]", " ", code)
        matches = list(re.finditer(r" *([^\r\n]*)(?:\r\n?|\n|$)", self._code))
        self._rows, self._row_offsets = [m[1].rstrip() for m in matches], [m.start(1) for m in matches]
        # Without indentation, a function's statements follow its header, which needs a placeholder body.
        module = ast.parse("\n".join(row + " pass" * row.endswith(":") for row in self._rows))
        self.numbers = tuple(sorted(self._find_numbers(module), key=lambda number: number.start))
        self.lines = tuple(self._find_lines(module.body))

    def replace_numbers(self, values: Mapping[int, float], digits: int) -> str:
        """Return the text with `values`, by index in `numbers`, rounded to `digits` significant digits."""
        edits: list[Edit] = []
        for index, value in values.items():
            number = self.numbers[index]
            literal = np.format_float_positional(abs(value), digits, fractional=False, trim="-")
            if value < 0 and number.sign_offset is None:
                literal = f"(-{literal})" if number.is_power_base else f"-{literal}"
            elif value < 0 and (offset := number.sign_offset) is not None:
                sign = "-" if self._code[offset] == "+" else "" if number.has_unary_sign else "+"
                edits.append((offset, offset + 1, sign))
            edits.append((number.start, number.end, literal))
        return _align_comments(self.text, self.apply_edits(edits))

    def remove_line(self, line: SourceLine) -> str:
        """Return the text with 0 in place of the expression of `line`."""
        return self.apply_edits([(line.start, line.end, "0")])

    def apply_edits(self, edits: Iterable[Edit]) -> str:
        """Return the text after `edits`, which must not overlap."""
        parts, offset = [], 0
        for start, end, replacement in sorted(edits):
            parts += [self.text[offset:start], replacement]
            offset = end
        return "".join([*parts, self.text[offset:]])

    def _get_span(self, node: ast.expr) -> tuple[int, int]:
        def get_offset(line_number: int, byte_count: int | None) -> int:
            prefix = self._rows[line_number - 1].encode()[:byte_count].decode()
            return self._row_offsets[line_number - 1] + len(prefix)

        end_line_number = node.end_lineno or node.lineno
        return get_offset(node.lineno, node.col_offset), get_offset(end_line_number, node.end_col_offset)

    def _find_numbers(self, module: ast.Module) -> Iterator[NumberLiteral]:
        parents = {child: node for node in ast.walk(module) for child in ast.iter_child_nodes(node)}
        for node, parent in parents.items():
            if not isinstance(node, ast.Constant) or type(node.value) not in (int, float):
                continue
            value, outer = float(node.value), parent  # type: ignore[arg-type]
            operand: ast.expr = node
            while isinstance(outer, ast.UnaryOp) and not isinstance(outer.op, ast.Not):
                operand, outer = outer, parents[outer]
            operator = type(outer.op) if isinstance(outer, ast.BinOp) else None
            is_right = isinstance(outer, ast.BinOp) and outer.right is operand
            if (operator is ast.Pow and is_right and value.is_integer()) or not (
                value or operator is ast.Mult
            ):
                continue
            start, end = self._get_span(node)
            is_power_base = operator is ast.Pow and not is_right
            prefix = self._code[:start].rstrip(" \r\n\\")
            yield NumberLiteral(
                value,
                start,
                end,
                node.lineno,
                is_divisor=operator is ast.Div and is_right,
                is_power_base=is_power_base,
                sign_offset=len(prefix) - 1 if prefix.endswith(("+", "-")) and not is_power_base else None,
                has_unary_sign=isinstance(parent, ast.UnaryOp),
            )

    def _find_lines(self, statements: list[ast.stmt]) -> Iterator[SourceLine]:
        functions: list[str] = []
        for statement in (part for each in statements for part in (each, *getattr(each, "body", ()))):
            match statement:
                case ast.FunctionDef(name=name):
                    functions.append(name)
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    if not _is_trivial(value, functions):
                        yield self._make_line(name, value)
                case ast.Return(value=ast.expr() as value):
                    first, links = _flatten_chain(value, ast.Add, ast.Sub)
                    yield self._make_line(functions[-1], first, is_summand=True)
                    for link in links:
                        is_subtracted = isinstance(link.op, ast.Sub)
                        yield self._make_line(functions[-1], link.right, True, is_subtracted)

    def _make_line(
        self, name: str, node: ast.expr, is_summand: bool = False, is_subtracted: bool = False
    ) -> SourceLine:
        start, end = self._get_span(node)
        code = " ".join(self._code[start:end].replace("\\", " ").split())
        if is_subtracted:
            is_product = isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Add | ast.Sub)
            is_atom = isinstance(node, ast.Call | ast.Name | ast.Attribute | ast.Constant)
            code = f"-{code}" if is_product or is_atom else f"-({code})"
        comment = re.match(r"[^#\r\n]*#?([^\r\n]*)", self.text[end:])
        return SourceLine(
            name, is_summand, code, comment[1].strip() if comment else "", start, end, node.lineno
        )


def _is_trivial(node: ast.expr, functions: list[str]) -> bool:
    match node:
        case ast.Constant(value=value):
            return not value
        case ast.Call(func=ast.Name(id=name), args=arguments) if name in functions:
            return all(isinstance(argument, ast.Name) for argument in arguments)
    first, links = _flatten_chain(node, ast.Add)
    summands = [first, *(link.right for link in links)]
    return all(isinstance(each, ast.Name) and each.id.startswith("logit_") for each in summands)


def _align_comments(original: str, edited: str) -> str:
    """Realign the trailing comments of `edited` that share a column in consecutive rows of `original`."""
    rows = edited.split("\n")
    columns = [row.find("#") if row.partition("#")[0].strip() else -1 for row in original.split("\n")]
    for column, group in groupby(range(len(rows)), columns.__getitem__):
        if column > 0 and len(indices := list(group)) > 1:
            parts = [rows[index].partition("#") for index in indices]
            if any(len(code) != column for code, _, _ in parts):
                width = max(column, *(len(code.rstrip()) + 2 for code, _, _ in parts))
                for index, (code, _, comment) in zip(indices, parts, strict=True):
                    rows[index] = f"{code.rstrip():<{width}}#{comment}"
    return "\n".join(rows)
