"""The relational learner: one line scores every move, over all instances of each class."""

from insight_plugins.symbolic.relational.learner import Relational

__all__ = ["Relational"]
