import numpy as np
import pytest
from sprites import GREEN, PINK, RED, YELLOW, draw_frame, label_frames, make_labeler, make_recording

from insight_toolkit.api import Detections
from insight_toolkit.config.metadata import GameMetadata
from insight_toolkit.perception.labeling.tracking import TrackedDetections

CARD = GameMetadata(
    complete=True,
    objects={
        "player": {"looks": [{"colors": ["#dc3228"], "width": [7, 20], "height": [3, 3]}]},
        "ball": {"looks": [{"colors": ["#dc3228"], "width": [2, 4], "height": [2, 6]}]},
        "bee": {"count": 3, "looks": [{"colors": ["#e6dc28"]}]},
        "car": {"count": 2, "gap": 6, "looks": [{"colors": ["#dc5abe"]}]},
    },
)
PADDLE = (RED, 30, 80, 14, 3)


def make_ball(x, y=40):
    return (RED, x, y, 2, 4)


@pytest.fixture(scope="module")
def recording():
    return make_recording(lambda clip, step, x: [(RED, x, 80, 14, 3), make_ball(3 * step)], clips=8)


@pytest.fixture(scope="module")
def labeler(recording):
    return make_labeler(recording, CARD)


def test_an_empty_frame_has_no_objects(labeler):
    assert label_frames(labeler, draw_frame()) == [{"player": [], "ball": [], "bee": [], "car": []}]


def test_a_ball_is_split_from_an_adjacent_paddle_of_its_color(labeler):
    [boxes] = label_frames(labeler, draw_frame(PADDLE, make_ball(35, 76)))
    assert (boxes["player"], boxes["ball"]) == ([(30, 80, 14, 3)], [(35, 76, 2, 4)])


def test_a_missing_single_instance_is_unknown_and_later_absent(labeler):
    boxes = label_frames(labeler, draw_frame(make_ball(10)), draw_frame(), draw_frame(), draw_frame())
    assert [frame["ball"] for frame in boxes] == [[(10, 40, 2, 4)], None, None, []]


def test_two_candidates_for_a_single_instance_make_it_unknown(labeler):
    assert label_frames(labeler, draw_frame(make_ball(10), make_ball(60)))[0]["ball"] is None


def test_an_occluded_instance_makes_its_class_unknown_but_a_removed_one_does_not(labeler):
    one, two = (YELLOW, 10, 10, 4, 4), (YELLOW, 40, 10, 4, 4)
    boxes = label_frames(
        labeler, draw_frame(one, two), draw_frame(one), draw_frame(one, two), draw_frame(one)
    )
    assert [frame["bee"] and len(frame["bee"]) for frame in boxes] == [2, None, 2, 1]


def test_the_largest_instances_are_kept_when_slots_run_out(labeler):
    [boxes] = label_frames(
        labeler, draw_frame(*((YELLOW, 15 * n, 10, size, size) for n, size in enumerate((5, 2, 6, 4))))
    )
    assert [box[2] for box in boxes["bee"]] == [5, 6, 4]


def test_fragments_within_the_gap_are_one_instance(labeler):
    [boxes] = label_frames(
        labeler, draw_frame((PINK, 10, 10, 3, 2), (PINK, 18, 10, 3, 2), (PINK, 40, 10, 3, 2))
    )
    assert boxes["car"] == [(10, 10, 11, 2), (40, 10, 3, 2)]


def test_tracks_continue_between_keyframes_and_new_objects_start_at_the_next(recording):
    bee = (YELLOW, 60, 10, 4, 4)
    frames = [draw_frame(make_ball(10)), *(draw_frame(make_ball(10 + 3 * step), bee) for step in range(1, 4))]
    boxes = label_frames(make_labeler(recording, CARD, every=3), *frames)
    assert [frame["ball"][0][0] for frame in boxes] == [10, 13, 16, 19]
    assert [len(frame["bee"]) for frame in boxes] == [0, 0, 0, 1]


def test_the_player_is_recovered_from_a_blob_of_scenery(labeler):
    clip = draw_frame((GREEN, 20, 70, 18, 16), (RED, 26, 76, 8, 3))[None]
    blob = Detections(np.array([[20, 70, 38, 86]]), np.array([GREEN], np.uint8), np.zeros(1, bool))
    labels = labeler.label_detections(clip, TrackedDetections(np.zeros(1, int), np.zeros(1, int), blob))
    assert labels.presence[0].tolist() == [1, 0, 0, 0, 0, 0, 0]
    assert (labels.boxes[0, 0].numpy() * (80, 96, 80, 96)).tolist() == pytest.approx([30, 77.5, 8, 3])


def test_scenery_color_selects_between_classes_of_one_color(recording):
    appearance = {"colors": ["#e6dc28"]}
    objects = {"ripe": {"looks": [appearance | {"scenery": ["#3cc83c"]}]}, "unripe": {"looks": [appearance]}}
    labeler = make_labeler(recording, GameMetadata(complete=True, objects=objects))
    for wall, name, other in [(GREEN, "ripe", "unripe"), (PINK, "unripe", "ripe")]:
        boxes = label_frames(labeler, draw_frame((wall, 0, 40, 80, 10), (YELLOW, 10, 10, 4, 4)))
        assert boxes == [{name: [(10, 10, 4, 4)], other: []}]
