import pytest
import torch

from insight_toolkit.api import Action, Kind, Objects, Scene, Variable
from insight_toolkit.config.schema import VariableOptions
from insight_toolkit.observations.features import FeatureInput, build_feature_extractors
from insight_toolkit.observations.features.kinematic import KinematicFeatures
from insight_toolkit.observations.features.position_history import PositionHistoryFeatures
from insight_toolkit.observations.features.previous_action import PreviousActionFeatures
from insight_toolkit.observations.features.proximity import ProximityFeatures
from insight_toolkit.observations.pixels import quantize_positions

CPU = torch.device("cpu")
PAIR = (Kind("player"), Kind("ball"))


def compute_features(kinds, previous, current, extractor_class=KinematicFeatures):
    """Return each variable times 100. A frame has an (x, y) in pixels, or None, for each slot."""
    extractor = extractor_class(Scene(100, 100, kinds, CPU))

    def make_positions(frame):
        presence = torch.tensor([[float(center is not None) for center in frame]])
        boxes = torch.tensor([[(*(center or (77, 77)), 1.0, 1.0) for center in frame]]) / 100
        return quantize_positions(Objects(presence, boxes), torch.tensor([200.0, 200.0]))

    history = torch.stack([make_positions(previous), make_positions(current)], 1)
    values = extractor.forward(FeatureInput(history, None))[0] * 100
    return {
        variable.name: pytest.approx(value, abs=1e-3)
        for variable, value in zip(extractor.variables, values.tolist(), strict=True)
    }


def test_variables_mean_what_their_names_say():
    values = compute_features(PAIR, [(90, 50), (40, 20)], [(90, 53), (44, 18)])
    ball = {name: values[f"{name}_ball"] for name in ("has", "x", "y", "vx", "vy", "dx", "dy")}
    assert ball == {"has": 100, "x": 44, "y": 18, "vx": 4, "vy": -2, "dx": -46, "dy": -35}
    assert values["vy_player"] == 3
    assert "dx_player" not in values


def test_an_absent_object_is_all_zeros():
    values = compute_features(PAIR, [(90, 50), (40, 20)], [(90, 50), None])
    assert [value for name, value in values.items() if name.endswith("ball")] == [0] * 7


@pytest.mark.parametrize("previous", [None, (95, 90)])
def test_an_object_that_appears_or_jumps_has_no_velocity(previous):
    values = compute_features(PAIR, [(6, 6), previous], [(6, 6), (5, 5)])
    assert (values["vx_ball"], values["vy_ball"]) == (0, 0)


def test_centers_are_rounded_to_half_pixels():
    assert compute_features(PAIR, [None, None], [(10.1, 20.4), None])["y_player"] == 20.5


def test_instances_are_ordered_by_distance_and_keep_their_own_velocity_when_slots_swap():
    kinds = (Kind("player"), Kind("ghost", capacity=4))
    values = compute_features(
        kinds, [(50, 50), (10, 50), (62, 50), None, None], [(50, 50), None, (60, 50), (11, 50), None]
    )
    assert (values["dx_ghost_1"], values["vx_ghost_1"]) == (10, -2)
    assert (values["dx_ghost_2"], values["vx_ghost_2"]) == (-39, 1)
    assert values["has_ghost_3"] == 0


def test_lanes_are_counted_from_the_player():
    kinds = (Kind("player"), Kind("car", capacity=4, lanes=True))
    frame = [(50, 42), (1, 60), (2, 20), (3, 40), (4, 80)]
    values = compute_features(kinds, frame, frame)
    assert [values[f"x_car{lane}"] for lane in ("_above", "", "_below")] == [2, 3, 1]
    assert values["has_car_above2"] == 0


def test_a_game_without_a_player_has_no_offsets():
    assert set(compute_features((Kind("ball"),), [None], [None])) == {
        f"{q}_ball" for q in ("has", "x", "y", "vx", "vy")
    }


