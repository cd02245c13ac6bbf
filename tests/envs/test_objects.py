from types import SimpleNamespace

import numpy as np
import pytest
import torch
from state_games import CatchWithObjects
from toy_games import Catch
from typer.testing import CliRunner

import insight_toolkit
from insight_toolkit import UserError
from insight_toolkit.api.packing import unpack_objects
from insight_toolkit.cli import app
from insight_toolkit.config import RunConfig
from insight_toolkit.envs.objects import ObjectWrapper
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.runs.artifacts import Evaluation

OBJECTS = {"width": 64, "height": 56, "classes": {"player": 1, "falling_ball": 1}}


def wrap_objects(items, **options):
    env = Catch()
    env.objects = items
    return ObjectWrapper(env, RunConfig(env="", observation="objects", objects=options).rules)


def test_overlapping_boxes_are_exact_and_other_items_are_ignored():
    items = [SimpleNamespace(category="PowerPill", xywh=(left, 20.5, 3, 4)) for left in (10, 11, 12)]
    items += [("Score", (0, 0, 9, 9)), ("player", (-20, 5, 8, 8))]
    frame, _ = wrap_objects(items, classes={"power_pill": 2, "player": 1}).reset()
    presence, boxes = unpack_objects(torch.from_numpy(frame[None]), 3)
    assert presence.tolist() == [[0, 1, 1]]
    expected = [[11.5, 22.5, 3, 4], [12.5, 22.5, 3, 4]]
    np.testing.assert_allclose(boxes[0, 1:].numpy() * (frame.shape[1::-1] * 2), expected, atol=0.01)
    assert not frame[:10].any()


def test_a_large_screen_is_downscaled():
    env = wrap_objects([("ball", (390, 990, 20, 20))], width=800, height=2000, classes={"ball": 200})
    frame, _ = env.reset()
    assert max(frame.shape) <= 256
    center = unpack_objects(torch.from_numpy(frame[None]), 200).boxes[0, 0, :2].numpy() * frame.shape[1::-1]
    np.testing.assert_allclose(center * 800 / frame.shape[1], [400, 1000], atol=0.1)


@pytest.mark.parametrize(
    ("items", "classes", "expected_message"),
    [
        ([("PowerPill", (0, 0, 1, 1))], {}, "Set objects.classes.*: power_pill"),
        ([("ball", (0, 0, 1))], {"ball": 1}, "no valid attribute `objects`"),
        ([("ball", (0, np.nan, 1, 1))], {"ball": 1}, "not finite"),
    ],
)
def test_invalid_objects_are_refused(items, classes, expected_message):
    with pytest.raises(UserError, match=expected_message):
        wrap_objects(items, classes=classes).reset()


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"backbone": "given"}, "the backbone 'given' needs observation=objects"),
        ({"objects": OBJECTS, "backbone": "paper_cnn"}, "the backbone 'paper_cnn' needs observation=pixels"),
        ({"objects": OBJECTS, "observation": "pixels"}, "it needs observation=objects"),
    ],
)
def test_a_mismatch_of_observation_and_settings_is_refused(settings, expected_message):
    with pytest.raises(UserError, match=expected_message):
        load_run_config({"env": "Catch-v0"} | settings)


def test_a_misspelled_player_stops_the_run_before_training(tmp_path):
    class Renamed(CatchWithObjects):
        objects = (("Paddle", (5, 5, 5, 5)),)

    with pytest.raises(UserError, match=r"gave no object of these objects\.classes: falling_ball, player"):
        insight_toolkit.run({"env": Renamed, "objects": OBJECTS}, tmp_path)


@pytest.mark.slow
def test_a_relational_formula_is_learned_from_objects_alone(tmp_path, tiny_config):
    config = {key: tiny_config[key] for key in ("device", "train", "algorithm", "extract")}
    config |= {"env": CatchWithObjects, "objects": OBJECTS, "steps": 24_000, "explain": {"steps": 60}}
    directory = insight_toolkit.run(config, tmp_path, recipe="relational")
    evaluation = Evaluation.read(directory)
    assert evaluation.mean >= 3
    assert (evaluation.observation, evaluation.perception) == ("objects", {})
    assert "Not from pixels" in CliRunner().invoke(app, ["evaluate", str(tmp_path), "--episodes=2"]).stdout
    agent, env = insight_toolkit.load(directory), CatchWithObjects()
    objects = {each.name: each for each in agent.decide(agent.wrap(env).reset(seed=0)[0]).objects}
    assert (objects["player"].x * 64, objects["falling_ball"].x * 64) == (env.paddle, env.x)
