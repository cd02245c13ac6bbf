"""The definitions, units and phrases of presence, position, velocity and offset."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from insight_toolkit.api import Kind, Scene, Variable
from insight_toolkit.api.task import BINARY, Phrases, Unit
from insight_toolkit.observations.features.base import PIXEL_RESOLUTION, PLAYER, format_range


def _describe_position(edge: str, low: float, high: float) -> str:
    return f"{format_range(low, high)} px from the {edge} edge"


def _describe_offset(backward: str, forward: str, low: float, high: float) -> str:
    if low == high == 0:
        return "level with the player"
    if math.isinf(high) and low in (0, PIXEL_RESOLUTION):
        return f"{forward} the player" if low else f"level with or {forward} the player"
    if low >= 0:
        return f"{format_range(low, high)} px {forward} the player"
    if math.isinf(high):
        return f"{forward} the player, or at most {-low:g} px {backward} it"
    return f"between {-low:g} px {backward} and {high:g} px {forward} the player"


def _describe_velocity(backward: str, forward: str, low: float, high: float) -> str:
    if low == high == 0:
        return f"moving neither {backward} nor {forward}"
    if math.isinf(high) and low in (0, PIXEL_RESOLUTION):
        return f"moving {forward}" if low else f"not moving {backward}"
    if low >= 0:
        return f"moving {forward} by {format_range(low, high)} px a step"
    if math.isinf(high):
        return f"not moving {backward} by more than {-low:g} px a step"
    return f"moving by at most {-low:g} px a step {backward} or {high:g} px {forward}"


def _describe_signed(
    describe: Callable[[str, str, float, float], str], backward: str, forward: str, low: float, high: float
) -> str:
    """Describe a range from the side that most of it is on. Adding 0.0 turns -0.0 into 0.0."""
    if -low > high:
        return describe(forward, backward, -high + 0.0, -low)
    return describe(backward, forward, low + 0.0, high)


PHRASES = {
    "has": Phrases(
        "whether {noun} is on the screen",
        ("{noun} is out of sight", "{noun} is on the screen"),
        ("{noun} is absent", "{noun} is present"),
    ),
    "x": Phrases(
        "how far across the screen {noun} is",
        ("{noun} is further left", "{noun} is further right"),
        ("{noun} is far left", "{noun} is far right"),
        partial(_describe_position, "left"),
    ),
    "y": Phrases(
        "how high on the screen {noun} is",
        ("{noun} is higher on the screen", "{noun} is lower on the screen"),
        ("{noun} is high", "{noun} is low"),
        partial(_describe_position, "top"),
    ),
    "vx": Phrases(
        "how fast {noun} moves left or right",
        ("{noun} moves more to the left", "{noun} moves more to the right"),
        ("{noun} moves left", "{noun} moves right"),
        partial(_describe_signed, _describe_velocity, "left", "right"),
    ),
    "vy": Phrases(
        "how fast {noun} moves up or down",
        ("{noun} moves more upwards", "{noun} moves more downwards"),
        ("{noun} moves up", "{noun} moves down"),
        partial(_describe_signed, _describe_velocity, "up", "down"),
    ),
    "dx": Phrases(
        "how far {noun} is to the left or right of the player",
        (
            "{noun} is further left, compared with the player",
            "{noun} is further right, compared with the player",
        ),
        ("{noun} is leftward of the player", "{noun} is rightward of the player"),
        partial(_describe_signed, _describe_offset, "to the left of", "to the right of"),
    ),
    "dy": Phrases(
        "how far {noun} is above or below the player",
        ("{noun} is higher, compared with the player", "{noun} is lower, compared with the player"),
        ("{noun} is above the player", "{noun} is below the player"),
        partial(_describe_signed, _describe_offset, "above", "below"),
    ),
}
# For each quantity: its description, scale, center, screen axis and unit name.
QUANTITIES = {
    "has": ("1 when {} is on the screen, else 0", 0.5, 0.5, "", ""),
    "x": ("how far {} is from the left edge, from 0 to 1", 0.25, 0.5, "x", "px"),
    "y": ("how far {} is from the top edge, from 0 to 1", 0.25, 0.5, "y", "px"),
    "vx": ("how far {} moved right in the last step", 0.03, 0.0, "x", "px a step"),
    "vy": ("how far {} moved down in the last step", 0.03, 0.0, "y", "px a step"),
    "dx": ("how far {} is to the right of the player", 0.2, 0.0, "x", "px"),
    "dy": ("how far {} is below the player", 0.2, 0.0, "y", "px"),
}


def make_variable(quantity: str, scene: Scene, kind: Kind, instance: str, noun: str) -> Variable:
    """Return the variable for one of `QUANTITIES`, coupled to no other."""
    description, scale, center, axis, unit_name = QUANTITIES[quantity]
    unit = Unit(unit_name, scene.width if axis == "x" else scene.height, PIXEL_RESOLUTION) if axis else BINARY
    name, description = f"{quantity}_{instance}", description.format(noun)
    return Variable(
        name,
        quantity,
        instance,
        description,
        scale,
        center,
        noun,
        (kind.name,),
        unit,
        PHRASES[quantity],
        axis,
    )


def make_instance_variables(scene: Scene, kind: Kind, instance: str, noun: str) -> list[Variable]:
    """Return the coupled variables of one instance of `kind`, in the order of `QUANTITIES`."""
    variables = {quantity: make_variable(quantity, scene, kind, instance, noun) for quantity in QUANTITIES}
    for axis in "xy":
        variables[axis] = replace(variables[axis], velocity=f"v{axis}_{instance}")
        operands = (f"{axis}_{instance}", f"{axis}_{PLAYER}")
        variables[f"d{axis}"] = replace(
            variables[f"d{axis}"], difference_of=operands, sources=(kind.name, PLAYER)
        )
    return [replace(variable, presence=f"has_{instance}") for variable in variables.values()]
