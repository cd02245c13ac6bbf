import json

import numpy as np
import pytest
from insight_plugins.segmenters.color import Color
from PIL import Image
from toy_games import Catch

from insight_toolkit.common.errors import UserError
from insight_toolkit.pipeline import runner
from insight_toolkit.pipeline.loading import load_labeler
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.progress import Progress


class RecordingProgress(Progress):
    def __init__(self):
        self.messages = []

    def say(self, message):
        self.messages.append(message)


def run_label_stage(config, output_directory, progress=None, **changes):
    return runner.run_pipeline(
        load_run_config(config | changes), output_directory, "label", progress or Progress()
    )


def test_labels_are_reproducible_and_equal_those_of_the_loaded_labeler(tiny_config, tmp_path):
    first, second = (run_label_stage(tiny_config, tmp_path / name) for name in "ab")
    labels = second.read_arrays("labels.npz")
    again = load_labeler(first).label(first.read_arrays("recording.npz")["frames"][3])
    np.testing.assert_array_equal(again.presence, labels["presence"][3])
    np.testing.assert_array_equal(again.boxes, labels["boxes"][3])
    assert (labels["presence"][..., :2] == 1).mean() > 0.99


def test_the_contact_sheet_shows_the_game_and_boxes(tiny_config, tmp_path):
    run_label_stage(tiny_config, tmp_path)
    colors = {color for _, color in Image.open(tmp_path / "contact_sheet.png").getcolors(2**24)}
    paddle, box = (90, 200, 90), (102, 255, 255)
    assert {paddle, box} <= colors


def test_a_custom_card_names_objects_and_actions(tiny_config, tmp_path):
    card = tmp_path / "card.yaml"
    card.write_text(
        "controls: {A1: {name: LEFT, description: moves left}}\n"
        "objects: {ball: {looks: [{colors: ['#F0F0F0']}]}}"
    )
    directory = run_label_stage(tiny_config, tmp_path / "run", label={"card": str(card)})
    assert [kind.name for kind in load_labeler(directory).kinds] == ["ball", "player", "spare_1"]
    assert [action["name"] for action in directory.read_json("game.json")["actions"]] == ["A0", "LEFT", "A2"]


def test_a_card_cannot_give_two_actions_the_same_name(tiny_config, tmp_path):
    card = tmp_path / "card.yaml"
    card.write_text("controls: {A1: {name: A2}}")
    with pytest.raises(UserError, match="two actions the name A2"):
        run_label_stage(tiny_config, tmp_path / "run", label={"card": str(card)})


def test_a_game_whose_actions_move_nothing_stops_after_the_contact_sheet(tiny_config, tmp_path, monkeypatch):
    step = Catch.step
    monkeypatch.setattr(Catch, "step", lambda env, action: step(env, 0))
    with pytest.raises(UserError, match=r"No player was found.*no frames differ.*insight card init"):
        run_label_stage(tiny_config, tmp_path)
    assert (tmp_path / "contact_sheet.png").is_file()


def test_a_missing_card_is_rejected_before_anything_is_written(tiny_config, tmp_path):
    with pytest.raises(UserError, match="nowhere"):
        run_label_stage(tiny_config, tmp_path / "run", label={"card": str(tmp_path / "nowhere.yaml")})
    assert not (tmp_path / "run").exists()


def test_a_heavy_model_on_a_cpu_labels_only_keyframes_and_logs_the_duration(
    tiny_config, tmp_path, monkeypatch
):
    monkeypatch.setattr(Color, "heavy", True)
    progress = RecordingProgress()
    directory = run_label_stage(tiny_config, tmp_path, progress, label={"cpu_frames": 32})
    presence = directory.read_arrays("labels.npz")["presence"]
    assert (~np.isnan(presence).all(axis=2)).sum() == 32
    assert "32 keyframes" in progress.messages[0]
    assert "minutes" in progress.messages[0]
    clip = directory.read_arrays("recording.npz")["frames"][0]
    assert load_labeler(directory).label(clip).presence.isnan().all()


