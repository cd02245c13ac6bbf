import numpy as np
import pytest
from insight_plugins.trackers.hungarian import Hungarian
from sprites import GREEN, RED, draw_frame, make_footage

from insight_toolkit import testing
from insight_toolkit.api import Detections


@pytest.fixture
def tracker():
    return Hungarian(Hungarian.Options(), make_footage([draw_frame()]))


def update_tracker(tracker, *sprites):
    boxes = np.array([(x, y, x + w, y + h) for _, x, y, w, h in sprites], int).reshape(-1, 4)
    colors = np.array([sprite[0] for sprite in sprites], np.uint8).reshape(-1, 3)
    return tracker.update(
        draw_frame(*sprites), Detections(boxes, colors, np.zeros(len(boxes), bool))
    ).identities.tolist()


@pytest.mark.parametrize("rule", testing.rules("tracker"), ids=str)
def test_conforms(rule):
    rule.check("hungarian")


@pytest.mark.parametrize(("gap", "kept"), [(3, True), (4, False)])
def test_a_track_survives_a_short_gap_only(tracker, gap, kept):
    update_tracker(tracker, (RED, 10, 10, 4, 4))
    before = update_tracker(tracker, (RED, 14, 10, 4, 4))
    for _ in range(gap):
        update_tracker(tracker)
    assert (update_tracker(tracker, (RED, 18 + 4 * gap, 10, 4, 4)) == before) == kept


@pytest.mark.parametrize("other", [RED, GREEN])
def test_crossing_objects_keep_their_track_ids(tracker, other):
    identities = [
        update_tracker(tracker, (RED, 10 + x, 10, 4, 4), (other, 37 - x, 11, 4, 4)) for x in range(0, 30, 3)
    ]
    assert identities == [[0, 1]] * 10


def test_a_removed_object_is_not_located_between_keyframes(tracker):
    update_tracker(tracker, (RED, 10, 10, 4, 4), (GREEN, 40, 40, 4, 4))
    tracks = tracker.update(draw_frame((GREEN, 43, 38, 4, 4)), None)
    assert (tracks.identities.tolist(), tracks.detections.boxes.tolist()) == ([1], [[43, 38, 47, 42]])


def test_memory_is_bounded_for_any_video_length(tracker):
    for step in range(200):
        update_tracker(tracker, (RED, step * 17 % 70, step * 29 % 90, 4, 4))
    assert len(tracker.detections) <= tracker.max_age + 1
