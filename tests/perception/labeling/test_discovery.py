import json

import numpy as np
import pytest
from sprites import (
    BACKGROUND,
    GREEN,
    PINK,
    RED,
    WHITE,
    YELLOW,
    draw_frame,
    label_frames,
    make_labeler,
    make_recording,
)

from insight_toolkit.api import Kind
from insight_toolkit.common.errors import UserError
from insight_toolkit.config.metadata import GameMetadata


def make_paddle(x):
    return (GREEN, x, 80, 12, 3)


def make_court(clip, step, x):
    """A paddle, a ball that ignores the actions, and a score in the paddle's color and size."""
    return [
        make_paddle(x),
        (WHITE, 5 + clip + 3 * step, 20 + 5 * step, 2, 2),
        (GREEN, 30, 2, 12 - 2 * (clip % 2), 3),
    ]


@pytest.fixture(scope="module")
def recording():
    return make_recording(make_court)


def get_names(labeler):
    return [kind.name for kind in labeler.kinds]


def test_the_player_is_the_controllable_class_and_others_are_named_by_appearance(recording):
    assert make_labeler(recording).kinds == (
        Kind("player"),
        Kind("white_tiny_1"),
        Kind("spare_1", 3, spare=True),
    )


def test_a_score_with_the_appearance_of_the_player_is_excluded(recording):
    [boxes] = label_frames(make_labeler(recording), draw_frame(make_paddle(20), (GREEN, 50, 2, 12, 3)))
    assert boxes["player"] == [(20, 80, 12, 3)]


def test_there_is_no_player_where_actions_move_nothing():
    assert "player" not in get_names(
        make_labeler(make_recording(lambda clip, step, x: make_court(clip, step, x)[1:]))
    )


def test_cars_of_several_colors_are_one_class_with_lanes():
    def make_road(clip, step, x):
        cars = enumerate((RED, YELLOW, PINK))
        return [make_paddle(x), *((color, clip + (n + 1) * step, 20 + 15 * n, 8, 6) for n, color in cars)]

    assert make_labeler(make_recording(make_road)).kinds[1] == Kind("mixed_large_1", 3, lanes=True)


def test_objects_of_equal_size_and_different_shape_are_two_classes():
    def shapes(clip, step, x):
        left = clip + 2 * step
        return [
            make_paddle(x),
            (RED, left, 20, 8, 8),
            (YELLOW, left, 50, 8, 8),
            (BACKGROUND, left + 2, 52, 4, 4),
        ]

    assert sorted(get_names(make_labeler(make_recording(shapes), spares=0))) == [
        "player",
        "red_large_1",
        "yellow_large_1",
    ]


def test_removed_and_static_pills_are_one_class():
    def make_maze(clip, step, x):
        return [*make_court(clip, step, x), *((PINK, 10 * n, 50, 4, 2) for n in range(clip % 4, 7))]

    assert make_labeler(make_recording(make_maze)).kinds[2] == Kind("pink_small_1", 7)


def test_a_static_goal_is_a_class_and_floor_tiles_are_not():
    def make_grid(clip, step, x):
        tiles = [(WHITE, 11 * n, 30, 10, 10) for n in range(7)]
        return [*tiles, (YELLOW, 70, 50, 8, 8), (GREEN, x, 20 + 2 * clip, 6, 6)]

    assert get_names(make_labeler(make_recording(make_grid), spares=0)) == ["player", "yellow_large_1"]


def test_a_player_of_two_large_parts_is_one_object():
    def make_parts(clip, step, x):
        return [(RED, x, 40, 12, 12), (GREEN, x, 52, 12, 12)]

    labeler = make_labeler(make_recording(make_parts), spares=0)
    assert label_frames(labeler, draw_frame(*make_parts(0, 0, 5))) == [{"player": [(5, 40, 12, 24)]}]


def test_a_recording_without_motion_is_rejected():
    with pytest.raises(UserError, match="No moving object"):
        make_labeler(make_recording(lambda clip, step, x: [make_paddle(20)], clips=4))


def test_an_incomplete_card_is_extended_by_discovery(recording):
    card = GameMetadata(objects={"puck": {"looks": [{"colors": ["#f0f0f0"]}]}})
    assert get_names(make_labeler(recording, card)) == ["puck", "player", "spare_1"]


def make_novel_clip(clip, color=RED):
    return [draw_frame(make_paddle(20), (color, 5 + clip + 2 * step, 40, 6, 6)) for step in range(4)]


def test_a_novel_class_takes_the_reserved_slots(recording):
    labeler = make_labeler(recording)
    capacities = [kind.capacity for kind in labeler.kinds]
    boxes = [label_frames(labeler, *make_novel_clip(clip))[0] for clip in range(12)]
    assert boxes[0]["spare_1"] == []
    assert boxes[-1]["red_large_1"] == [(16, 40, 6, 6)]
    assert [kind.capacity for kind in labeler.kinds] == capacities
    assert not labeler.kinds[-1].spare


def test_a_restored_labeler_keeps_its_evidence_for_novel_classes(recording):
    first, second = make_labeler(recording), make_labeler(recording)
    for clip in range(11):
        first.label(np.stack(make_novel_clip(clip)))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert "red_large_1" in label_frames(second, *make_novel_clip(11))[0]


def test_a_novel_class_is_ignored_without_reserved_slots(recording):
    labeler = make_labeler(recording, spares=0)
    for clip in range(13):
        labeler.label(np.stack(make_novel_clip(clip)))
    assert get_names(labeler) == ["player", "white_tiny_1"]
