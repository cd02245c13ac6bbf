"""The rules of the `tracker` interface."""

import numpy as np

from insight_toolkit import api
from insight_toolkit.testing import checks
from insight_toolkit.testing.checks import Factory, require, rule
from insight_toolkit.testing.fixtures import draw_frame, make_footage
from insight_toolkit.testing.segmenter import require_detections


def _create_tracker(create: Factory) -> api.Tracker:
    tracker = create(make_footage())
    tracker.reset()
    return tracker


def _require_tracks(tracks: api.Tracks) -> None:
    track_ids, detections = tracks
    require_detections(detections)
    checks.require_shape("`identities`", track_ids, (len(detections),))
    require(track_ids.dtype.kind in "iu" and (track_ids >= 0).all(), "`identities` must be integers >= 0.")
    require(len(set(track_ids)) == len(track_ids), f"`identities` has duplicates: {track_ids.tolist()}.")


def _track_objects(
    tracker: api.Tracker, *corners: tuple[int, int], rows: slice | None = np.s_[:]
) -> list[int]:
    """Update `tracker` with `rows` of the detections, or with none. Return each object's track id."""
    frame, expected = draw_frame(*corners)
    tracks = tracker.update(frame, None if rows is None else expected[rows])
    _require_tracks(tracks)
    distances = np.abs(expected.boxes[:, None] - tracks.detections.boxes).max(axis=2)
    require((distances <= 3).any(axis=1).all(), f"A box of {expected.boxes.tolist()} has no matching track.")
    return tracks.identities[distances.argmin(axis=1)].tolist()


@rule
def assigns_a_unique_id_to_each_object(create: Factory) -> None:
    _track_objects(_create_tracker(create), (10, 10), (50, 60))


@rule
def keeps_ids_as_objects_move(create: Factory) -> None:
    tracker = _create_tracker(create)
    expected = _track_objects(tracker, (10, 10), (50, 60))
    actual = _track_objects(tracker, (12, 11), (48, 60), rows=np.s_[::-1])
    require(actual == expected, f"The track ids {expected} became {actual}.")


@rule
def assigns_a_new_id_to_a_new_object(create: Factory) -> None:
    tracker = _create_tracker(create)
    [first_id] = _track_objects(tracker, (10, 10))
    old_id, new_id = _track_objects(tracker, (10, 10), (50, 60))
    require(old_id == first_id != new_id, f"Track {first_id} and a new object got the ids {old_id, new_id}.")


@rule
def tracks_objects_between_keyframes(create: Factory) -> None:
    tracker = _create_tracker(create)
    expected, actual = _track_objects(tracker, (10, 10)), _track_objects(tracker, (11, 10), rows=None)
    require(actual == expected, f"The track id {expected} became {actual} with `detections=None`.")


@rule
def accepts_an_empty_frame(create: Factory) -> None:
    tracker = _create_tracker(create)
    for frame, detections in (draw_frame(), (draw_frame()[0], None), draw_frame((10, 10)), draw_frame()):
        _require_tracks(tracker.update(frame, detections))


@rule
def clears_its_tracks_on_reset(create: Factory) -> None:
    tracker = _create_tracker(create)
    tracker.update(*draw_frame((10, 10)))
    tracker.reset()
    require(not len(tracker.update(draw_frame((10, 10))[0], None).identities), "`reset` kept a track.")


@rule
def does_not_modify_its_inputs(create: Factory) -> None:
    tracker = _create_tracker(create)
    inputs = [draw_frame((10, 10)), draw_frame((12, 10))]
    arrays = [array for frame, detections in inputs for array in (frame, detections.boxes)]
    expected = [array.copy() for array in arrays]
    for frame, detections in inputs:
        tracker.update(frame, detections)
    checks.require_equal(arrays, expected, "`update` modified `frame` or `detections.boxes` in place.")


@rule
def is_deterministic_given_a_seed(create: Factory) -> None:
    def track_first_frame() -> list[np.ndarray]:
        track_ids, detections = _create_tracker(create).update(*draw_frame((10, 10), (50, 60)))
        return [track_ids, detections.boxes]

    checks.require_deterministic(track_first_frame)
