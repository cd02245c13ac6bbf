"""The width, height and orientation of the player and of each class with one instance."""

import math

import torch
from torch import Tensor

from insight_toolkit.api import Scene, Variable
from insight_toolkit.api.task import Phrases, Unit
from insight_toolkit.observations.features.base import PLAYER, FeatureExtractor, FeatureInput, format_range

WINDOW_PIXELS = 32
"""Orientation is measured in a square of this side around the object's previous position."""
BACKGROUND_STRIDE = 6
"""The background's brightness is the median of the window's pixels at this stride."""
LUMA_WEIGHTS = (3.0, 6.0, 1.0)
"""Integers, so that brightness is exact on every device."""
MIN_ELONGATION = 0.01
"""If the principal moments differ by less than this fraction of their sum, the angle is 0."""


def _describe_width(low: float, high: float) -> str:
    return f"{format_range(low, high)} px wide"


def _describe_height(low: float, high: float) -> str:
    return f"{format_range(low, high)} px tall"


def _describe_angle(low: float, high: float) -> str:
    return f"tilted clockwise by {format_range(low, high)} degrees"


# For each quantity: its description, scale, center, unit and phrases.
QUANTITIES = {
    "width": (
        "the width of {} in pixels",
        8,
        8,
        Unit("px", 1, 1),
        Phrases(
            "how wide {noun} is",
            ("{noun} is narrower", "{noun} is wider"),
            ("{noun} is narrow", "{noun} is wide"),
            _describe_width,
        ),
    ),
    "height": (
        "the height of {} in pixels",
        8,
        8,
        Unit("px", 1, 1),
        Phrases(
            "how tall {noun} is",
            ("{noun} is shorter", "{noun} is taller"),
            ("{noun} is short", "{noun} is tall"),
            _describe_height,
        ),
    ),
    "angle": (
        "the clockwise angle in degrees from the vertical to the long axis of {}, above -90 and at most 90",
        30,
        0,
        Unit("degrees", 1, 0.1),
        Phrases(
            "how far {noun} is tilted",
            ("{noun} is tilted more to the left", "{noun} is tilted more to the right"),
            ("{noun} is tilted left", "{noun} is tilted right"),
            _describe_angle,
        ),
    ),
}


def _make_variable(quantity: str, name: str) -> Variable:
    description, scale, center, unit, phrases = QUANTITIES[quantity]
    noun = f"the {name.replace('_', ' ')}"
    return Variable(
        f"{quantity}_{name}",
        quantity,
        name,
        description.format(noun),
        scale,
        center,
        noun,
        (name,),
        unit,
        phrases,
        presence=f"has_{name}",
    )


class ShapeFeatures(FeatureExtractor):
    """Variables such as `width_pole`, `height_pole` and, with `orientation`, `angle_pole`.

    Their `presence` is a variable of `KinematicFeatures`. An angle is 0 in an object's first step.
    Orientation costs about ten times as much as the sizes.
    """

    def __init__(self, scene: Scene, orientation: bool = False) -> None:
        device, self._orientation = scene.device, orientation
        ends = torch.tensor([kind.capacity for kind in scene.kinds]).cumsum(0).tolist()
        slots = {
            kind.name: end - kind.capacity
            for kind, end in zip(scene.kinds, ends, strict=True)
            if not kind.fixed and (kind.capacity == 1 or kind.name == PLAYER)
        }
        quantities = [quantity for quantity in QUANTITIES if orientation or quantity != "angle"]
        self.variables = tuple(_make_variable(quantity, name) for name in slots for quantity in quantities)
        self._slots = torch.tensor(list(slots.values()), dtype=torch.long, device=device)
        self._size = torch.tensor([scene.width, scene.height], device=device)
        self._side = min(WINDOW_PIXELS, scene.width, scene.height)
        self.reading_size = len(slots) * self._side**2 * orientation
        self._last_origin = self._size - self._side
        self._luma_weights = torch.tensor(LUMA_WEIGHTS, device=device)
        self._coordinates = torch.arange(self._side, device=device) + 0.5

    def _find_origins(self, positions: Tensor) -> Tensor:
        """Return the top left pixel of the window around each of `positions`, (..., 3)."""
        corners = (positions[..., 1:] * self._size).sub_(self._side / 2 - 0.25).long()
        return corners.clamp_(min=0).minimum(self._last_origin)

    def read_frames(self, frames: Tensor, previous_positions: Tensor) -> Tensor:
        """Return each window's absolute difference in brightness from its background."""
        if not self.reading_size:
            return super().read_frames(frames, previous_positions)
        x, y = self._find_origins(previous_positions.index_select(1, self._slots)).unbind(2)
        windows = frames.flatten(2).unfold(1, self._side, 1).unfold(2, 3 * self._side, 3)
        pixels = windows[torch.arange(len(frames), device=frames.device)[:, None], y, x]
        brightness = pixels.float().unflatten(3, (-1, 3)) @ self._luma_weights
        samples = brightness[..., ::BACKGROUND_STRIDE, ::BACKGROUND_STRIDE].flatten(2)
        background = samples.sort(2).values[..., samples.shape[2] // 2, None, None]
        return brightness.sub_(background).abs_().flatten(1)

    def forward(self, inputs: FeatureInput) -> Tensor:
        previous, current = inputs.position_history[:, -2:].detach().index_select(2, self._slots).unbind(1)
        values = (inputs.boxes.detach().index_select(1, self._slots)[..., 2:] * self._size).round_()
        if self.reading_size:
            centers = (current[..., 1:] * (2 * self._size)).round_().div_(2) - self._find_origins(previous)
            angles = self._compute_angles(inputs.readings, centers, values) * previous[..., 0]
            values = torch.cat([values, angles[..., None]], 2)
        return (values * current[..., :1]).flatten(1)

    def _compute_angles(self, readings: Tensor, centers: Tensor, sizes: Tensor) -> Tensor:
        """Return (envs, objects) in degrees, for boxes with `centers` and `sizes` in window pixels."""
        offsets = self._coordinates - centers[..., None]
        inside = offsets.abs().mul_(2).le_(sizes[..., None])
        # The box's mask is separable, so one product gives the moments of the orders 0 to 2 in y and x.
        first = offsets * inside
        x_powers, y_powers = torch.stack([inside, first, first * offsets], 3).unbind(2)
        moments = y_powers @ readings.unflatten(1, (-1, self._side, self._side)) @ x_powers.mT
        moments = moments.flatten(2) / moments[..., 0, :1].clamp(min=1)
        _, x, xx, y, xy, _, yy, _, _ = moments.unbind(2)
        xx, yy, xy = xx.addcmul(x, x, value=-1), yy.addcmul(y, y, value=-1), xy.addcmul(x, y, value=-1)
        sine, cosine = -2 * xy, yy - xx
        is_elongated = torch.hypot(sine, cosine) > (xx + yy).mul_(MIN_ELONGATION)
        tenths = torch.atan2(sine, cosine).mul_(900 / math.pi).round_()
        # -90 and 90 degrees are the same axis.
        return tenths.masked_fill_(tenths == -900, 900).div_(10).mul_(is_elongated)
