"""Rounds fitted numbers and prints policy text, for every symbolic learner."""

import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Self

import numpy as np

from insight_toolkit.policy.program import Policy

MAX_DIGITS = 4
MIN_AGREEMENT = 0.99
"""The fraction of states in which rounding must leave the action unchanged."""
LINE_WIDTH = 100


class PolicyBuilder:
    """Accumulates policy text in `text`, with numbers rounded to `digits` significant digits."""

    def __init__(self, digits: int = MAX_DIGITS) -> None:
        self.digits, self.text = digits, ""

    @classmethod
    def build_rounded(
        cls,
        add_lines: Callable[[Self], None],
        parse: Callable[[str], Policy],
        states: np.ndarray,
        actions: np.ndarray | None = None,
    ) -> str:
        """Return the text that `add_lines` writes with the fewest digits, from 2 to 4, that keep its actions.

        `parse` is `Task.parse`. The text must select `actions` (states,) in 99% of `states` (states,
        variables). By default `actions` are those of the text with 4 digits.
        """
        builders = [cls(digits) for digits in range(2, MAX_DIGITS + 1)]
        for builder in builders:
            add_lines(builder)
        *shorter_texts, precise_text = (builder.text for builder in builders)
        actions = parse(precise_text).choose(states) if actions is None else actions
        for text in shorter_texts:
            if np.mean(parse(text).choose(states) == actions) >= MIN_AGREEMENT:
                return text
        return precise_text

    def add_line(self, name: str, expression: str, comment: str = "") -> None:
        """Assign `expression` to `name`. One of several lines, or a long sum, is put in parentheses."""
        if "\n" not in expression and len(f"{name} = {expression}") > LINE_WIDTH:
            rows = [""]
            for summand in re.split(r" (?=[+-] )", expression):
                if len(rows[-1]) + len(summand) > LINE_WIDTH - 5:
                    rows.append("")
                rows[-1] += f" {summand}"
            expression = "\n".join(row.lstrip() for row in rows if row)
        if "\n" in expression:
            expression = f"(\n{textwrap.indent(expression, '    ')}\n)"
        self.text += f"{name} = {expression}" + (f"  # {comment}\n" if comment else "\n")

    def add_function(self, name: str, parameter: str, summands: Sequence[tuple[float, str, str]]) -> None:
        """Define a sum with a line for each of `summands`: a coefficient, its factor, and a comment."""
        rows = [self.format_sum([summand[:2]]) for summand in summands]
        rows[1:] = [f"- {row[1:]}" if row.startswith("-") else f"+ {row}" for row in rows[1:]]
        width = max((len(row) for row in rows if len(row) < LINE_WIDTH // 2), default=0)
        body = "".join(
            f"        {row:<{width}}  # {summand[2]}\n" for row, summand in zip(rows, summands, strict=True)
        )
        self.text += f"def {name}({parameter}):\n    return (\n{body}    )\n\n"

    def add_comment(self, comment: str) -> None:
        self.text += f"# {comment}\n"

    def end_section(self) -> None:
        """Add a blank line, unless the text is empty."""
        self.text += "\n" if self.text else ""

    def format_number(self, value: float, digits: int | None = None) -> str:
        return np.format_float_positional(value, digits or self.digits, fractional=False, trim="-")

    def format_sum(self, terms: Iterable[tuple[float, str]]) -> str:
        """Format pairs of a coefficient and the name that it multiplies, which is "" for a constant."""
        text = ""
        for coefficient, name in terms:
            number = self.format_number(abs(coefficient))
            product = number if not name else name if number == "1" else f"{number}*{name}"
            text += f" - {product}" if coefficient < 0 else f" + {product}"
        return f"-{text[3:]}" if text.startswith(" - ") else text[3:] or "0"

    def format_threshold(self, threshold: float, sorted_values: np.ndarray) -> str:
        """Round `threshold` to the fewest digits, up to `digits`, that split `sorted_values` as it does."""
        for digits in range(1, self.digits + 1):
            text = self.format_number(threshold, digits)
            # The margin keeps a value on the threshold from changing sides between float32 and float64.
            indices = sorted_values.searchsorted([float(text) - 1e-6, float(text) + 1e-6])
            if (indices == sorted_values.searchsorted(threshold, "right")).all():
                break
        return text
