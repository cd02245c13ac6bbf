import numpy as np
import pytest

from insight_toolkit.api.perception import Gauge
from insight_toolkit.config.metadata import GameMetadata, GaugeSpec
from insight_toolkit.perception.gauges import apply_gauge_names, discover_gauges

WHITE, RED = (255, 255, 255), (200, 0, 0)
ICON = np.array([[0, 1, 1, 0], [1, 1, 1, 1], [1, 0, 0, 1]], bool)
BAR = Gauge("bar_1", "bar", "#ffffff", 10, 20, 40, 3, 120, 1)


def make_clips(draw, values):
    """Return a clip for each of `values`, in which `draw(frame, value)` has drawn every frame."""
    frames = np.full((len(values), 12, 64, 96, 3), 40, np.uint8)
    for clip, value in zip(frames, values, strict=True):
        draw(clip[0], value)
        clip[1:] = clip[0]
    return frames


def draw_bar(frame, length):
    frame[20:23, 10:50] = RED
    frame[20:23, 10 : 10 + length] = WHITE


def draw_icons(frame, count):
    for index in range(count):
        frame[5:8, 40 + 6 * index : 44 + 6 * index][ICON] = WHITE


@pytest.mark.parametrize("lengths", [range(41), range(28, 41), range(15)], ids=["all", "high", "low"])
def test_a_bar_has_its_full_extent_whichever_levels_were_recorded(lengths):
    assert discover_gauges(make_clips(draw_bar, lengths)) == (BAR,)


def test_a_vertical_bar_fills_from_the_bottom():
    (gauge,) = discover_gauges(np.rot90(make_clips(draw_bar, range(15)), axes=(2, 3)))
    assert gauge == Gauge("bar_1", "bar", "#ffffff", 20, 46, 3, 40, 120, 1)


@pytest.mark.parametrize("counts", [(0, 1), (0, 1, 2), (3, 2)])
def test_a_row_has_room_for_icons_that_were_never_recorded(counts):
    (gauge,) = discover_gauges(make_clips(draw_icons, counts))
    assert (gauge.name, gauge.color, gauge.unit_pixels, gauge.capacity) == ("icons_1", "#ffffff", 8, 6)
    assert gauge.left <= 40 < 74 <= gauge.left + gauge.width


def test_a_row_grows_leftward_until_the_edge_of_the_frame():
    (gauge,) = discover_gauges(make_clips(draw_icons, (1, 2))[:, :, :, :64][:, :, :, ::-1])
    assert (gauge.left + gauge.width, gauge.capacity) == (24, 4)


def test_digits_moving_objects_and_static_frames_have_no_gauges():
    glyphs = np.random.default_rng(0).random((10, 7, 5)) < 0.6

    def draw(frame, step):
        frame[2:9, 30:35][glyphs[step % 10]] = WHITE
        frame[30:33, step : step + 12] = WHITE
        frame[50:53, 2 * step : 2 * step + 4][ICON] = RED

    assert discover_gauges(make_clips(draw, range(30))) == ()
    assert discover_gauges(make_clips(draw_icons, (3, 3))) == ()


def test_an_icon_that_only_flashes_is_not_a_gauge():
    frames = make_clips(draw_icons, (0, 0))
    draw_icons(frames[1, 5], 1)
    assert discover_gauges(frames) == ()


def test_a_card_names_the_gauge_that_contains_its_point(caplog):
    specs = {"ammo": GaugeSpec(x=50, y=21), "fuel": GaugeSpec(x=49, y=21, description="the fuel")}
    (gauge,) = apply_gauge_names([BAR], specs)
    assert (gauge.name, gauge.description) == ("fuel", "the fuel")
    assert "'ammo' is ignored" in caplog.text


def test_a_card_cannot_use_a_generated_name():
    with pytest.raises(ValueError, match="'bar_2' is reserved"):
        GameMetadata.model_validate({"gauges": {"bar_2": {"x": 1, "y": 1}}})
