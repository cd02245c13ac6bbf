"""Exports a student as policy text: its symbols as thresholds, and its table as minimal rules."""

import itertools
import re
from string import ascii_lowercase

import sympy
import torch
from torch import Tensor

from insight_plugins.symbolic.dsl.student import Student
from insight_toolkit import api

MIN_CELL_FRACTION = 5e-4
"""A cell with a smaller fraction of the states is a don't-care in the minimization of the rules."""
NAMED_LEVELS = {2: {"high": 1}, 3: {"low": 0, "high": 2}}
"""For each level count, the levels that get a Boolean flag. The remaining level is where none is true."""


@torch.no_grad()
def export_policy(student: Student, task: api.Task, states: Tensor) -> str:
    """Return the policy text of `student`, rounded so that it keeps its actions in `states`."""
    rules = _minimize_rules(student, states)
    # The action with the longest rule needs none: it is the default.
    default_action = max(rules, key=lambda action: sum(map(len, rules[action])))
    del rules[default_action]
    used_flags = set(re.findall(r"\w+", str(rules)))

    def add_lines(builder: api.PolicyBuilder) -> None:
        if rules:
            builder.add_comment("Symbols")
            _add_symbols(builder, student, task, states, used_flags)
            builder.end_section()
        builder.add_comment("Rules")
        for index, action in enumerate(task.actions):
            if index == default_action:
                builder.add_line(f"logit_{action.name}", "0.5", "when no other rule holds")
            else:
                rule = "\nor ".join(" and ".join(clause) for clause in rules.get(index, []))
                builder.add_line(f"logit_{action.name}", rule or "0")

    return api.PolicyBuilder.build_rounded(add_lines, task.parse, states.cpu().numpy())


def _list_flags(student: Student) -> list[tuple[str, int, int]]:
    """Return the name, symbol index and level of each flag."""
    return [
        (f"{ascii_lowercase[index]}_{suffix}", index, level)
        for index, level_count in enumerate(student.model.rules.inputs)
        for suffix, level in NAMED_LEVELS[level_count].items()
    ]


def _add_symbols(
    builder: api.PolicyBuilder, student: Student, task: api.Task, states: Tensor, used_flags: set[str]
) -> None:
    used = [flag for flag in _list_flags(student) if flag[0] in used_flags]
    for index, symbols in enumerate(student.predict_symbols(states)):
        flags = [(name, level) for name, owner, level in used if owner == index]
        coefficients = student.sums[index].coefficients
        order = (coefficients * states.std(0)).abs().argsort(descending=True, stable=True).tolist()
        columns = [column for column in order if student.sums[index].mask[column]]
        unit = abs(float(coefficients[columns[0]])) or 1.0
        total = builder.format_sum((float(coefficients[c]) / unit, task.variables[c].name) for c in columns)
        if len(flags) > 1 and len(columns) > 1:
            builder.add_line(ascii_lowercase[index], total)
            total = ascii_lowercase[index]
        thresholds = student.compute_thresholds(index)
        for name, level in flags:
            relation, threshold = (">", thresholds[-1]) if level else ("<", thresholds[0])
            comment = f"in {(symbols == level).float().mean():.0%} of steps"
            builder.add_line(name, f"{total} {relation} {builder.format_number(threshold / unit)}", comment)


def _minimize_rules(student: Student, states: Tensor) -> dict[int, list[list[str]]]:
    """Return each reachable action's rule in disjunctive normal form, as clauses of literals."""
    table, flags = student.model.rules.table.cpu(), _list_flags(student)
    cells, visit_counts = torch.stack(student.predict_symbols(states), 1).unique(dim=0, return_counts=True)
    actions = {
        tuple(int(cell[index] == level) for _, index, level in flags): int(table[tuple(cell)])
        for cell in cells[visit_counts >= MIN_CELL_FRACTION * len(states)].tolist()
    }
    names = [sympy.Symbol(name) for name, _, _ in flags]
    dont_cares = [list(bits) for bits in itertools.product((0, 1), repeat=len(flags)) if bits not in actions]

    def list_clauses(action: int) -> list[list[str]]:
        rule = sympy.SOPform(names, [list(bits) for bits in actions if actions[bits] == action], dont_cares)
        clauses = (
            sorted(map(str, sympy.And.make_args(clause)), key=lambda literal: literal.lstrip("~"))
            for clause in sympy.Or.make_args(rule)
        )
        return sorted([literal.replace("~", "not ") for literal in clause] for clause in clauses)

    return {action: list_clauses(action) for action in sorted(set(actions.values()))}
