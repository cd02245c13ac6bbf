"""The formula as HTML, which needs no fonts or scripts and wraps in a narrow window."""

from markupsafe import Markup, escape

from insight_toolkit.policy import Policy
from insight_toolkit.policy.notation import Notation, split_subscript


def _typeset_name(name: str) -> str:
    head, tail = split_subscript(name)
    return f"<var>{escape(head)}<sub>{escape(tail)}</sub></var>"


_HTML = Notation(
    name=_typeset_name,
    forms={
        "-": "\N{MINUS SIGN}",
        "*": "\N{NARROW NO-BREAK SPACE}\N{MIDDLE DOT}\N{NARROW NO-BREAK SPACE}",
        "**": "{}<sup>{}</sup>",
        "abs": "|{}|",
        "<": "&lt;",
        ">": "&gt;",
        "<=": "\N{LESS-THAN OR EQUAL TO}",
        ">=": "\N{GREATER-THAN OR EQUAL TO}",
        "==": "=",
        "!=": "\N{NOT EQUAL TO}",
        "if": '<span class="cases"><b>if</b> {0}<span>{1}</span><b>otherwise</b><span>{2}</span></span>',
    },
    fenced=frozenset({"if"}),
)


def typeset_policy(policy: Policy) -> list[tuple[Markup, Markup]]:
    """Return the left and right side of each line of `policy`.

    The list is empty if it has functions, records or left-out actions, which are clearest in its own text.
    """
    if policy.collections or any(policy.lines.get(name) != each for name, each in policy.statements.items()):
        return []
    return [(Markup(_typeset_name(name)), Markup(_HTML.write(node))) for name, node in policy.lines.items()]
