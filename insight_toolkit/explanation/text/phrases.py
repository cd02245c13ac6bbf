"""Markdown phrases for variables, conditions and claims, built from each variable's own templates."""

import re

from insight_toolkit.api import Action, Kind, Variable
from insight_toolkit.common.text import pluralize
from insight_toolkit.explanation.analysis.claims import (
    Claim,
    CounterfactualClaim,
    EffectClaim,
    ImportanceClaim,
    LineClaim,
    RuleClaim,
    SteeringClaim,
)
from insight_toolkit.explanation.analysis.states import PolicyStates
from insight_toolkit.policy.notation import TEXT


def escape_markdown(text: str) -> str:
    """Return `text` as one line that Markdown and HTML render literally."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text).split())
    line = re.sub(r"[\\`*\[\]<>&|~#$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]", r"\\\g<0>", line)
    return re.sub(r"^(\d+)([.)])", r"\1\\\2", line)


def format_percent(fraction: float) -> str:
    """Round `fraction`, but to 0% or 100% only if that is exact."""
    if 0 < fraction < 0.005:
        return "under 1%"
    return f"{min(fraction, 0.99) if fraction < 1 else 1:.0%}"


def format_list(items: list[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def describe_object(variable: Variable) -> str:
    return escape_markdown(variable.noun or f"the {variable.object.replace('_', ' ')}")


def _fill_template(template: str, variable: Variable) -> str:
    return template.format(noun=describe_object(variable), name=escape_markdown(variable.name))


def describe_topic(variable: Variable) -> str:
    return _fill_template(variable.phrases.topic, variable)


def describe_collection(name: str) -> str:
    return escape_markdown(f"the {name.replace('_', ' ')}")


def describe_change(variable: Variable, is_increase: bool) -> str:
    return _fill_template(variable.phrases.changes[is_increase], variable)


def describe_action(action: Action) -> str:
    effect = action.description or ("" if action.parts else "does nothing")
    return f"**{escape_markdown(action.name)}**" + (f" ({escape_markdown(effect)})" if effect else "")


def describe_class(kind: Kind, adjective: str = "") -> str:
    """Return "the ball" for a class of one instance, and "ghosts" for one of several."""
    noun = f"{adjective} {kind.name.replace('_', ' ')}".strip()
    if kind.capacity == 1 or noun[-1].isdigit():
        return escape_markdown(f"{'the' if kind.capacity == 1 else 'any'} {noun}")
    return escape_markdown(pluralize(noun))


def describe_quantity(variable: Variable) -> str:
    """Return a noun phrase for a gauge or an entry of the state vector."""
    return (
        describe_object(variable)
        if variable.noun
        else f"the {escape_markdown(variable.name.replace('_', ' '))}"
    )


def describe_extreme(variable: Variable, is_high: bool) -> str:
    if variable.sources or variable.is_control:
        return describe_change(variable, is_high)
    levels = ("0", "1") if variable.binary else ("low", "high")
    return f"{describe_quantity(variable)} is {levels[is_high]}"


def describe_value(variable: Variable, value: float) -> str:
    unit = variable.unit
    if variable.binary:
        return describe_change(variable, bool(value > 0.5))
    rounded = round(round(value * unit.factor / unit.resolution) * unit.resolution, 12) + 0.0
    if variable.phrases.describe_range is None:
        subject = (
            describe_quantity(variable)
            if variable.direction or not variable.sources
            else escape_markdown(variable.name)
        )
        return f"{subject} is {rounded:g} {escape_markdown(unit.name)}".rstrip()
    return f"{describe_object(variable)} is {variable.phrases.describe_range(rounded, rounded)}"


def _describe_coupling(name: str, states: PolicyStates) -> str:
    """Name the other inputs that `PolicyStates.intervene` changes together with `name`."""
    if name not in states.variables:
        return ""
    changed = states.intervene(name, 1 - states.values[name]) != states.array
    others = [
        f"`{x}`"
        for x in states.policy.inputs
        if x != name and changed[:, states.policy.variables.index(x)].any()
    ]
    return (
        f" (and with it {format_list(others) if len(others) <= 2 else f'{len(others)} other inputs'})"
        * bool(others)
    )


def describe_claim(claim: Claim, states: PolicyStates) -> str:
    """State exactly what was tested, for a `claim` that holds in `states`."""
    if isinstance(claim, ImportanceClaim):
        return f"`{claim.variable}` matters{'' if claim.matters else ' little or not at all'}"
    if isinstance(claim, SteeringClaim):
        direction = "towards" if claim.direction == "towards" else "away from"
        return f"it steers {direction} the {escape_markdown(claim.object.replace('_', ' '))}"
    subject = (
        ""
        if isinstance(claim, RuleClaim)
        else f"`{claim.variable}`{_describe_coupling(claim.variable, states)}"
    )
    if isinstance(claim, LineClaim):
        return f"raising {subject} {claim.direction} `{claim.line}`"
    action = escape_markdown(claim.action)
    if isinstance(claim, CounterfactualClaim):
        return f"with {subject} at {claim.value:.3g} it would play {action}"
    when = f" when `{TEXT.write(states.parse_condition(claim.when))}`" if claim.when else ""
    if isinstance(claim, EffectClaim):
        direction = "towards" if claim.direction == "towards" else "away from"
        actions = " or ".join(map(escape_markdown, claim.actions))
        return f"raising {subject} pushes {direction} {actions}{when}"
    return f"it {'plays' if len(states) == 1 else 'usually plays'} {action}{when}"