def test_the_papers_variables_number_the_frames_from_the_oldest():
    kinds = (Kind("wall", fixed=True), Kind("ball"), Kind("car", capacity=2))
    extractor = PositionHistoryFeatures(Scene(100, 100, kinds, CPU))
    history = torch.rand(1, 4, 4, 3)
    names = [variable.name for variable in extractor.variables]
    values = dict(zip(names, extractor.forward(FeatureInput(history, None))[0], strict=True))
    assert len(values) == 24
    assert (values["x_ball_1"], values["y_ball_4"]) == (history[0, 0, 1, 1], history[0, 3, 1, 2])
    assert values["x_car_2_3"] == history[0, 2, 3, 1]


def test_variables_declare_their_sources_units_and_coupled_variables():
    scene = Scene(200, 100, (*PAIR, Kind("car", capacity=3)), CPU)
    options = VariableOptions(surroundings=True, last_action=True)
    extractors = build_feature_extractors(options, scene, [Action("UP", 1, ("UP",))])
    variables = {variable.name: variable for extractor in extractors for variable in extractor.variables}
    sources = [variables[name].sources for name in ("x_car_2", "last_UP", "dy_ball")]
    assert sources == [("car",), (), ("ball", "player")]
    assert [variables[name].unit.factor for name in ("vx_ball", "dy_ball")] == [100, 200]
    assert [variables[name].binary for name in ("has_ball", "last_UP", "near_car_up")] == [True, True, False]
    assert variables["dy_car_2"].difference_of == ("y_car_2", "y_player")
    assert variables["dy_car_2"].describe_extreme(is_high=False) == "car_2 is above the player"
    for variable in variables.values():
        assert {variable.presence, variable.velocity, *(variable.difference_of or ())} <= {"", *variables}


def test_a_variable_without_phrases_is_described_by_name():
    assert (
        Variable("spin_ball", "spin", "ball", "", 1.0).describe_extreme(is_high=True) == "spin_ball is high"
    )


def test_the_previous_action_is_encoded_by_control_and_cleared_in_a_new_episode():
    actions = [Action("NOOP", 0, ()), Action("UP", 2, ("UP",)), Action("UPFIRE", 4, ("UP", "FIRE"))]
    extractor = PreviousActionFeatures(actions, CPU)
    assert [variable.name for variable in extractor.variables] == ["last_UP", "last_FIRE"]
    values = extractor.forward(FeatureInput(None, torch.tensor([0, 1, 2, len(actions)])))
    assert values.tolist() == [[0, 0], [1, 0], [1, 1], [0, 0]]


def test_a_tie_between_instances_does_not_depend_on_their_slots():
    kinds = (Kind("player"), Kind("pill", capacity=4))
    pills = [(58, 50), (42, 50), (50, 58), (50, 42)]
    one, other = ([(50, 50), *order] for order in (pills, pills[::-1]))
    assert str(compute_features(kinds, one, one)) == str(compute_features(kinds, other, other))


def test_proximity_gives_the_nearest_instance_in_each_direction():
    kinds = (Kind("player"), Kind("ghost", capacity=5), Kind("ball"))
    frame = [(50, 50), (30, 50), (10, 51), (50, 10), (86, 98), None, (60, 50)]
    values = compute_features(kinds, frame, frame, ProximityFeatures)
    near = {name: value for name, value in values.items() if name.startswith("near_") and value != 0}
    # At 20, 40 and 60 px. A class of one instance has offsets instead.
    assert near == {"near_ghost_left": 50, "near_ghost_up": 100 / 3, "near_ghost_downright": 25}


def test_an_absent_player_has_zero_proximity():
    frame = [None, (30, 50), (5, 5)]
    values = compute_features((Kind("player"), Kind("ghost", capacity=2)), frame, frame, ProximityFeatures)
    assert [value for name, value in values.items() if name.startswith("near_")] == [0] * 8
