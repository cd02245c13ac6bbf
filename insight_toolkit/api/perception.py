"""The `backbone` interface: frames in, objects out."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from insight_toolkit.common.options import Options

MAX_GAUGE_COUNT = 16
GaugeStyle = Literal["bar", "icons"]


@dataclass(frozen=True)
class Kind:
    """An object class. The class named `player` is the one that the actions move."""

    name: str
    capacity: int = 1
    """The maximum number of instances in a frame."""
    lanes: bool = False
    """Whether each instance stays in its own row, like cars on a road."""
    fixed: bool = False
    """Whether it never moves, so that it is detected but gives the policy no variables."""
    spare: bool = False
    """Whether it is reserved for a class that first appears during training."""
    flickers: bool = False
    """Whether an instance is not drawn in some frames. Its detection then persists for a few steps."""


@dataclass(frozen=True)
class Gauge:
    """A bar or a row of icons. Its value is its box's count of `color` pixels, divided by `unit_pixels`."""

    name: str
    style: GaugeStyle
    color: str
    """As "#rrggbb"."""
    left: int
    top: int
    width: int
    height: int
    unit_pixels: int
    """The pixel count of the full bar, or of one icon."""
    capacity: int
    """The largest value: 1 for a bar."""
    description: str = ""


class Objects(NamedTuple):
    """The objects of a batch of frames, in slots: `capacity` of them for each class in order.

    The order of the instances within a class is arbitrary.
    """

    presence: Tensor
    """(frames, slots), in [0, 1]. In labels it is 0 or 1, or NaN where it is unknown."""
    boxes: Tensor
    """(frames, slots, 4): center x, center y, width and height, in [0, 1] from the top left."""


@dataclass(frozen=True)
class Scene:
    """The frame size in pixels, the classes and the device that a backbone is constructed with."""

    height: int
    width: int
    kinds: tuple[Kind, ...]
    device: torch.device
    gauges: tuple[Gauge, ...] = ()
    """Only feature extractors read them."""


class Backbone(nn.Module, ABC):
    """A trainable object detector. Constructed as `cls(options, scene)`, saved by `state_dict`."""

    Options: ClassVar[type[Options]] = Options
    history: int = 1
    """The frame stack size. A batch of frames consists of consecutive stacks, oldest frame first."""
    features: int = 0
    """The width of the hidden layer that `encode` returns."""

    def prepare(self, frames: Tensor) -> Tensor:
        """Preprocess `frames` on their own device and without weights, for example by resizing them.
        `forward`, `encode` and `loss` receive the result instead of the frames."""
        return frames

    def calibrate(self, frames: Tensor, labels: Objects) -> None:
        """Called once before training with recorded `frames`, for example to estimate the background."""

    @abstractmethod
    def forward(self, frames: Tensor) -> Objects:
        """Detect the objects in `frames`, uint8 (frames, height, width, 3)."""

    def encode(self, frames: Tensor) -> tuple[Objects, Tensor]:
        """Return the objects, and the hidden layer for each stack of `frames`, (stacks, features)."""
        objects = self(frames)
        return objects, objects.presence[:: self.history, :0]

    @abstractmethod
    def loss(self, frames: Tensor, labels: Objects) -> Tensor:
        """Return the scalar detection loss of `frames` against `labels`."""
