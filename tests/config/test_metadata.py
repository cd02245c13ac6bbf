from pathlib import Path

import numpy as np
import pytest
from sprites import label_frames

import insight_toolkit
from insight_toolkit.common.errors import UserError
from insight_toolkit.config.metadata import find_builtin_metadata, load_metadata
from insight_toolkit.envs.factory import resolve_env_id
from insight_toolkit.pipeline import runner
from insight_toolkit.pipeline.loading import load_labeler
from insight_toolkit.pipeline.validation import load_run_config

GAMES = sorted(path.stem for path in Path(insight_toolkit.__file__).parent.glob("cards/*.yaml"))
EXPECTED_COUNTS = {
    "BeamRider": {"player": 1},
    "Breakout": {"player": 1, "ball": 1},
    "Enduro": {"player": 1},
    "Freeway": {"player": 1, "car": 10, "idle_chicken": 1},
    "MsPacman": {"player": 1, "pill": 150, "power_pill": 4},
    "Pong": {"player": 1, "enemy": 1, "ball": 1},
    "Qbert": {"player": 1, "cube": 21, "disk": 2},
    "Seaquest": {"player": 1},
    "SpaceInvaders": {"player": 1, "alien": 36, "shield": 3},
}


def run_label_stage(game, output_directory, clip_count):
    record = {"clips": clip_count, "steps": 24, "skip": 24}
    config = {"env": game, "device": "cpu", "record": record, "rules": {"merge_actions": False}}
    return runner.run_pipeline(load_run_config(config), output_directory, until="label")


@pytest.mark.parametrize("game", GAMES)
def test_each_card_belongs_to_a_game_and_has_a_player(game):
    assert find_builtin_metadata(resolve_env_id(game)).objects["player"].count == 1


@pytest.mark.parametrize(
    "game", [g if g == "Pong" else pytest.param(g, marks=pytest.mark.slow) for g in GAMES]
)
def test_a_card_matches_its_objects_in_the_real_game(game, tmp_path):
    """The stage itself fails if a class that is not `optional` is missing from these few clips."""
    directory = run_label_stage(game, tmp_path, 16)
    kinds, presence = load_labeler(directory).kinds, directory.read_arrays("labels.npz")["presence"]
    names = np.repeat([kind.name for kind in kinds], [kind.capacity for kind in kinds])
    counts = {name: (presence[..., names == name] == 1).sum(axis=2).max() for name in EXPECTED_COUNTS[game]}
    assert counts == EXPECTED_COUNTS[game]


def test_the_pong_card_renames_actions_and_excludes_the_score(tmp_path):
    directory = run_label_stage("Pong", tmp_path, 4)
    actions = directory.read_json("game.json")["actions"]
    assert [action["name"] for action in actions] == ["NOOP", "FIRE", "UP", "DOWN", "UPFIRE", "DOWNFIRE"]
    assert [action["index"] for action in actions] == list(range(6))
    frame = directory.read_arrays("recording.npz")["frames"][-1, -1]
    scored = frame.copy()
    scored[1:21, 104:108] = 92, 186, 92
    labeler = load_labeler(directory)
    assert label_frames(labeler, frame)[0]["player"]
    assert label_frames(labeler, scored) == label_frames(labeler, frame)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("objects: {ball: {}}", "'ball' has no looks"),
        ("objects: {Big Ball: {looks: [{}]}}", "Big Ball"),
        ("objects: {ball: {looks: [{colors: [red]}]}}", "colors"),
        ("objects: {ball: {looks: [{width: [9, 2]}]}}", "exceeds the maximum"),
        ("objects:" + "".join(f"\n  {n}: {{count: 256, looks: [{{}}]}}" for n in "abcde"), "add up to"),
        ("complete: true", "needs an object"),
        ("controls: {A0: {name: UP}, A1: {name: UP}}", "two controls have the same name"),
        ("# Nothing yet.", "is empty"),
        ("objects: {ball: {looks: [{colors: [#ececec]}]}}", "Quote each color"),
        ("objects:\n  ball:\n    looks:\n    - colors:\n      - #ececec", "Quote each color"),
        ("gaol: win", "Did you mean 'goal'"),
    ],
)
def test_an_invalid_card_is_rejected_with_its_cause(tmp_path, text, message):
    (tmp_path / "card.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_metadata("Catch-v0", tmp_path / "card.yaml")
