import numpy as np
import pytest
import torch

from insight_toolkit.api import Action, Kind, Scene
from insight_toolkit.observations.features import FeatureInput
from insight_toolkit.observations.features.prediction import (
    MAX_GAP_PIXELS,
    MAX_TIME_STEPS,
    PredictionFeatures,
)

SIZE, TOP, BOTTOM, PLAYER_X = 200, 40, 160, 180
SCENE = Scene(SIZE, SIZE, (Kind("player"), Kind("ball", 2)), torch.device("cpu"))
ACTIONS = [Action("NOOP", 0, ()), Action("UP", 1, ("UP",)), Action("DOWN", 2, ("DOWN",))]
PRESSES = (0, -1, 1)


def reflect(y):
    return BOTTOM - abs((y - TOP) % (2 * (BOTTOM - TOP)) - (BOTTOM - TOP))


def play(extractor, actions, get_balls, observe=False):
    """A press moves the player 2 px at once, and 6 px in the next step. Objects are 4 px wide and tall."""
    history, state = torch.zeros(1, 2, 3, 3), torch.zeros(1, extractor.state_size)
    y, last_press = 100, 0
    for step, action in enumerate(actions):
        y, last_press = np.clip(y + 2 * PRESSES[action] + 6 * last_press, TOP, BOTTOM), PRESSES[action]
        rows = [
            (1, *np.divide(each, SIZE)) if each else (0, 0, 0) for each in [(PLAYER_X, y), *get_balls(step)]
        ]
        history = torch.cat([history[:, 1:], torch.tensor([[rows]], dtype=torch.float32)], 1)
        inputs = FeatureInput(history, torch.tensor([action]), torch.full((1, 3, 4), 4 / SIZE), state=state)
        inputs = inputs._replace(state=(state := extractor.update_state(inputs)))
        if observe:
            extractor.add_observations(np.empty(0), inputs)
    return dict(
        zip([each.name for each in extractor.variables], extractor.forward(inputs)[0].tolist(), strict=True)
    )


@pytest.fixture(scope="module")
def extractor():
    fitted = PredictionFeatures(SCENE, ACTIONS)
    actions = np.random.default_rng(0).integers(3, size=420)
    play(fitted, actions, lambda step: [(50, reflect(43 + 7 * step)), None], observe=True)
    fitted.refit()
    return fitted


def get_bouncing_ball(step):
    """At step 4 it is 24 steps from the player, and it arrives at y = 120 after a bounce."""
    return [(68 + 4 * step, reflect(60 + 5 * step)), None]


def test_the_crossing_includes_a_bounce_and_the_effect_of_a_press(extractor):
    values = play(extractor, [0] * 5, get_bouncing_ball)
    expected = {"time": (24, 24), "gap": (20, 20), "miss": (28, 12), "gain": (-8, 8)}
    for name, pair in expected.items():
        assert (values[f"{name}_ball_up"], values[f"{name}_ball_down"]) == pytest.approx(pair, abs=1.5)


def test_a_press_that_has_not_taken_its_full_effect_counts(extractor):
    assert play(extractor, [0, 0, 0, 0, 2], get_bouncing_ball)["gap_ball_up"] == pytest.approx(12, abs=1.5)


def test_the_prediction_holds_through_the_bounce(extractor):
    gaps = [play(extractor, [0] * count, get_bouncing_ball)["gap_ball_up"] for count in range(20, 24)]
    assert gaps == pytest.approx([20] * 4, abs=2)


def test_a_receding_instance_is_ignored_even_when_slots_are_swapped(extractor):
    def get_balls(step):
        return [(170 - 4 * step, 100), (100 + 4 * step, 90)][:: 1 if step % 2 else -1]

    assert play(extractor, [0] * 4, get_balls)["gap_ball_up"] == 10
    values = play(extractor, [0] * 4, lambda step: [(170 - 4 * step, 100), None])
    assert [values[f"{name}_ball_up"] for name in ("time", "gap", "gain")] == [
        MAX_TIME_STEPS,
        MAX_GAP_PIXELS,
        0,
    ]


def test_a_restored_model_gives_the_same_variables(extractor):
    restored = PredictionFeatures(SCENE, ACTIONS)
    expected = play(extractor, [1] * 5, get_bouncing_ball)
    assert play(restored, [1] * 5, get_bouncing_ball) != expected
    restored.load_state_dict(extractor.state_dict())
    assert play(restored, [1] * 5, get_bouncing_ball) == expected
