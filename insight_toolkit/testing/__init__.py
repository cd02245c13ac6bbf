"""Conformance checks for plugins, run by `insight plugins check` or by pytest. See docs/plugins.md."""

from insight_toolkit.testing import (  # noqa: F401
    algorithm,
    backbone,
    llm,
    segmenter,
    symbolic,
    teacher,
    tracker,
)
from insight_toolkit.testing.checks import RULES, ConformanceError, Rule

__all__ = ["ConformanceError", "Rule", "rules"]


def rules(kind: str) -> list[Rule]:
    """Return the rules that every component of `kind` must pass. Raises `KeyError` for an unknown `kind`."""
    return list(RULES[kind])
