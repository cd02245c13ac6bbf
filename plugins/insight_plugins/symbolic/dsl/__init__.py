"""Deep Symbolic Learning as a policy: a few symbols read from the variables, and a table of actions."""

from insight_plugins.symbolic.dsl.learner import Dsl

__all__ = ["Dsl"]
