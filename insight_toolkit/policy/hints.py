"""Error messages for Python that the policy language does not accept. Each names the equivalent to write."""

import ast
import re
from collections.abc import Iterable, Sequence

from insight_toolkit.common.errors import format_suggestion
from insight_toolkit.policy.records import DIRECTIONS

DECIMAL_COMMA = "Write decimals with a point, as in 0.5."
EXPECTED_ASSIGNMENT = "Expected 'name = formula'."
FUNCTION_BODY = "A function has indented assignments, and ends with one 'return formula'."
GENERATOR = "An aggregate has one 'for' over a direction's collection, as in 'for shark in move.sharks'."
NO_RECORDS = "This run has no direction records: they need 'variables.style: relational'."

_LANGUAGE = "numbers, variables, + - * / **, functions, comparisons, and, or, not, and 'a if c else b'"
_LOGIC = "Write logic with the words and, or and not."
_COMMENT = "A comment starts with #."
_IMPORT = f"{EXPECTED_ASSIGNMENT} Delete the import: abs, exp, min, max and sum need none."
_CONDITIONAL = (
    "A policy has no if/else blocks. Assign each name once, with a conditional expression, "
    "as in 'logit_UP = 1 if dy_ball < 0 else 0'. For elif, chain them: 'a if c else b if d else e'."
)
_FUNCTION = "Define a function as 'def name(a, b):', outside any other function, and indent its body."
_LOOP = "A policy has no loops. Write out each term, or aggregate: 'sum(s.ahead for s in up.sharks)'."
_BLOCK_HINTS = {
    **dict.fromkeys(["if", "elif", "else", "match", "case"], _CONDITIONAL),
    **dict.fromkeys(["for", "while"], _LOOP),
    **dict.fromkeys(["def", "class"], _FUNCTION),
    **dict.fromkeys(["try", "except"], "Delete the try block: a division by zero gives 0, not an exception."),
}
_SYNTAX_HINTS = {
    r"^(//|/\*|%)": _COMMENT,
    r"^(if|elif|else)\b": _CONDITIONAL,
    r"\?.*:": "Write 'c ? a : b' as 'a if c else b'.",
    r"&&|\|\||!(?!=)": _LOGIC,
    r"=<|=>|<>|===": "The comparisons are <, <=, >, >=, == and !=.",
    r"[\N{SUPERSCRIPT TWO}\N{SUPERSCRIPT THREE}]": "Write powers with **, as in x_ball**2.",
    r"[^=<>!]=[^=]+[^=<>!]=[^=]": "Compare with ==. A single = only names the line.",
    r"(?<![\w.])[\d.]+ ?(?!if|else|and|or|e[-+\d])[a-z(]": "Write products with *, as in 2*x_ball.",
    r"\bif\b(?!.*\belse\b)": "A conditional needs both values: 'a if c else b'.",
    r"[-+*/]$": "To continue a formula on the next line, put it in ( ).",
}
_FUNCTION_EQUIVALENTS = {
    "sqrt": "a**0.5",
    "square": "a**2",
    "pow": "a**b",
    "power": "a**b",
    "exp": "exp(a)",
    "hypot": "(a**2 + b**2)**0.5",
    "relu": "max(0, a)",
    "clip": "min(max(a, low), high)",
    "clamp": "min(max(a, low), high)",
    "sign": "(a > 0) - (a < 0)",
    "where": "a if c else b",
    "sum": "a + b + c, or sum(s.ahead for s in up.sharks)",
    "abs": "abs(a)",
    "fabs": "abs(a)",
    "min": "min(a, b)",
    "minimum": "min(a, b)",
    "max": "max(a, b)",
    "maximum": "max(a, b)",
    **dict.fromkeys(["int", "float", "bool"], "(a > b), which is already 1 or 0"),
}
_CONSTANT_EQUIVALENTS = {"true": "1", "false": "0", "pi": "3.141592654", "inf": "1e9"}


def describe_block(row: str, is_in_function: bool) -> str | None:
    """Return the message for a `row` that opens any block but a top-level function, or else None."""
    match = re.match(r"(\w+)\b[^?]*(:|\{$)", row)
    return _BLOCK_HINTS.get(match[1]) if match and (match[1] != "def" or is_in_function) else None


def describe_invalid_header(function: ast.FunctionDef) -> str | None:
    """Return the message for a `function` with anything but plain parameters, or else None."""
    parameters = function.args
    extras = [
        *(function.decorator_list, function.returns, function.type_params, parameters.defaults),
        *(parameters.posonlyargs, parameters.kwonlyargs, parameters.vararg, parameters.kwarg),
        *(parameter.annotation for parameter in parameters.args),
    ]
    return "A function cannot have defaults, annotations, * or decorators." if any(extras) else None


def describe_aggregate(operator: str) -> str:
    """Return the message for a call of `operator` on a generator with other arguments than it takes."""
    if operator == "sum":
        return "sum takes only a generator, as in sum(s.ahead for s in up.sharks)."
    return (
        f"{operator} takes a generator in ( ) and a default for when there is no instance, "
        f"as in {operator}((s.ahead for s in up.sharks), default=0)."
    )