@pytest.mark.slow
def test_a_run_with_only_keyframes_completes(tiny_config, tmp_path, monkeypatch):
    monkeypatch.setattr(Color, "heavy", True)
    assert runner.run_pipeline(load_run_config(tiny_config | {"steps": 8000}), tmp_path).has_file(
        "report.html"
    )


@pytest.mark.slow
def test_cartpole_has_a_cart_and_a_pole_and_the_actions_move_both(tmp_path):
    config = {"env": "CartPole-v1", "observation": "pixels", "record": {"clips": 12, "skip": 0}}
    directory = run_label_stage(config, tmp_path)
    specs = load_labeler(directory).catalog.things
    assert "player" in specs
    assert {spec.looks[0].colors for spec in specs.values() if spec.looks} == {("#000000",), ("#ca9865",)}


def run_with_card(config, directory, objects, complete=False, progress=None):
    card = directory / "card.yaml"
    card.write_text(json.dumps({"complete": complete, "objects": objects}))
    config = config | {"record": {"clips": 8, "steps": 16}, "label": {"card": str(card)}}
    return run_label_stage(config, directory / "run", progress)


PLAYER = {"player": {"looks": [{"colors": ["#5ac85a"]}]}}
BALL_DETECTIONS = r"detected:\n  #f0f0f0: width \[4, 4\], height \[4, 4\], x .* detections, "


@pytest.mark.parametrize("complete", [True, False])
@pytest.mark.parametrize("appearance", [{"colors": ["#f0f0e0"]}, {"colors": ["#f0f0f0"], "width": [9, 12]}])
def test_a_class_without_labels_stops_the_run_until_the_card_is_corrected(
    tiny_config, tmp_path, complete, appearance
):
    with pytest.raises(UserError, match=rf"'ball' \({appearance['colors'][0]}\).*{BALL_DETECTIONS}") as error:
        run_with_card(tiny_config, tmp_path, PLAYER | {"ball": {"looks": [appearance]}}, complete)
    contact_sheet = tmp_path / "run" / "contact_sheet.png"
    assert contact_sheet.is_file() and str(contact_sheet) in str(error.value)
    assert not (tmp_path / "run" / "stamps" / "label.json").exists()
    corrected = PLAYER | {"ball": {"looks": [{"colors": ["#f0f0f0"]}]}}
    presence = run_with_card(tiny_config, tmp_path, corrected, complete).read_arrays("labels.npz")["presence"]
    assert (presence[..., 1] == 1).mean() > 0.99


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        (
            {"first": {"count": 2, "looks": [{}]}, "ball": {"looks": [{"colors": ["#f0f0f0"]}]}},
            f"'ball'.*{BALL_DETECTIONS}assigned to 'first'",
        ),
        (PLAYER | {"ball": {"looks": [{"y": [900, 999]}]}}, rf"any color.*{BALL_DETECTIONS}unassigned"),
        ({"ball": {"optional": True, "looks": [{"colors": ["#ff0000"]}]}}, "'ball'.* is labeled in no frame"),
    ],
    ids=["shadowed", "any_color", "nothing_labeled"],
)
def test_the_error_describes_what_was_detected_instead(tiny_config, tmp_path, objects, message):
    with pytest.raises(UserError, match=message):
        run_with_card(tiny_config, tmp_path, objects, complete=True)


def test_an_optional_class_without_labels_is_reported_as_absent(tiny_config, tmp_path):
    objects = PLAYER | {"bonus": {"optional": True, "looks": [{"colors": ["#ff0000"]}]}}
    run_with_card(tiny_config, tmp_path, objects, True, progress := RecordingProgress())
    assert progress.messages[-2].startswith("Objects: player (1). ")
    assert progress.messages[-1] == "Not in the recording, so not pretrained: bonus."
