"""Exports a policy to SymPy. Expressions are built from the syntax tree, because SymPy executes text."""

import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import sympy

from insight_toolkit.policy.bounds import OverflowAnalysis
from insight_toolkit.policy.notation import format_number
from insight_toolkit.policy.program import Policy
from insight_toolkit.policy.records import DIRECTIONS, INSTANCE_ATTRIBUTES, INSTANCE_COLUMNS
from insight_toolkit.policy.syntax import Aggregate, Attribute, Comparison, Name, Node, Number, Operation

# SymPy traverses a shared subexpression once per use, so inlining without limits takes exponential time.
MAX_INLINE_NODES = 1000
MAX_INLINE_DEPTH = 30
MAX_EXPANDED_EXPONENT = 100
MAX_EXACT_INTEGER = 2**53

_FUNCTIONS = {
    "+": sympy.Add,
    "*": sympy.Mul,
    "abs": sympy.Abs,
    "exp": sympy.exp,
    "min": sympy.Min,
    "max": sympy.Max,
}


def to_sympy(policy: Policy) -> dict[str, sympy.Expr]:
    """Return each played action's logit in terms of the variables, which are real symbols.

    A continuous action has its value in place of a logit, clipped to its bounds.

    An aggregate is expanded over its collection's rows, whose columns are symbols such as `sharks_0_dx`.

    A subexpression that is too complex to inline becomes a function of the variables, named `_shared1` and so
    on. It supports `subs`, `diff` and `lambdify`, and `doit` expands it.
    """
    return _Converter(policy, _define_function).logits


def format_sympy(policy: Policy) -> str:
    """Return a line `logit_NAME = expression` per action, after one line per subexpression not inlined."""
    converter = _Converter(policy, lambda name, _: sympy.Symbol(name, real=True))
    lines = [(symbol, expression) for expression, symbol in converter.shared.items()]
    lines += [(policy.prefix + action, logit) for action, logit in converter.logits.items()]
    return "\n".join(f"{name} = {expression}" for name, expression in lines)


class _TreeSize(NamedTuple):
    node_count: int
    depth: int