def describe_syntax_error(message: str, row: str) -> str:
    """Return the message for a `row` that Python's parser rejected with `message`."""
    if "must be parenthesized" in message and "Generator" in message:
        return describe_aggregate("min" if "min(" in row else "max" if "max(" in row else "sum")
    if "indent" in message or row.startswith("def "):
        return _FUNCTION
    if "never closed" not in message:
        for pattern, hint in _SYNTAX_HINTS.items():
            if re.search(pattern, row.replace("default=", "")):
                return hint
    if message.startswith("invalid syntax"):
        return "This cannot be read as 'name = formula'."
    return f"{message[0].upper()}{message[1:].rstrip('.')}."


def describe_statement(statement: ast.stmt) -> str:
    """Return the message for a `statement` that is not an assignment to one name."""
    match statement:
        case ast.Import() | ast.ImportFrom():
            return _IMPORT
        case ast.Return():
            hint = "Delete the return, or indent it below a def. The highest logit_ line is played."
        case ast.AugAssign():
            hint = "Each name is assigned once: add the term to the line that defines it."
        case ast.AnnAssign():
            hint = "Write = after the name, with no colon or type annotation."
        case ast.Assign(targets=[ast.Subscript() | ast.Attribute()]):
            hint = "An action's line is named logit_ and the action, as in logit_UP."
        case ast.Assign():
            hint = "Assign each name on a line of its own."
        case ast.Expr(value=ast.Constant(value=str())):
            hint = _COMMENT
        case ast.Expr(value=ast.Compare(left=ast.Name(), ops=[ast.Eq(), *_])):
            hint = "Assign with =, not ==."
        case ast.Expr(value=ast.UnaryOp() | ast.BinOp()):
            hint = "To continue a formula on the next line, put it in ( )."
        case _:
            return EXPECTED_ASSIGNMENT
    return f"{EXPECTED_ASSIGNMENT} {hint}"


def describe_expression(node: ast.expr, functions: Iterable[str], directions: Sequence[str]) -> str:
    """Return the message for an invalid `node` in a policy that has these `functions` and `directions`."""
    match node:
        case ast.Constant(value=None):
            return "None only leaves an action out, as in 'logit_UP = None'."
        case ast.GeneratorExp() | ast.ListComp():
            return "A generator is only allowed as the first argument of sum, min or max."
        case ast.Attribute(value=ast.Name(id=owner)) if owner in DIRECTIONS:
            return NO_RECORDS
        case ast.Tuple():
            return f"Unexpected comma. {DECIMAL_COMMA}"
        case ast.BinOp(op=ast.BitXor()):
            return "Write powers with **, not ^."
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr()) | ast.UnaryOp(op=ast.Invert()):
            return _LOGIC
        case ast.BinOp(op=ast.FloorDiv()):
            return f"Divide with /, not //. {_COMMENT}"
        case ast.Compare():
            return "'in' and 'is' are not allowed. Compare with ==, as in 'a == 1 or a == 2'."
        case ast.Lambda():
            return _FUNCTION
        case ast.Call(func=ast.Name(id="abs" | "exp" | "min" | "max" as name)):
            return f"Pass the arguments of {name} one by one, as in {_FUNCTION_EQUIVALENTS[name]}."
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            if name in _FUNCTION_EQUIVALENTS:
                hint = f" Write {_FUNCTION_EQUIVALENTS[name]}."
            else:
                known_names = ["abs", "exp", "min", "max", "sum", *functions]
                hint = format_suggestion(name, known_names) or f" The functions are {', '.join(known_names)}."
            prefix = (
                "A module or method prefix is not allowed on"
                if isinstance(node.func, ast.Attribute)
                else "Unknown function"
            )
            return f"{prefix} '{name}'.{hint}"
        case ast.Attribute(attr=name) if name in _CONSTANT_EQUIVALENTS:
            return f"'{name}' is not allowed. Write a number, such as {_CONSTANT_EQUIVALENTS[name]}."
        case ast.Attribute(value=ast.Name(id=owner)) if directions:
            hint = f"Only {', '.join(directions)}, parameters and instances have attributes."
            return f"'{owner}' is not a direction or an instance. {hint}"
        case ast.Attribute() | ast.Subscript():
            return "Attributes and indexing are not allowed. A variable is one name, such as x_ball."
    return f"This is not allowed. A formula is made of {_LANGUAGE}."


def describe_unknown_name(name: str, known_names: Iterable[str], definition_line: int | None) -> str:
    """Return the message for a `name` that is not in `known_names`, but may be defined on a later line."""
    if definition_line:
        return f"'{name}' is used before its definition on line {definition_line}. Reorder the lines."
    if name in _CONSTANT_EQUIVALENTS:
        hint = f" Write a number, such as {_CONSTANT_EQUIVALENTS[name]}."
    else:
        hint = format_suggestion(name, known_names)
    hint = hint or " A line may use the environment's variables and the lines above it."
    return f"Unknown variable '{name}'.{hint}"
