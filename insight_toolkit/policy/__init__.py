"""The policy language: assignments that people read and edit. They are parsed, never executed."""

from insight_toolkit.policy.parser import parse
from insight_toolkit.policy.program import LOGIT, Policy

__all__ = ["LOGIT", "Policy", "parse"]
