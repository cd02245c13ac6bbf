import math

import pytest
import torch

from insight_toolkit.api import Kind, Scene
from insight_toolkit.explanation.text.phrases import describe_class, describe_value, format_percent
from insight_toolkit.observations.features.proximity import ProximityFeatures

SCENE = Scene(210, 160, (Kind("player"), Kind("ghost", capacity=2)), torch.device("cpu"))
PROXIMITY = ProximityFeatures(SCENE).variables[1]
NOUN = "the nearest ghost straight above the player"


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ((50, math.inf), "within 20 px"),
        ((-math.inf, 24.5), "over 61 px away, or out of sight"),
        ((25, 49.5), "20 to 61 px away"),
        ((-math.inf, 5.5), "out of sight"),
        ((6, math.inf), "on the screen"),
    ],
)
def test_proximity_is_described_in_pixels(bounds, expected):
    assert PROXIMITY.phrases.describe_range(*bounds) == expected


@pytest.mark.parametrize(("value", "expected"), [(0, "out of sight"), (0.5, "20 px away")])
def test_one_value_of_proximity_is_described_in_pixels(value, expected):
    assert describe_value(PROXIMITY, value) == f"{NOUN} is {expected}"


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("dy_ball", 3 / 200, "is 3 px below the player"),
        ("dy_ball", 0, "is level with the player"),
        ("dx_ball", -0.04, "is 4 px to the left of the player"),
        ("vy_ball", -0.01, "is moving up by 2 px a step"),
        ("y_ball", 0.2, "is 40 px from the top edge"),
        ("has_ball", 0, "is out of sight"),
    ],
)
def test_values_are_described_with_y_running_down(name, value, expected, follower):
    assert describe_value(follower.variables[name], value) == f"the ball {expected}"


def test_a_class_of_several_instances_is_plural():
    kinds = [Kind("ball"), Kind("blue_ghost", 4), Kind("enemy", 2), Kind("box", 2), Kind("object_1", 2)]
    assert [*map(describe_class, kinds)] == ["the ball", "blue ghosts", "enemies", "boxes", "any object 1"]


def test_rounding_hides_no_exception():
    assert [*map(format_percent, (0, 0.001, 0.999, 1))] == ["0%", "under 1%", "99%", "100%"]
