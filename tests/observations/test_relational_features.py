import numpy as np
import pytest
import torch

from insight_toolkit.api import Action, Kind, Scene
from insight_toolkit.observations.features import FeatureInput
from insight_toolkit.observations.features.instances import InstanceFeatures
from insight_toolkit.observations.features.memory import MemoryFeatures
from insight_toolkit.observations.features.paths import MAX_PATH_PIXELS, PathFeatures

SIZE = 96
SCENE = Scene(SIZE, SIZE, (Kind("player"), Kind("pill", 2), Kind("ghost", 2)), torch.device("cpu"))
ACTIONS = [Action(name, index, (name,)) for index, name in enumerate(["UP", "DOWN", "LEFT", "RIGHT"])]


def draw_maze():
    """A U-shaped corridor 12 px wide, through (18, 18), (18, 78), (78, 78) and (78, 18)."""
    frame = np.full((SIZE, SIZE, 3), 200, np.uint8)
    frame[12:84, 12:24] = frame[72:84, 12:84] = frame[12:84, 72:84] = (0, 0, 120)
    frame[40:42, 76:80] = 200  # A pill in the color of the walls.
    return frame


def make_inputs(*steps, frame=None, action=4, state=None):
    """Each step lists the pixel position, or None, of the player, two pills and two ghosts."""
    rows = [[(1, each[0] / SIZE, each[1] / SIZE) if each else (0, 0, 0) for each in step] for step in steps]
    inputs = FeatureInput(torch.tensor([rows], dtype=torch.float32), torch.tensor([action]), state=state)
    return inputs._replace(readings=torch.from_numpy((draw_maze() if frame is None else frame)[None]))


def compute_variables(extractor, inputs):
    """`inputs.readings` holds the frame, which the extractor reads first."""
    inputs = inputs._replace(readings=extractor.read_frames(inputs.readings, inputs.position_history[:, -1]))
    return dict(
        zip([each.name for each in extractor.variables], extractor.forward(inputs)[0].tolist(), strict=True)
    )


@pytest.fixture(scope="module")
def paths():
    """The player has walked only the left arm of the U, and a little of its base."""
    extractor, frames = PathFeatures(SCENE), draw_maze()[None]
    for x, y in [(18, y) for y in range(18, 78)] + [(x, 78) for x in range(18, 50)]:
        boxes = torch.tensor([[x, y, 8, 8]]).expand(1, 5, 4) / SIZE
        inputs = make_inputs([(x, y)] * 5)
        readings = extractor.read_frames(inputs.readings, inputs.position_history[:, -1])
        extractor.add_observations(frames, inputs._replace(boxes=boxes, readings=readings))
    extractor.refit()
    return extractor


def test_a_path_follows_the_corridor_into_parts_that_were_never_visited(paths):
    values = compute_variables(paths, make_inputs([(18, 30), (78, 18), None, None, None]))
    assert values["path_pill_down"] == pytest.approx(48 + 60 + 60, abs=12)
    assert values["path_pill_up"] == values["path_pill_right"] == values["path_ghost_down"] == MAX_PATH_PIXELS
    assert [values[f"blocked_{name}"] for name in ("up", "down", "left", "right")] == [0, 0, 1, 1]


def test_escape_ends_where_a_ghost_or_the_corridor_would_stop_the_player(paths):
    values = compute_variables(paths, make_inputs([(18, 38), None, None, (58, 78), None]))
    assert values["escape_ghost_down"] == pytest.approx(40, abs=8)
    assert values["escape_ghost_up"] == pytest.approx(24, abs=8)


def test_an_unknown_level_has_no_walls(paths):
    inputs = make_inputs([(18, 18), (78, 18), None, None, None], frame=draw_maze() // 2)
    assert compute_variables(paths, inputs)["path_pill_right"] == 60


def test_a_restored_map_gives_the_same_variables(paths):
    restored, inputs = PathFeatures(SCENE), make_inputs([(18, 30), (78, 18), None, (58, 78), None])
    restored.load_state_dict(paths.state_dict())
    assert compute_variables(restored, inputs) == compute_variables(paths, inputs)


def test_a_stored_map_of_another_size_is_refused(paths):
    with pytest.raises(ValueError, match="shape"):
        PathFeatures(SCENE).load_state_dict(
            paths.state_dict() | {"0.walkable": torch.ones(900, 900, dtype=torch.bool)}
        )


def test_the_last_move_and_the_facing_side_are_remembered_while_the_player_stands_still():
    extractor, state, others = MemoryFeatures(SCENE, ACTIONS), torch.zeros(1, 4), [None] * 4
    for start, end, action in [((30, 30), (26, 30), 2), ((26, 30), (26, 34), 1), ((26, 34), (26.5, 34), 4)]:
        inputs = make_inputs([start, *others], [end, *others], action=action, state=state)
        state = extractor.update_state(inputs)
    values = compute_variables(extractor, inputs._replace(state=state))
    assert {name for name in values if values[name]} == {
        "forward_down",
        "reverse_up",
        "facing_left",
        "facing_down",
    }


def test_instances_are_sorted_by_distance_with_offsets_and_velocities_in_pixels():
    extractor = InstanceFeatures(SCENE)
    inputs = make_inputs(
        [(20, 20), None, (5, 5), (31, 20), (80, 52)], [(20, 20), None, (5, 5), (80, 50), (30, 20)]
    )
    assert compute_variables(extractor, inputs) == {"count_pill": 1, "count_ghost": 2}
    assert extractor.compute_instance_columns(inputs).view(4, 5).tolist() == [
        [1, -15, -15, 0, 0],
        [0, 0, 0, 0, 0],
        [1, 10, 0, -1, 0],
        [1, 60, 30, 0, -2],
    ]


def test_a_scene_with_only_the_player_has_no_instance_columns_and_no_paths():
    scene, inputs = Scene(SIZE, SIZE, (Kind("player"),), SCENE.device), make_inputs([(18, 30)], [(18, 34)])
    assert InstanceFeatures(scene).compute_instance_columns(inputs).shape == (1, 0)
    assert list(compute_variables(PathFeatures(scene), inputs).values()) == [0] * 4
