"""The library of factors that the terms of a relational policy are products of."""

from dataclasses import dataclass
from enum import IntEnum

from insight_toolkit import api

DIRECTION_GROUPS = {
    "": tuple(api.DIRECTIONS),
    "horizontal": ("left", "right"),
    "vertical": ("up", "down"),
    **{name: (name,) for name in api.DIRECTIONS},
}
"""The directions that can share a term: all four, the two of an axis, or one."""
DECAY_RANGES = (0.12, 0.6)
"""Initial ranges of a decay, as fractions of its variable's scale: near and far."""
FIELD_RANGES = ((12, 8), (40, 40), (15, 70), (60, 5))
"""Initial ranges in pixels, ahead and aside: in contact, anywhere ahead, nearly level, straight ahead."""
FIELD_BODY_SIZE = 6
"""The size of the function that fields share. Without it, each field counts `INLINE_FIELD_SIZE` more."""
INLINE_FIELD_SIZE = 2


class Shape(IntEnum):
    """A factor's function of its input. The value is the number of its ranges."""

    LINEAR = 0
    DECAY = 1
    """`exp(-x/range)`, less the same of its baseline if it has one."""
    FIELD = 2
    """The largest `exp(-ahead/range - aside/range)` among the instances ahead."""


@dataclass(frozen=True)
class Factor:
    source: str = ""
    """An attribute or a collection of the direction records, or a variable. Empty for the constant 1."""
    ranges: tuple[float, ...] = ()
    """The initial ranges."""
    variable: api.Variable | None = None
    """The variable `source`, or an attribute's variable for the first direction."""
    object_class: str = ""
    """The class that it reads, if that has a collection."""

    @property
    def shape(self) -> Shape:
        return Shape(len(self.ranges))

    @property
    def size(self) -> int:
        """What it adds to the size of a term, which is 1 without any factor. See also `FIELD_BODY_SIZE`."""
        return 4 if self.baseline else len(self.ranges)

    @property
    def baseline(self) -> str:
        """The attribute whose decay is subtracted, so that the factor compares a press with no press."""
        return self.variable.baseline if self.variable and self.shape == Shape.DECAY else ""

    @property
    def scale(self) -> float:
        """A linear factor is its input divided by this."""
        is_scaled = self.variable and self.shape == Shape.LINEAR and not self.variable.binary
        return self.variable.scale if self.variable and is_scaled else 1.0

    @property
    def is_directional(self) -> bool:
        return bool(self.variable.direction if self.variable else self.source)

    @property
    def is_continuous_gauge(self) -> bool:
        """Whether it reads a bar. A row of icons counts whole things, such as lives."""
        return bool(self.variable and self.variable.full_scale and self.variable.unit.resolution != 1)


@dataclass(frozen=True)
class Term:
    """`weight` times the product of `factors`, which have their learned ranges and are not scaled."""

    target: str
    weight: float
    factors: tuple[Factor, ...]
    """The one that differs more between opposite directions is first. The other is its condition."""
    influence: float
    """The standard deviation of the term's value over states and directions."""


def build_library(task: api.Task) -> list[Factor]:
    """Return every factor that `task` allows, the constant first."""
    variables = {variable.name: variable for variable in task.variables}
    inputs = {name: variables[names[0]] for name, names in task.records.attributes.items()}
    inputs |= {name: each for name, each in variables.items() if each.full_scale is not None}
    classes = {name: collection.object_class for name, collection in task.records.collections.items()}
    factors = [Factor()]
    for source, variable in inputs.items():
        object_class = variable.object_class if variable.object_class in classes.values() else ""
        if variable.binary or variable.is_signed or variable.full_scale:
            factors.append(Factor(source, (), variable, object_class))
        if not (variable.binary or variable.is_signed):
            scale = variable.full_scale or variable.scale
            factors += [Factor(source, (each * scale,), variable, object_class) for each in DECAY_RANGES]
    return factors + [Factor(name, each, None, classes[name]) for name in classes for each in FIELD_RANGES]


def list_targets(task: api.Task) -> list[str]:
    """Return what a term can add to: the task's `DIRECTION_GROUPS`, then controls such as FIRE."""
    controls = dict.fromkeys(part for action in task.actions for part in action.parts)
    groups: dict[frozenset[str], str] = {}
    for name, directions in DIRECTION_GROUPS.items():
        if pressed := frozenset(controls.keys() & {direction.upper() for direction in directions}):
            groups.setdefault(pressed, name)
    return [*groups.values(), *(name for name in controls if name.lower() not in api.DIRECTIONS)]
