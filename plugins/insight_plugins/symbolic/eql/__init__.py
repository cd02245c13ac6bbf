"""The equation learner: one layer of simple functions, pruned to a short formula and trained on reward."""

from insight_plugins.symbolic.eql.learner import Eql

__all__ = ["Eql"]
