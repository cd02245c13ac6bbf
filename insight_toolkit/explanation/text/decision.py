"""The computed explanation of one decision, as Markdown."""

from collections.abc import Sequence

from insight_toolkit.api import Action
from insight_toolkit.explanation.analysis import decision
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.analysis.states import PolicyStates
from insight_toolkit.explanation.text.phrases import (
    describe_action,
    describe_class,
    describe_collection,
    describe_object,
    describe_value,
    escape_markdown,
    format_list,
)
from insight_toolkit.policy.notation import TEXT
from insight_toolkit.policy.syntax import get_summands

MAX_VARIABLE_ROWS = 16
MAX_TERM_ROWS = 8
MAX_COUNTERFACTUALS = 3
MAX_CHANGED_VARIABLES = 3
"""For one counterfactual. Moving the player changes every offset."""


def render_decision(state: PolicyStates, actions: Sequence[Action], object_section: str = "") -> str:
    """Explain which of `actions` is selected in a single `state`."""
    if state.policy.bounds:
        return _render_continuous_decision(state)
    sections = [_render_selection(state, actions[state.actions[0]]), object_section]
    sections += [_render_terms(state), _render_counterfactuals(state), _render_variables(state)]
    return "\n\n".join(filter(None, sections))


def render_object_effects(step: Sample) -> str:
    """Say what is played without each visible class, for a sample of one step."""
    lines = []
    for name, kind in step.classes.items():
        if name in step.read_classes and step.scenes.get_presence(name).any():
            action = step.choose_actions(step.scenes.hide_class(name))[0]
            verb = "still plays" if action == step.states.actions[0] else "plays"
            lines.append(
                f"- Without {describe_class(kind)}, it {verb} {escape_markdown(step.policy.actions[action])}."
            )
    return "## Which objects decide\n\n" + "\n".join(lines) if lines else ""


def _render_continuous_decision(state: PolicyStates) -> str:
    policy, paragraphs = state.policy, []
    for action, played, unclipped in zip(policy.actions, state.actions[0], state.logits[0], strict=True):
        text = f"The agent sets **{escape_markdown(action)}** to {played:.3g}"
        text += "." if played == unclipped else f", its bound. The formula gives {unclipped:.3g}."
        terms = get_summands(policy.lines[policy.prefix + action])
        amounts = sorted(
            ((float(state.evaluate_expression(x)[0]), TEXT.write(x)) for x in terms), key=lambda x: -abs(x[0])
        )
        rows = [f"| `{term}` | {amount:+.3g} |" for amount, term in amounts]
        paragraphs += [text, "\n".join(["| Term | Value |", "|---|--:|", *rows])]
    rows = [
        f"| `{name}` | {escape_markdown(state.variables[name].description)} | {state.values[name][0]:.3g} |"
        for name in policy.inputs
    ]
    table = "\n".join(["| Variable | Meaning | Value |", "|---|---|--:|", *rows])
    return "\n\n".join([*paragraphs, *(["## What it sees", table] if rows else [])])


def _render_selection(state: PolicyStates, action: Action) -> str:
    logits = dict(zip(state.policy.actions, state.logits[0], strict=True))
    text, logit = f"The agent plays {describe_action(action)}.", logits[action.name]
    for other in decision.get_top_actions(state, 0)[1:]:
        text += f" The formula gives it {logit:.3g}, against {logits[other]:.3g} for {escape_markdown(other)}"
        text += ": a tie goes to the earlier action." if logit == logits[other] else ", the runner-up."
    return text


def _render_variables(state: PolicyStates) -> str:
    gradients, rows = decision.compute_gradients(state), []

    def compute_saliency(name: str) -> float:
        # Of an absent object's variables, only the presence ranks high.
        is_relevant = state.variables[name].binary or bool(state.get_presence_mask(name)[0])
        return abs(gradients[name]) * state.compute_std(name) * is_relevant

    names = sorted(state.reference.importances, key=compute_saliency, reverse=True)
    if not names and not state.policy.collections:
        return ""
    for name in names[:MAX_VARIABLE_ROWS]:
        variable, value = state.variables[name], state.values[name][0]
        is_present = state.get_presence_mask(name)[0]
        phrase = (
            describe_value(variable, value) if is_present else f"{describe_object(variable)} is out of sight"
        )
        rows.append(f"| {phrase} | `{name}` = {value + 0:.3g} | {round(gradients[name], 2) + 0:g} |")
    if omitted := names[MAX_VARIABLE_ROWS:]:
        rows.append(f"| {len(omitted)} more, which have less effect or are out of sight | | |")
    for name, object_class in state.collection_classes.items():
        count = int(state.policy.records.collections[name].get_rows(state.array)[..., 0].sum())
        phrase = f"{count} {object_class if count == 1 else name}".replace("_", " ")
        rows.append(f"| {escape_markdown(phrase)} | `{name}` | |")
    return (
        "## What it sees\n\n| In words | Variable | Gradient |\n|---|---|--:|\n"
        + "\n".join(rows)
        + "\n\nA positive gradient means that a slightly higher value would make it surer of this action."
    )


def _render_terms(state: PolicyStates) -> str:
    paragraphs = []
    if conditions := decision.trace_conditions(state, 0):
        lines = [f"- `{TEXT.write(node)}` is {str(outcome).lower()}" for node, outcome in conditions.items()]
        paragraphs.append("The formula asks:\n\n" + "\n".join(lines))
    contributions = decision.compute_contributions(state, 0)
    if contributions and len(top_actions := decision.get_top_actions(state, 0)) == 2:
        first, second = map(escape_markdown, top_actions)
        rows = [
            f"| {f'`{TEXT.write(item.term)}`' if item.action else 'the constants'} "
            f"| {escape_markdown(item.action or 'both')} | {item.amount:+.3g} |"
            for item in contributions[:MAX_TERM_ROWS]
        ]
        if omitted := contributions[MAX_TERM_ROWS:]:
            rows.append(f"| {len(omitted)} smaller terms | | {sum(item.amount for item in omitted):+.3g} |")
        paragraphs += [
            f"These terms add up to the lead of {first} over {second}. A negative one speaks for {second}.",
            "\n".join(["| Term | In the logit of | Share of the lead |", "|---|---|--:|", *rows]),
        ]
    return "\n\n".join(["## Why", *paragraphs]) if paragraphs else ""


def _render_counterfactuals(state: PolicyStates) -> str:
    lines = []
    for claim in decision.find_counterfactuals(state)[:MAX_COUNTERFACTUALS]:
        new_values = state.with_states(state.intervene(claim.variable, claim.value)).values
        names = [name for name in state.policy.inputs if new_values[name] != state.values[name]]
        names.sort(key=lambda name: name != claim.variable)
        values = ", ".join(
            f"`{name}` = {new_values[name][0] + 0:.3g}" for name in names[:MAX_CHANGED_VARIABLES]
        )
        values += f" and {len(names) - MAX_CHANGED_VARIABLES} more" * (len(names) > MAX_CHANGED_VARIABLES)
        phrase = describe_value(state.variables[claim.variable], claim.value)
        lines.append(f"- It plays **{escape_markdown(claim.action)}** instead if {phrase} ({values}).")
    body = (
        "The smallest changes that would each be enough. Only the variables in parentheses change:\n\n"
        + "\n".join(lines)
    )
    fallback = "No single variable can change this action, within the range that it takes in play."
    text = body if lines else fallback
    if collections := list(map(describe_collection, state.policy.collections)):
        text += (
            f"\n\nThe formula also reads {format_list(collections)} one by one. Those values were held fixed."
        )
    return f"## What would change its mind\n\n{text}"