class _Converter:
    """Converts `policy`. `define(name, expression)` returns the reference to a shared subexpression."""

    def __init__(self, policy: Policy, define: Callable[[str, sympy.Expr], sympy.Expr]) -> None:
        self.shared: dict[sympy.Expr, sympy.Expr] = {}
        self._define = define
        self._analysis = OverflowAnalysis(policy.inputs, policy.lines, is_exp_bounded=True)
        self._collections = policy.records.collections
        self._instance_attributes: dict[str, sympy.Expr] = {}
        self._sizes: dict[sympy.Basic, _TreeSize] = {}
        self._scope = {name: sympy.Symbol(name, real=True) for name in policy.inputs}
        for name, node in policy.lines.items():
            self._scope[name] = self._convert_value(node)
        self.logits = {action: self._scope[policy.prefix + action] for action in policy.played_actions}
        for action, (low, high) in policy.bounds.items():
            value = self.logits[action]
            below_high = sympy.Min(high, value, evaluate=value.is_number)
            self.logits[action] = sympy.Max(low, below_high, evaluate=value.is_number)

    def _convert_value(self, node: Node) -> sympy.Expr:
        match node:
            case Number(value):
                is_exact = value.is_integer() and abs(value) <= MAX_EXACT_INTEGER
                return sympy.Integer(int(value)) if is_exact else sympy.Float(format_number(value))
            case Name(name):
                return self._scope[name]
            case Attribute(_, name):
                return self._instance_attributes[name]
            case Aggregate():
                return self._saturate(node, self._convert_aggregate(node))
            case Comparison() | Operation("not"):
                return _make_piecewise(self._convert_condition(node), 1, 0)
            case Operation("if", (condition, *values)):
                then, otherwise = map(self._convert_operand, values)
                return _make_piecewise(self._convert_condition(condition), then, otherwise)
        assert isinstance(node, Operation)
        operands = [self._convert_operand(operand) for operand in node.operands]
        match node.operator:
            case "negative":
                return -operands[0]
            case "and":
                return _make_piecewise(sympy.And(*map(self._is_nonzero, operands[:-1])), operands[-1], 0)
            case "or":
                branches = [(operand, self._is_nonzero(operand)) for operand in operands[:-1]]
                return sympy.Piecewise(*branches, (operands[-1], True))
            case "abs" | "min" | "max":
                # Simplifying nested calls compares their operands symbolically, which takes seconds.
                is_constant = all(operand.is_number for operand in operands)
                return _FUNCTIONS[node.operator](*operands, evaluate=is_constant)
            case "/":
                expression = operands[0] * _make_power(operands[1], sympy.Integer(-1))
            case "**" if operands[1].is_Integer:
                expression = _make_power(*operands)
            case "**":
                expression = _make_power(*map(self._share_if_piecewise, operands))
            case _:
                expression = _FUNCTIONS[node.operator](*operands)
        return self._saturate(node, expression)

    def _convert_aggregate(self, node: Aggregate) -> sympy.Expr:
        identity = {"sum": 0, "min": sys.float_info.max, "max": -sys.float_info.max}[node.operator]
        terms, conditions = [], []
        for index in range(self._collections[node.collection].capacity):
            columns = {
                name: sympy.Symbol(f"{node.collection}_{index}_{name}", real=True)
                for name in INSTANCE_COLUMNS
            }
            self._instance_attributes = {
                name: compute(columns, *DIRECTIONS[node.record])
                for name, compute in INSTANCE_ATTRIBUTES.items()
            }
            condition = self._convert_condition(node.condition) if node.condition else sympy.true
            conditions.append(sympy.And(sympy.Ne(columns["present"], 0), condition))
            terms.append(_make_piecewise(conditions[-1], self._convert_operand(node.body), identity))
        if node.default is None:
            return sympy.Add(*terms)
        extreme = _FUNCTIONS[node.operator](*terms, evaluate=False)
        return _make_piecewise(sympy.Or(*conditions), extreme, self._convert_operand(node.default))

    def _saturate(self, node: Node, expression: sympy.Expr) -> sympy.Expr:
        if self._analysis.can_overflow(node):
            largest = sympy.Float(sys.float_info.max)
            # SymPy cannot compare an unevaluated call on constants with anything.
            evaluate = expression.is_number
            return sympy.Max(-largest, sympy.Min(expression, largest, evaluate=evaluate), evaluate=evaluate)
        return expression

    def _convert_operand(self, node: Node) -> sympy.Expr:
        expression = self._convert_value(node)
        coefficient, factor = expression.as_coeff_Mul()
        # Repeated squaring would double the length of an exact fraction with each line.
        if coefficient.is_Rational and coefficient.q > MAX_EXACT_INTEGER:
            expression = coefficient.evalf() * factor
        return self._limit_size(expression)

    def _convert_condition(self, node: Node) -> sympy.Basic:
        match node:
            case Comparison(relations, operands):
                sides = [self._share_if_piecewise(self._convert_operand(operand)) for operand in operands]
                return sympy.And(*map(sympy.Rel, sides, sides[1:], relations))
            case Operation("not", (operand,)):
                return sympy.Not(self._convert_condition(operand))
            case Operation("and" | "or" as operator, operands):
                join = sympy.And if operator == "and" else sympy.Or
                return join(*map(self._convert_condition, operands))
        return self._is_nonzero(self._convert_value(node))

    def _is_nonzero(self, expression: sympy.Expr) -> sympy.Basic:
        expression = self._limit_size(expression)
        if expression.is_Piecewise and expression.args[1:] == ((0, True),):
            value, condition = expression.args[0]
            return sympy.And(condition, self._is_nonzero(value))
        return sympy.Ne(self._share_if_piecewise(expression), 0)

    def _limit_size(self, expression: sympy.Expr) -> sympy.Expr:
        size = self._measure(expression)
        is_small = size.node_count <= MAX_INLINE_NODES and size.depth <= MAX_INLINE_DEPTH
        return expression if is_small else self._share(expression)

    def _share_if_piecewise(self, expression: sympy.Expr) -> sympy.Expr:
        """Prepare `expression` for a condition, in which SymPy would expand every combination of branches."""
        return self._share(expression) if expression.has(sympy.Piecewise) else expression

    def _share(self, expression: sympy.Expr) -> sympy.Expr:
        if expression not in self.shared:
            self.shared[expression] = self._define(f"_shared{len(self.shared) + 1}", expression)
        return self.shared[expression]

    def _measure(self, expression: sympy.Basic) -> _TreeSize:
        if expression not in self._sizes:
            sizes = [self._measure(argument) for argument in expression.args]
            self._sizes[expression] = _TreeSize(
                1 + sum(size.node_count for size in sizes),
                1 + max((size.depth for size in sizes), default=0),
            )
        return self._sizes[expression]


