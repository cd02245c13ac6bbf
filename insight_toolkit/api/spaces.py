"""The description of an environment's observations and actions."""

import math
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveInt, model_validator

from insight_toolkit.api.task import Action
from insight_toolkit.common.text import check_variable_name

MAX_FRAME_SIDE = 256
"""Larger frames are downscaled to this, which bounds a recording's memory and the backbone's work."""
MAX_STATE_SIZE = 1000
MAX_ACTION_COUNT = 1024
"""Bounds the combinations of a MultiDiscrete or MultiBinary space, and the entries of a Box."""


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class StateEntry(_Model):
    """One number of a state observation."""

    name: Annotated[str, AfterValidator(check_variable_name)]
    path: tuple[int | str, ...]
    """The keys and indices that lead to it from the observation."""
    category: int | None = None
    """If set, the entry is 1 where the number equals this, and otherwise 0."""
    description: str = ""
    scale: float = Field(1, gt=0)
    """Its standard deviation in random play."""
    is_binary: bool = False


class ActionSpace(_Model):
    """A Gymnasium action space as data."""

    kind: Literal["Discrete", "MultiDiscrete", "MultiBinary", "Box"]
    shape: tuple[PositiveInt, ...] = ()
    dtype: str = Field("int64", pattern=r"^(u?int(8|16|32|64)|float(16|32|64))$")
    low: tuple[float, ...]
    """The inclusive lower bound of each entry, in row-major order."""
    high: tuple[float, ...]

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if not len(self.low) == len(self.high) == math.prod(self.shape):
            raise ValueError("low and high need one value for each entry of shape")
        if any(low > high for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError("low exceeds high")
        if self.action_count > MAX_ACTION_COUNT:
            raise ValueError(f"it has {self.action_count:,} actions, and the limit is {MAX_ACTION_COUNT:,}")
        return self

    @property
    def sizes(self) -> list[int]:
        """The number of values of each entry, unless it is a Box."""
        return [int(high - low) + 1 for low, high in zip(self.low, self.high, strict=True)]

    @property
    def action_count(self) -> int:
        return len(self.low) if self.kind == "Box" else math.prod(self.sizes)


class EnvInfo(_Model):
    """An environment's Gymnasium id, its frame size or its `state`, and the actions that a policy outputs."""

    id: str
    height: int = Field(1, ge=1, le=MAX_FRAME_SIDE)
    width: int = Field(1, ge=1, le=MAX_FRAME_SIDE)
    actions: tuple[Action, ...] = Field(min_length=1)
    state: tuple[StateEntry, ...] = Field((), max_length=MAX_STATE_SIZE, exclude_if=lambda value: not value)
    """Empty for a run from pixels."""
    action_space: ActionSpace | None = Field(None, exclude_if=lambda value: value is None)
    """Set for a run from state."""

    @model_validator(mode="after")
    def _check_action_space(self) -> Self:
        if self.state and not (self.action_space and self.action_space.action_count == len(self.actions)):
            raise ValueError("action_space does not match actions")
        is_box = self.action_space is not None and self.action_space.kind == "Box"
        for action in self.actions:
            if (action.bounds is not None) != is_box or (is_box and not action.name.isidentifier()):
                raise ValueError(f"the action '{action.name}' does not match action_space")
        return self

    @property
    def is_continuous(self) -> bool:
        return self.actions[0].bounds is not None
