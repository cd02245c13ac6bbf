import cv2
import numpy as np
import pytest
import torch

from insight_toolkit.api import Kind, Scene
from insight_toolkit.observations.features import FeatureInput
from insight_toolkit.observations.features.shape import ShapeFeatures

HEIGHT, WIDTH = 80, 100
KINDS = (Kind("coin", 2), Kind("pole"), Kind("wall", fixed=True))
SCENE = Scene(HEIGHT, WIDTH, KINDS, torch.device("cpu"))


def compute_variables(angle, center=(50, 40), size=(3, 24), presence=(1, 1), orientation=True):
    """Draw a rectangle that has moved by (3, 2) px, with another sprite in its window but outside its box."""
    mask = np.zeros((HEIGHT * 8, WIDTH * 8), np.uint8)
    cv2.fillConvexPoly(mask, (cv2.boxPoints((center, size, angle)) * 8 - 0.5).round().astype(np.int32), 200)
    mask = cv2.resize(mask, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
    left, top, width, height = cv2.boundingRect(mask)
    mask[22:26, 32:36] = 200
    frames = torch.from_numpy(255 - mask)[None, ..., None].repeat(1, 1, 1, 3)
    box = torch.tensor([left + width / 2, top + height / 2, width, height])
    boxes = (box / torch.tensor([WIDTH, HEIGHT] * 2)).expand(1, 4, 4)
    history = torch.zeros(1, 2, 4, 3)
    history[0, 0, 2] = torch.tensor([1, (center[0] - 3) / WIDTH, (center[1] - 2) / HEIGHT]) * presence[0]
    history[0, 1, 2] = torch.tensor([1, *boxes[0, 2, :2]]) * presence[1]
    extractor = ShapeFeatures(SCENE, orientation)
    readings = extractor.read_frames(frames, history[:, 0])
    assert readings.shape == (1, extractor.reading_size)
    values = extractor.forward(FeatureInput(history, torch.tensor([0]), boxes, readings))[0].tolist()
    return dict(zip((variable.name for variable in extractor.variables), values, strict=True))


def test_only_moving_classes_with_one_instance_have_a_size():
    values = compute_variables(0, size=(3, 23), orientation=False)  # Antialiasing adds a pixel.
    assert values == {"width_pole": 4, "height_pole": 24}


@pytest.mark.parametrize("center", [(50, 40), (87, 13)])
@pytest.mark.parametrize("angle", [-70, -10, 0, 3, 45, 90])
def test_the_angle_is_clockwise_from_the_vertical(angle, center):
    assert compute_variables(angle, center)["angle_pole"] == pytest.approx(angle, abs=1)


def test_a_square_has_the_angle_zero():
    assert compute_variables(30, size=(12, 12))["angle_pole"] == 0


def test_an_object_has_no_angle_in_its_first_step():
    assert compute_variables(30, center=(14, 14), presence=(0, 1))["angle_pole"] == 0


def test_all_variables_of_an_absent_object_are_zero():
    assert set(compute_variables(30, presence=(1, 0)).values()) == {0}
