import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers
from insight_plugins.segmenters.color import Color
from insight_plugins.segmenters.regions import find_regions
from scipy import ndimage
from sprites import BACKGROUND, GREEN, RED, WHITE, YELLOW, draw_frame, make_footage

from insight_toolkit import testing


def find_boxes(make_sprites, frame):
    """Return the boxes in `frame`, after calibrating on `make_sprites(x)` for many x."""
    samples = make_footage([draw_frame(*make_sprites(x)) for x in range(0, 60, 2)])
    [detections] = Color(Color.Options(), samples).segment(frame[None])
    return sorted(map(tuple, detections.boxes[~detections.still].tolist()))


@pytest.mark.parametrize("rule", testing.rules("segmenter"), ids=str)
def test_conforms(rule):
    rule.check("color")


@settings(max_examples=40, deadline=None)
@given(arrays(np.int32, (2, 5, 6), elements=integers(0, 2)))
def test_regions_equal_scipy_components(images):
    expected = [
        (index, value, columns.start, rows.start, columns.stop, rows.stop)
        for index, image in enumerate(images)
        for value in range(3)
        for rows, columns in ndimage.find_objects(ndimage.label(image == value)[0])
    ]
    regions, _, _ = find_regions(images)
    detections = np.column_stack([regions.images, regions.values, regions.boxes])
    assert sorted(map(tuple, detections.tolist())) == sorted(expected)


def test_a_striped_sprite_is_one_detection():
    def make_sprites(x):
        return [(color, x, 20 + 2 * row, 8, 2) for row, color in enumerate((RED, GREEN, YELLOW))]

    assert find_boxes(make_sprites, draw_frame(*make_sprites(11))) == [(11, 20, 19, 26)]


def test_adjacent_sprites_stay_separate():
    def make_sprites(x):
        return [(RED, x, 10, 6, 6), (GREEN, x, 50, 6, 6)]

    assert find_boxes(make_sprites, draw_frame((RED, 30, 30, 6, 6), (GREEN, 36, 30, 6, 6))) == [
        (30, 30, 36, 36),
        (36, 30, 42, 36),
    ]


def test_a_ball_is_separated_from_a_wall_of_its_color():
    wall = (WHITE, 0, 0, 80, 8)
    assert find_boxes(lambda x: [wall, (WHITE, x, 40, 2, 4)], draw_frame(wall, (WHITE, 30, 8, 2, 4))) == [
        (30, 8, 32, 12)
    ]


def test_a_max_pooled_sprite_is_one_detection():
    pooled = np.maximum(draw_frame((GREEN, 30, 30, 4, 10)), draw_frame((GREEN, 30, 36, 4, 10)))
    assert len(np.unique(pooled.reshape(-1, 3), axis=0)) == 3
    assert find_boxes(lambda x: [(GREEN, x, 30, 4, 10)], pooled) == [(30, 30, 34, 46)]


def test_a_new_background_color_is_not_detected():
    frame = draw_frame((RED, 30, 30, 6, 6), background=WHITE)
    assert find_boxes(lambda x: [(RED, x, 10, 6, 6)], frame) == [(30, 30, 36, 36)]


def test_a_hole_in_the_scenery_is_not_detected():
    bricks = (RED, 0, 20, 80, 12)
    assert find_boxes(lambda x: [bricks], draw_frame(bricks, (BACKGROUND, 30, 20, 8, 6))) == []


def test_a_static_object_is_flagged():
    frames = [draw_frame((YELLOW, 40, 70, 6, 2), (RED, x, 10, 6, 6)) for x in range(0, 60, 2)]
    [detections] = Color(Color.Options(), make_footage(frames)).segment(frames[0][None])
    assert dict(zip(map(tuple, detections.colors.tolist()), detections.still, strict=True)) == {
        RED: False,
        YELLOW: True,
    }
