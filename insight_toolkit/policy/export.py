"""Exports a policy as LaTeX, or as a Python module without dependencies."""

from collections.abc import Iterable, Iterator, Mapping

from insight_toolkit.policy.bounds import OverflowAnalysis
from insight_toolkit.policy.notation import Notation, format_number, split_subscript
from insight_toolkit.policy.program import Policy
from insight_toolkit.policy.syntax import (
    Aggregate,
    Attribute,
    Definition,
    Name,
    Node,
    Operation,
    Record,
    get_expressions,
    iterate_nodes,
)

_SUMMANDS_PER_ROW = 4


def _format_latex_name(name: str) -> str:
    head, tail = (part.replace("_", r"\_") for part in split_subscript(name))
    return rf"\mathit{{{head}}}" + (rf"_\mathrm{{{tail}}}" if tail else "")


def _format_latex_number(value: float) -> str:
    digits, _, exponent = format_number(value).partition("e")
    return rf"({digits} \cdot 10^{{{int(exponent)}}})" if exponent else digits


_LATEX = Notation(
    name=_format_latex_name,
    number=_format_latex_number,
    forms={
        "group": r"\left({}\right)",
        "*": r" \cdot ",
        "/": r"\frac{{{}}}{{{}}}",
        "**": "{}^{{{}}}",
        "abs": r"\left|{}\right|",
        "exp": r"\exp\left({}\right)",
        "call": r"{}\left({}\right)",
        "sum": r"\sum\left({}\right)",
        "for": r"{} \text{{ for }} {} \in {}",
        "filter": r"{} \text{{ if }} {}",
        "default": r"\left({}\right), \text{{default }} {}",
        "min": r"\min\left({}\right)",
        "max": r"\max\left({}\right)",
        "and": r"\land",
        "or": r"\lor",
        "not": r"\lnot {}",
        "if": r"\begin{{cases}} {1} & \text{{if }} {0} \\ {2} & \text{{otherwise}} \end{{cases}}",
        "<=": r"\le",
        ">=": r"\ge",
        "==": "=",
        "!=": r"\ne",
    },
    fenced=frozenset({"/", "if"}),
)


class _PythonNotation(Notation):
    """Writes Python that treats overflow and undefined values as `Policy` does."""

    def __init__(self, inputs: Iterable[str], lines: Mapping[str, Node]) -> None:
        forms = {"/": "_divide({}, {})", "**": "_power({}, {})", "exp": "_exp({})"}
        super().__init__(number=repr, forms=forms, fenced=frozenset(forms))
        self._analysis = OverflowAnalysis(inputs, lines)

    def write(self, node: Node, min_precedence: int = 0) -> str:
        if isinstance(node, Operation) and node.operator in self.fenced:
            return super().write(node)
        if self._analysis.can_overflow(node):
            return f"_saturate({super().write(node)})"
        return super().write(node, min_precedence)


_DISCRETE_ACT = '''\
    """Return the name of the action to play. A tie goes to the first."""
    scores = logits(**variables)
    return max(scores, key=scores.get)'''
_CONTINUOUS_ACT = '''\
    """Return the value of each action, clipped to its bounds."""
    values = logits(**variables)
    return [max(low, min(values[name], high)) for name, (low, high) in {!r}.items()]'''
_MODULE = '''\
"""A policy of {terms} terms, exported by insight-toolkit. Pass its {inputs} by name."""


def logits({parameters}):
    """Return the logit of each action."""
{lines}
    return {{
{results}
    }}


def act(**variables):
{act}


def _saturate(value):
    """Clip to the range of finite floats. NaN, from an overflow times 0, is 0."""
    largest = 1.7976931348623157e308
    return max(-largest, min(float(value), largest)) if value == value else 0.0


def _divide(left, right):
    return _saturate(left / right) if right else 0.0


def _power(base, exponent):
    if (base == 0 and exponent < 0) or (base < 0 and exponent % 1):
        return 0.0
    try:
        return float(base) ** exponent
    except OverflowError:
        return _saturate(float("-inf" if base < 0 and exponent % 2 else "inf"))


def _exp(exponent):
    return _power(2.718281828459045, exponent)
'''


def to_latex(policy: Policy) -> str:
    """Return an `align*` environment of amsmath, with the terms in the order and digits of the text."""
    rows = []
    for name, statement in policy.statements.items():
        left = _format_latex_name(name)
        if isinstance(statement, Definition):
            left += f"({', '.join(map(_format_latex_name, statement.parameters))})"
            rows.append(_write_latex_row(left, statement.result))
            for local_name, node in statement.lines.items():
                rows.append(_write_latex_row(rf"\text{{where }} {_format_latex_name(local_name)}", node))
        else:
            rows.append(_write_latex_row(left, statement) if statement else rf"{left} &= \text{{None}}")
    return "\\begin{align*}\n" + " \\\\\n".join(rows) + "\n\\end{align*}\n"


def _write_latex_row(left: str, node: Node) -> str:
    pieces = _LATEX.write_signed_summands(node)
    starts = range(0, len(pieces), _SUMMANDS_PER_ROW)
    parts = (" ".join(pieces[start : start + _SUMMANDS_PER_ROW]) for start in starts)
    return f"{left} &= " + " \\\\\n  &\\quad ".join(parts)


def to_python(policy: Policy) -> str:
    """Return the source of a module with `logits` and `act`, which take `Decision.namespace` as keywords."""
    names = {
        name
        for statement in policy.statements.values()
        for node in get_expressions(statement)
        for name in _iterate_source_names(node)
    }
    directions = [direction for direction in policy.records.directions if direction in names]
    parameters = [*(name for name in policy.inputs if name in names), *directions]
    return _MODULE.format(
        terms=policy.terms,
        act=_CONTINUOUS_ACT.format(dict(policy.bounds)) if policy.bounds else _DISCRETE_ACT,
        inputs="variables and direction records" if directions else "variables",
        parameters=", ".join(["*", *parameters, "**_unused"] if parameters else ["**_unused"]),
        lines="\n".join(f"    {row}" for row in _write_python_rows(policy)),
        results="\n".join(
            f"        {action!r}: _saturate({policy.prefix}{action})," for action in policy.played_actions
        ),
    )


def _iterate_source_names(node: Node) -> Iterator[str]:
    for part in iterate_nodes(node):
        match part:
            case Name(name) | Record(name) | Attribute(owner=name) | Aggregate(record=name):
                yield name


def _write_python_rows(policy: Policy) -> Iterator[str]:
    """Yield the body of `logits`. Functions are nested in it, so that they can read its variables."""
    statements = policy.statements | {
        name: node for name, node in policy.lines.items() if name not in policy.statements
    }
    lines = {name: node for name, node in statements.items() if node and not isinstance(node, Definition)}
    notation = _PythonNotation(policy.inputs, lines)
    for name, statement in statements.items():
        if isinstance(statement, Definition):
            local_notation = _PythonNotation(policy.inputs, statement.lines)
            yield f"def {name}({', '.join(statement.parameters)}):"
            yield from (f"    {key} = {local_notation.write(node)}" for key, node in statement.lines.items())
            yield f"    return {local_notation.write(statement.result)}"
        elif statement:
            yield f"{name} = {notation.write(statement)}"