def _define_function(name: str, body: sympy.Expr) -> sympy.Expr:
    """Return a call of a new SymPy function `name` that equals `body`, on the symbols of `body`."""
    symbols = sorted(body.free_symbols, key=str)
    if not symbols:
        return body.evalf()

    @cache
    def substitute(*arguments: sympy.Expr) -> sympy.Expr:
        return body.xreplace(dict(zip(symbols, arguments, strict=True)))

    @cache
    def differentiate(symbol: sympy.Symbol) -> sympy.Expr:
        return _define_function(f"{name}_d{symbol}", body.diff(symbol))

    @cache
    def compile_body() -> Callable[..., object]:
        return sympy.lambdify(symbols, body, cse=True)

    class SharedExpression(sympy.Function):
        is_real = True
        _imp_ = staticmethod(lambda *arguments: compile_body()(*arguments))

        @classmethod
        def eval(cls, *arguments: sympy.Expr) -> sympy.Expr | None:
            if all(argument.is_number for argument in arguments):
                # Exact rationals can double in length with each line.
                return substitute(*(argument.evalf() for argument in arguments))
            return None

        def fdiff(self, argindex: int = 1) -> sympy.Expr:
            return differentiate(symbols[argindex - 1]).xreplace(dict(zip(symbols, self.args, strict=True)))

        def doit(self, **hints: object) -> sympy.Expr:
            return substitute(*self.args).doit(**hints)

    SharedExpression.__name__ = name
    return SharedExpression(*symbols)


def _make_piecewise(condition: sympy.Basic, then: object, otherwise: object) -> sympy.Expr:
    return sympy.Piecewise((then, condition), (otherwise, True))


def _make_power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """Return `base**exponent`, or 0 where that has no real value, as in the policy language."""
    # SymPy would compute a huge power of an exact coefficient to its last digit.
    evaluate = not (exponent.is_Rational and abs(exponent) > MAX_EXPANDED_EXPONENT)
    if (exponent.is_Integer and exponent >= 0) or base.is_positive:
        return sympy.Pow(base, exponent, evaluate=evaluate)
    # SymPy also evaluates the branches that are not taken, so each must be real and finite everywhere.
    at_zero = sympy.KroneckerDelta(base, 0)
    if exponent.is_Integer:
        return (1 - at_zero) * sympy.Pow(base + at_zero, exponent, evaluate=evaluate)
    magnitude = sympy.Pow(sympy.Abs(base, evaluate=base.is_Atom) + at_zero, exponent, evaluate=evaluate)
    is_integer_exponent = sympy.Eq(exponent - sympy.floor(exponent), 0)
    return sympy.Piecewise(
        (magnitude, (base > 0) | sympy.Eq(exponent, 0)),
        (magnitude * sympy.cos(sympy.pi * exponent), (base < 0) & is_integer_exponent),
        (0, True),
    )
