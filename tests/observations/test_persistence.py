import torch

from insight_toolkit.api import Kind, Objects, Scene
from insight_toolkit.observations.pixels import DetectionPersistence

KINDS = (Kind("player"), Kind("ghost", capacity=2, flickers=True))


def apply_persistence(*frames, kinds=KINDS):
    """Each frame has an x in pixels, or None, for each slot. Return the same for the persisted detections."""
    persistence = DetectionPersistence(Scene(100, 100, kinds, torch.device("cpu")))
    state, outputs = persistence.make_initial_state(1), []
    for frame in frames:
        presence = torch.tensor([[float(x is not None) for x in frame]])
        boxes = torch.tensor([[(x or 0, 50.0, 4, 4) for x in frame]]) / 100
        objects, state = persistence(Objects(presence, boxes), state)
        pairs = zip(objects.presence[0], objects.boxes[0, :, 0].tolist(), strict=True)
        outputs.append([round(100 * x) if present else None for present, x in pairs])
    return outputs


def test_only_a_flickering_class_persists_and_only_for_three_steps():
    outputs = apply_persistence([10, 40, None], *[[None] * 3] * 4)
    assert outputs[1:] == [[None, 40, None]] * 3 + [[None] * 3]


def test_an_object_that_moved_a_little_is_not_duplicated():
    assert apply_persistence([10, 40, None], [10, None, 43])[1] == [10, 43, None]


def test_two_objects_drawn_on_alternate_frames_are_both_present():
    assert apply_persistence([10, 40, None], [10, 80, None], [10, 42, None])[1:] == [
        [10, 80, 40],
        [10, 42, 80],
    ]


def test_current_detections_take_priority_for_slots():
    assert apply_persistence([10, 40, 60], [10, 20, 80])[1] == [10, 20, 80]


def test_an_instance_is_neither_matched_to_another_class_nor_moved_to_its_slots():
    kinds = (Kind("ghost", capacity=2, flickers=True), Kind("player"), Kind("fruit", flickers=True))
    outputs = apply_persistence([40, None, 10, 70], [None, 70, 10, None], [None, None, None, 40], kinds=kinds)
    assert outputs[1:] == [[70, 40, 10, 70], [70, 40, None, 40]]
