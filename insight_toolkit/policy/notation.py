"""Prints expressions. A `Notation` supplies the operator symbols, and parentheses follow precedence."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from insight_toolkit.policy.syntax import (
    Aggregate,
    Attribute,
    Call,
    Comparison,
    Name,
    Node,
    Number,
    Operation,
    Record,
    get_summands,
    negate,
)

_PRECEDENCE_LEVELS = [["if"], ["or"], ["and"], ["not"], ["compare"], ["+"], ["*", "/"], ["negative"], ["**"]]
_PRECEDENCE = {name: level for level, names in enumerate(_PRECEDENCE_LEVELS) for name in names}
_ATOM_PRECEDENCE = len(_PRECEDENCE_LEVELS)
_FORMS = {
    "group": "({})",
    "/": "{}/{}",
    "**": "{}**{}",
    "abs": "abs({})",
    "exp": "exp({})",
    "call": "{}({})",
    "attribute": "{}.{}",
    "sum": "sum({})",
    "for": "{} for {} in {}",
    "filter": "{} if {}",
    "default": "({}), default={}",
    "min": "min({})",
    "max": "max({})",
    "not": "not {}",
    "if": "{1} if {0} else {2}",
}


def format_number(value: float) -> str:
    """Return the shortest decimal string that round-trips to `value`."""
    return repr(value).removesuffix(".0")


@dataclass(frozen=True)
class Notation:
    """The defaults write the policy language itself."""

    name: Callable[[str], str] = str
    number: Callable[[float], str] = format_number
    forms: Mapping[str, str] = field(default_factory=dict)
    """A format string for each operator, or the symbol of an infix operator."""
    fenced: frozenset[str] = frozenset()
    """Operators whose form delimits the operands, as a fraction does, so that they need no parentheses."""

    def write(self, node: Node, min_precedence: int = 0) -> str:
        """Write `node`, in parentheses if its precedence is below `min_precedence`."""
        text = self._write_ungrouped(node)
        return self._get_form("group").format(text) if _get_precedence(node) < min_precedence else text

    def write_signed_summands(self, node: Node) -> list[str]:
        """Write a sum as "a", "+ b", "- c": the pieces between which a long line may break."""
        first, *rest = get_summands(node)
        if not rest:
            return [self.write(first)]
        pieces = [self.write(first, _PRECEDENCE["*"])]
        for term in rest:
            sign, magnitude = ("-", _strip_sign(term)) if _is_negative(term) else ("+", term)
            pieces.append(f"{self._get_form(sign)} {self.write(magnitude, _PRECEDENCE['*'])}")
        return pieces

    def _get_form(self, operator: str) -> str:
        return self.forms.get(operator, _FORMS.get(operator, operator))

    def _write_aggregate(self, node: Aggregate) -> str:
        collection = self.write(Record(node.record, node.collection))
        text = self._get_form("for").format(self.write(node.body), self.name(node.instance), collection)
        if node.condition:
            text = self._get_form("filter").format(text, self.write(node.condition, _PRECEDENCE["or"]))
        if node.default:
            text = self._get_form("default").format(text, self.write(node.default))
        return self._get_form(node.operator).format(text)

    def _write_ungrouped(self, node: Node) -> str:
        match node:
            case Number(value):
                return (self._get_form("-") if value < 0 else "") + self.number(abs(value))
            case Name(name) | Record(name, ""):
                return self.name(name)
            case Attribute(owner, name) | Record(owner, name):
                return self._get_form("attribute").format(self.name(owner), self.name(name))
            case Call(function, operands):
                return self._get_form("call").format(
                    self.name(function), ", ".join(map(self.write, operands))
                )
            case Aggregate():
                return self._write_aggregate(node)
            case Comparison(relations, operands):
                first, *rest = (self.write(operand, _PRECEDENCE["+"]) for operand in operands)
                links = zip(map(self._get_form, relations), rest, strict=True)
                return first + "".join(f" {relation} {side}" for relation, side in links)
        operator, operands, form = node.operator, node.operands, self._get_form(node.operator)
        if operator in ("abs", "exp", "min", "max"):
            return form.format(", ".join(map(self.write, operands)))
        if operator in self.fenced:
            return form.format(*map(self.write, operands))
        min_precedence = _PRECEDENCE[operator] + 1
        match operator:
            case "+":
                return " ".join(self.write_signed_summands(node))
            case "*":
                factors = [self.write(factor, min_precedence + 1) for factor in operands[1:]]
                return form.join([self.write(operands[0], min_precedence), *factors])
            case "and" | "or":
                return f" {form} ".join(self.write(operand, min_precedence) for operand in operands)
            case "negative":
                return self._get_form("-") + self.write(operands[0], min_precedence)
        return form.format(*(self.write(operand, min_precedence) for operand in operands))


def _get_precedence(node: Node) -> int:
    match node:
        case Number(value) if value < 0:
            return _PRECEDENCE["negative"]
        case Comparison():
            return _PRECEDENCE["compare"]
        case Operation(operator):
            return _PRECEDENCE.get(operator, _ATOM_PRECEDENCE)
    return _ATOM_PRECEDENCE


def _is_negative(node: Node) -> bool:
    match node:
        case Number(value) | Operation("*", (Number(value), *_)):
            return value < 0
    return isinstance(node, Operation) and node.operator == "negative"


def _strip_sign(node: Node) -> Node:
    return node.operands[0] if isinstance(node, Operation) and node.operator == "negative" else negate(node)


def split_subscript(name: str) -> tuple[str, str]:
    """Split `name` into a base and a subscript: `dy_ball` gives ("dy", "ball"), and `t12` ("t", "12")."""
    head, _, tail = name.partition("_")
    if tail:
        return head, tail
    stem = name.rstrip("0123456789")
    return stem, name[len(stem) :]


TEXT = Notation()
