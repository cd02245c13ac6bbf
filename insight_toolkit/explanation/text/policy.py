"""The details of a policy's explanation. Each public function returns one Markdown section."""

import re
import textwrap

import numpy as np

from insight_toolkit.config.metadata import GameMetadata
from insight_toolkit.explanation.analysis.findings import Dependence
from insight_toolkit.explanation.analysis.sample import Sample
from insight_toolkit.explanation.analysis.states import PolicyStates
from insight_toolkit.explanation.text.phrases import (
    describe_action,
    escape_markdown,
    format_list,
    format_percent,
)
from insight_toolkit.observations.features.base import PLAYER
from insight_toolkit.policy.source import PolicySource

MAX_TABLE_ROWS = 10
MAX_CODE_CHARACTERS = 80
_CALL_SUM = re.compile(r"\w+\((up|down|left|right)\)( \+ \w+\((up|down|left|right)\))*")
"""A line such as `score(up) + score_vertical(up)`, which the functions' own lines account for."""


def render_overview(sample: Sample, metadata: GameMetadata | None) -> str:
    policy, is_state = sample.policy, bool(sample.agent.env_info.state)
    paragraphs = ["## The task and the actions"]
    if metadata and metadata.goal:
        paragraphs.append(f"**The goal**, which the agent may not meet: {escape_markdown(metadata.goal)}")
    objects = metadata.objects if metadata else {}
    definitions = [
        f"*{escape_markdown(name.replace('_', ' '))}* is {escape_markdown(objects[name].description)}"
        for name in (PLAYER, *sample.classes)
        if name in objects and objects[name].description not in ("", f"a {name.replace('_', ' ')}")
    ]
    if definitions:
        paragraphs.append(f"**Names:** {'; '.join(definitions)}.")
    source = "the environment's state" if is_state else "the objects that it finds on the screen"
    rule = (
        "gives the value of each action, which is clipped to its bounds"
        if policy.bounds
        else "gives each action a number, its *logit*, and the highest is played"
    )
    paragraphs.append(f"**How it decides:** a formula of {policy.terms} terms reads {source}. It {rule}.")
    return "\n\n".join([*paragraphs, _render_action_usage(sample)])


def _render_action_usage(sample: Sample) -> str:
    values = {
        control: sample.get_control_values(control, sample.states.actions) for control in sample.controls
    }
    if sample.policy.bounds:
        items = [
            f"**{escape_markdown(control.name)}** from {own.min():.3g} to {own.max():.3g}, at a bound in "
            f"{format_percent(float(np.isin(own, control.bounds).mean()))} of the steps"
            for control, own in values.items()
            if control.bounds
        ]
        return f"**What it played:** {'; '.join(items)}."
    items = [
        f"{describe_action(control)} in {format_percent(float(values[control].mean()))}"
        for control in sorted(values, key=lambda control: -values[control].mean())
    ]
    text = f"**What it played:** {format_list(items)} of the steps."
    played = (action for action in sample.agent.actions if action.name in sample.policy.played_actions)
    if compound := next((action for action in played if action not in values), None):
        name, *parts = map(escape_markdown, (compound.name, *compound.parts))
        text += f" An action such as {name} counts as {format_list(parts)}."
    return text


def _render_table(header: list[str], rows: list[tuple[list[str], float]]) -> str:
    """`rows` has the cells and the fraction for the last column, by which they are sorted."""
    rows = sorted(rows, key=lambda row: -row[1])
    lines = [f"| {' | '.join(cells)} | {format_percent(value)} |" for cells, value in rows[:MAX_TABLE_ROWS]]
    if omitted := rows[MAX_TABLE_ROWS:]:
        lines.append(f"| {len(omitted)} more | | {format_percent(omitted[0][1])} at most |")
    return "\n".join([f"| {' | '.join(header)} | Actions changed |", "|---|---|--:|", *lines])


def render_objects(sample: Sample) -> str:
    rows = [
        (
            [escape_markdown(name.replace("_", " ")), f"{format_percent(visible)} of the steps"],
            measurement.support,
        )
        for name in sample.classes
        if name in sample.read_classes and (visible := float(sample.get_visible_mask(name).mean()))
        for measurement in [Dependence(name).measure(sample)]
    ]
    introduction = (
        "## The objects that it reads\n\nIn steps in which a class is visible, its instances are replaced by "
        "those of another step, and every variable is recomputed.\n\n"
    )
    return introduction + _render_table(["Class", "Visible in"], rows) if rows else ""


def render_lines(sample: Sample) -> str:
    states = sample.states.subset
    source, rows = PolicySource(sample.policy.text), []
    for line in source.lines:
        if _CALL_SUM.fullmatch(line.code):
            continue
        actions = sample.agent.encoder.task.parse(source.remove_line(line)).choose(states.array)
        code = line.code if line.is_summand else f"{line.name} = {line.code}"
        label = f"`{textwrap.shorten(code, MAX_CODE_CHARACTERS, placeholder=' ...')}`"
        label += f" ({escape_markdown(line.comment)})" * bool(line.comment)
        rows.append(([str(line.line_number), label], states.compute_changed_fraction(actions)))
    introduction = "## The lines that decide\n\nEach line of the formula in turn is replaced by 0.\n\n"
    return introduction + _render_table(["Line", "Text"], rows) if rows else ""


def render_variables(states: PolicyStates) -> str:
    if not states.policy.inputs:
        return ""
    rows = []
    for name, importance in states.importances.items():
        variable, values = states.variables[name], states.get_observed_values(name)
        observed = "" if variable.binary else f" (in play {values.min():.3g} to {values.max():.3g})"
        rows.append(([f"`{name}`", escape_markdown(variable.description or name) + observed], importance))
    units = " Positions, offsets and velocities are fractions of the screen's width or height."
    return (
        "## The variables that it reads\n\nOne variable takes its value from another step. All others keep "
        "theirs, even those that would change with it in play."
        f"{units * any(states.variables[name].axis for name in states.policy.inputs)}\n\n"
        + _render_table(["Variable", "Meaning"], rows)
    )


def render_formula(states: PolicyStates) -> str:
    text = states.policy.text.strip()
    return f"## The formula\n\nThis is `policy.txt`, exactly as it plays.\n\n```python\n{text}\n```"
