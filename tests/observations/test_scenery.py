import pytest
import torch

from insight_toolkit.api import Kind, Scene
from insight_toolkit.observations.features import FeatureInput
from insight_toolkit.observations.features.scenery import MAX_HIDDEN_STEPS, SceneryFeatures

HEIGHT, WIDTH, SPRITE_SIZE = 120, 80, 8
SCENE = Scene(HEIGHT, WIDTH, (Kind("player"), Kind("car")), torch.device("cpu"))


def draw_road(centers):
    """The free area is x in [11, 70) between two thin lines, and y in [20, 110)."""
    frame = torch.zeros(HEIGHT, WIDTH, 3, dtype=torch.uint8)
    frame[20:110, :, 1] = 80
    frame[20:110, [10, 70]] = 200
    for x, y in filter(None, centers):
        frame[y - 4 : y + 4, x - 4 : x + 4] = 255
    return frame


def compute_variables(*steps):
    """Each step lists the pixel position, or None, of the player and a car. Return the last step's values."""
    extractor = SceneryFeatures(SCENE)
    previous, state = torch.zeros(1, 2, 3), torch.zeros(1, extractor.state_size)
    for centers in steps:
        rows = [(1.0, each[0] / WIDTH, each[1] / HEIGHT) if each else (0.0, 0.0, 0.0) for each in centers]
        positions = torch.tensor([rows])
        sizes = torch.tensor([SPRITE_SIZE / WIDTH, SPRITE_SIZE / HEIGHT]).expand(1, 2, 2)
        inputs = FeatureInput(
            torch.stack([previous, positions], 1),
            torch.tensor([0]),
            torch.cat([positions[..., 1:], sizes], 2),
            extractor.read_frames(draw_road(centers)[None], previous),
            state,
        )
        previous, state = positions, extractor.update_state(inputs)
    values = extractor.forward(inputs._replace(state=state))[0].tolist()
    return dict(zip((variable.name for variable in extractor.variables), values, strict=True))


def test_room_is_measured_from_the_current_position_to_thin_lines_and_walls():
    assert compute_variables([(30, 80), None], [(40, 60), None]) == pytest.approx(
        {
            "room_up": 40,
            "room_down": 50,
            "room_left": 29,
            "room_right": 30,
            "y_fraction": 40 / 90,
            "x_fraction": 29 / 59,
        }
    )


@pytest.mark.parametrize("car", [(55, 62), (42, 35)])
def test_an_object_is_not_an_edge(car):
    assert compute_variables(*[[(40, 60), car]] * 2) == compute_variables(*[[(40, 60), None]] * 2)


def test_a_covered_edge_is_kept_for_a_limited_number_of_steps():
    visible, covered = [[(40, 60), None]] * 2, [[(40, 60), (70, 60)]]
    assert compute_variables(*visible, *covered * MAX_HIDDEN_STEPS)["room_right"] == 30
    assert compute_variables(*visible, *covered * (MAX_HIDDEN_STEPS + 1))["room_right"] == WIDTH - 40


def test_a_player_on_an_edge_has_no_room_that_way():
    values = compute_variables([(20, 60), None], [(20, 60), None], [(10, 60), None])
    assert (values["room_left"], values["x_fraction"], values["room_right"]) == (0, 0, 60)


def test_the_free_area_is_the_screen_in_the_first_step():
    values = compute_variables([(30, 80), None])
    assert [values[f"room_{name}"] for name in ("up", "down", "left", "right")] == [80, 40, 30, 50]


def test_all_variables_are_zero_without_the_player():
    assert set(compute_variables([(40, 60), None], [(40, 60), None], [None, (30, 30)]).values()) == {0}
