"""The variables and actions that algorithms and symbolic learners work with."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from insight_toolkit.policy import Policy, parse
from insight_toolkit.policy.records import RecordSchema


@dataclass(frozen=True)
class Action:
    """One of the actions that differ in their effect."""

    name: str
    """The suffix of its `logit_` line in a policy."""
    index: int
    """The argument of the environment's `step`."""
    parts: tuple[str, ...]
    """The controls that it presses: ("UP", "FIRE") for UPFIRE, and none for NOOP."""
    description: str = ""
    bounds: tuple[float, float] | None = None
    """Set for an entry of a continuous action. Its line is then `action_NAME`, clipped to these."""


@dataclass(frozen=True)
class Unit:
    """A variable is shown as `factor * value` with the unit `name`, in multiples of `resolution`."""

    name: str = ""
    factor: float = 1
    resolution: float = 0.01


BINARY = Unit("0 or 1", resolution=0.5)


@dataclass(frozen=True)
class Phrases:
    """Templates that describe a variable. `{noun}` stands for its object and `{name}` for its name."""

    topic: str = "the value of {name}"
    changes: tuple[str, str] = ("{name} is lower", "{name} is higher")
    """A decrease and an increase. For a binary variable, the values 0 and 1."""
    extremes: tuple[str, str] = ("{name} is low", "{name} is high")
    describe_range: Callable[[float, float], str] | None = field(default=None, compare=False)
    """Completes "{noun} is ..." for inclusive, possibly infinite bounds in the variable's unit."""


@dataclass(frozen=True)
class Variable:
    """One input of a policy, with all that learners and explanations need to know about it."""

    name: str
    """Such as `vy_ball`."""
    quantity: str
    """Such as `vy`. It is only a label: the fields below determine how the variable is treated."""
    object: str
    """Such as `ball`, `car_above` or `ghost_left`."""
    description: str
    """A noun phrase that defines the variable."""
    scale: float
    """Its typical distance from `centre`. Networks divide by it."""
    centre: float = 0.0
    noun: str = ""
    """Its object in words, such as "the nearest ghost"."""
    sources: tuple[str, ...] = ()
    """The names of the object classes that it is computed from, its own object's first."""
    unit: Unit = Unit()
    phrases: Phrases = Phrases()
    axis: str = ""
    """The screen axis that it is measured along: `x`, `y` or none."""
    presence: str = ""
    """The name of the binary variable that is 1 while its object is visible. Otherwise this one is 0."""
    velocity: str = ""
    """The name of the variable that holds its change in the last step."""
    difference_of: tuple[str, str] | None = None
    """For an offset, the names of the two variables whose difference it is: ("x_ball", "x_player")."""
    is_aggregate: bool = False
    """Whether it is computed over all instances of its class, and is 0 when there is none."""
    is_control: bool = False
    """Whether it belongs to no object: `object` is then a control of the previous action, such as `UP`."""
    is_signed: bool = False
    """For an attribute of the direction records, whether it can be negative. Otherwise it is a distance."""
    direction: str = ""
    """For an attribute of the direction records, its direction. The attribute's name is then `quantity`."""
    effects: tuple[str, str] = ("", "")
    """The effect of favoring low values, such as "go towards pills", and of favoring high values."""
    conditions: tuple[str, str] = ("", "")
    """Qualifies an effect for low values, such as "with a ghost near", and for high values."""
    full_scale: float | None = None
    """For a gauge, its largest value: 1 for a bar, and the capacity of a row of icons. Its smallest is 0."""
    baseline: str = ""
    """For an attribute that predicts the result of a press, the attribute that predicts it without one."""

    @property
    def binary(self) -> bool:
        return self.unit == BINARY

    @property
    def object_class(self) -> str:
        return self.sources[0] if self.sources else self.object

    def describe_extreme(self, is_high: bool) -> str:
        """Return a clause such as "ball is above the player", for a comment in a policy."""
        return self.phrases.extremes[is_high].format(noun=self.object, name=self.name)


@dataclass(frozen=True)
class Task:
    """A policy's inputs and outputs, and the device that tensors are on."""

    variables: tuple[Variable, ...]
    actions: tuple[Action, ...]
    device: torch.device
    features: int = 0
    """The number of backbone features that follow the variables in each state that an algorithm is given.
    Its networks then read only those. It is 0 unless the algorithm is `end_to_end`."""
    records: RecordSchema = field(default_factory=RecordSchema)
    """What the direction records hold. It is empty unless the symbolic learner is `relational`."""

    @property
    def input_count(self) -> int:
        """The width of a policy's input: the variables, then the columns of the records' instances."""
        return len(self.variables) + self.records.instance_column_count

    def parse(self, text: str, source: str = "policy.txt") -> Policy:
        """Parse policy text over these variables and actions, or raise `UserError` naming `source`."""
        names = [variable.name for variable in self.variables]
        parts = {action.name: action.parts for action in self.actions}
        bounds = {action.name: action.bounds for action in self.actions if action.bounds}
        return parse(text, names, list(parts), source, records=self.records, parts=parts, bounds=bounds)
