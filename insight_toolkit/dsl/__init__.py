"""Deep Symbolic Learning: learns perception networks and rule tables jointly, from task targets only."""

from insight_toolkit.dsl.matching import Matching, match_symbols
from insight_toolkit.dsl.models import Direct, Model, Recurrent, joint
from insight_toolkit.dsl.perception import Perception
from insight_toolkit.dsl.rules import Choice, Rules, choose, format_table
from insight_toolkit.dsl.training import Exact, Published, fit

__all__ = [
    "Choice",
    "Direct",
    "Exact",
    "Matching",
    "Model",
    "Perception",
    "Published",
    "Recurrent",
    "Rules",
    "choose",
    "fit",
    "format_table",
    "joint",
    "match_symbols",
]
