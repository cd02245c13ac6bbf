"""The seven interfaces and their data types: all that a plugin needs."""

from insight_toolkit.api.algorithm import (
    ActorCritic,
    AdvantageActor,
    Algorithm,
    ExtraLoss,
    Rollout,
    Trainer,
    sample,
)
from insight_toolkit.api.llm import Llm, LlmError, Message
from insight_toolkit.api.perception import Backbone, Gauge, Kind, Objects, Scene
from insight_toolkit.api.symbolic import Actor, Coach, PolicyComparator, SymbolicLearner
from insight_toolkit.api.task import BINARY, Action, Phrases, Task, Unit, Variable
from insight_toolkit.api.teacher import Teacher
from insight_toolkit.api.trainable import TrainablePolicy
from insight_toolkit.api.vision import Detections, Footage, Segmenter, Tracker, Tracks
from insight_toolkit.common.errors import UserError
from insight_toolkit.common.options import Options
from insight_toolkit.policy.builder import PolicyBuilder
from insight_toolkit.policy.records import DIRECTIONS, INSTANCE_ATTRIBUTES, INSTANCE_COLUMNS

__all__ = [
    "BINARY",
    "DIRECTIONS",
    "INSTANCE_ATTRIBUTES",
    "INSTANCE_COLUMNS",
    "Action",
    "Actor",
    "ActorCritic",
    "AdvantageActor",
    "Algorithm",
    "Backbone",
    "Coach",
    "Detections",
    "ExtraLoss",
    "Footage",
    "Gauge",
    "Kind",
    "Llm",
    "LlmError",
    "Message",
    "Objects",
    "Options",
    "Phrases",
    "PolicyBuilder",
    "PolicyComparator",
    "Rollout",
    "Scene",
    "Segmenter",
    "SymbolicLearner",
    "Task",
    "Teacher",
    "Tracker",
    "Tracks",
    "TrainablePolicy",
    "Trainer",
    "Unit",
    "UserError",
    "Variable",
    "sample",
]
