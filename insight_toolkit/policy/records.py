"""Where the direction records `up`, `down`, `left` and `right` are in a policy's input vector.

The vector holds the variables, then for each collection `capacity` rows of `INSTANCE_COLUMNS`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

DIRECTIONS = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}
"""The unit vector of each direction on the screen."""
ALL_DIRECTIONS = "*"
"""In place of a direction: values then have a leading axis over `DIRECTIONS`."""
INSTANCE_COLUMNS = ("present", "dx", "dy", "vx", "vy")
"""Presence as 0 or 1, the offset from the player in pixels, and the velocity in pixels a step. Instances are
sorted by distance from the player, and an absent one's columns are all 0."""

INSTANCE_ATTRIBUTES: dict[str, Callable[[Any, Any, Any], Any]] = {
    "ahead": lambda columns, x, y: x * columns["dx"] + y * columns["dy"],
    "aside": lambda columns, x, y: abs(y * columns["dx"] - x * columns["dy"]),
    "closing": lambda columns, x, y: -x * columns["vx"] - y * columns["vy"],
    "dx": lambda columns, x, y: columns["dx"],
    "dy": lambda columns, x, y: columns["dy"],
    "vx": lambda columns, x, y: columns["vx"],
    "vy": lambda columns, x, y: columns["vy"],
}
"""Each attribute of an instance, from its columns by name and the direction's unit vector: the distance along
the direction, the distance from that line, and the speed against the direction. Any array type works."""

_UNIT_VECTORS = np.array([*DIRECTIONS.values()], np.float64).T
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Collection:
    """The instances of the object class `object_class`, from the input `first_column` on."""

    object_class: str
    first_column: int
    capacity: int

    def get_rows(self, inputs: NDArray[Any]) -> NDArray[Any]:
        """Return the instances in `inputs` (..., inputs) as (..., capacity, `INSTANCE_COLUMNS`)."""
        end = self.first_column + self.capacity * len(INSTANCE_COLUMNS)
        shape = (*inputs.shape[:-1], self.capacity, len(INSTANCE_COLUMNS))
        return inputs[..., self.first_column : end].reshape(shape)


@dataclass(frozen=True)
class RecordSchema:
    """What a direction record holds. Without any attribute or collection, a task has no records."""

    attributes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For `move.NAME`, the variable that it stands for in each of `DIRECTIONS`."""
    collections: Mapping[str, Collection] = field(default_factory=dict)
    """For `move.NAME`, as in `for shark in move.sharks`."""

    @property
    def instance_column_count(self) -> int:
        return len(INSTANCE_COLUMNS) * sum(collection.capacity for collection in self.collections.values())

    @property
    def directions(self) -> tuple[str, ...]:
        """The names of the records that a policy may read."""
        return tuple(DIRECTIONS) if self.attributes or self.collections else ()

    def build_namespace(self, variables: Sequence[str], inputs: NDArray[Any]) -> dict[str, Any]:
        """Return the `variables` and the direction records of one state's `inputs`, as Python objects."""
        namespace = dict(zip(variables, inputs.tolist(), strict=False))
        for index, direction in enumerate(self.directions):
            fields = {name: namespace[names[index]] for name, names in self.attributes.items()}
            for name, collection in self.collections.items():
                rows = collection.get_rows(inputs).tolist()
                fields[name] = [_build_instance(row, direction) for row in rows if row[0]]
            namespace[direction] = SimpleNamespace(**fields)
        return namespace


def _build_instance(row: list[float], direction: str) -> SimpleNamespace:
    columns, (x, y) = dict(zip(INSTANCE_COLUMNS, row, strict=True)), DIRECTIONS[direction]
    return SimpleNamespace(**{name: compute(columns, x, y) for name, compute in INSTANCE_ATTRIBUTES.items()})


def get_collection_key(collection: str) -> str:
    """Return the key of a collection's `Instances` in `Policy.trace`, which no line or variable can have."""
    return f"{collection}[]"


class Instances:
    """One collection in a batch of states, from `Collection.get_rows`.

    `present_mask` and the attributes have the shape (instances, 1 or directions, ...), so that they broadcast
    with the values of variables. Rows that are absent in every state are dropped, except for the first.
    """

    def __init__(self, rows: NDArray[Any]) -> None:
        batch_axes = tuple(range(rows.ndim - 2))
        used_mask = rows[..., 0].any(batch_axes)
        used_mask[0] = True
        columns = rows.transpose(-1, -2, *batch_axes)[:, used_mask, None].astype(np.float64, order="C")
        if not np.isfinite(columns).all():
            columns = np.nan_to_num(columns, posinf=_FLOAT32_MAX, neginf=-_FLOAT32_MAX)
        self._columns = dict(zip(INSTANCE_COLUMNS, columns, strict=False))
        self._unit_vectors = _UNIT_VECTORS.reshape(2, -1, *[1] * len(batch_axes))
        self._attributes: dict[tuple[str, str], NDArray[np.float64]] = {}
        self.present_mask = self._columns["present"] != 0

    def get_attribute(self, name: str, direction: str) -> NDArray[np.float64]:
        """Return one of `INSTANCE_ATTRIBUTES` as seen in `direction`, which may be `ALL_DIRECTIONS`."""
        if (name, direction) not in self._attributes:
            x, y = self._unit_vectors if direction == ALL_DIRECTIONS else DIRECTIONS[direction]
            self._attributes[name, direction] = INSTANCE_ATTRIBUTES[name](self._columns, x, y)
        return self._attributes[name, direction]
