import gymnasium as gym
import numpy as np
import pytest
import torch

import insight_toolkit
from insight_toolkit.api import Action, Kind, Objects
from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.errors import UserError
from insight_toolkit.config import RunConfig
from insight_toolkit.observations.encoder import ObservationEncoder
from insight_toolkit.pipeline.rename import rename_object
from insight_toolkit.pipeline.runner import get_stages_until, is_finished, run_pipeline
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.runs import RunDirectory, artifacts

KINDS = (Kind("player"), Kind("ghost", 2), Kind("ghost_egg"), Kind("pill", 2))
ACTIONS = tuple(Action(name, index, (name,)) for index, name in enumerate(["UP", "DOWN"]))
ENV_INFO = EnvInfo(id="Catch-v0", height=64, width=64, actions=ACTIONS)


def make_encoder(*exclude, style="relational"):
    config = RunConfig(env=ENV_INFO.id, variables={"style": style, "exclude": exclude})
    return ObservationEncoder(config, ENV_INFO, KINDS, torch.device("cpu"))


def get_variables(encoder):
    return {variable.name: variable for variable in encoder.task.variables}


def compute_namespace(encoder):
    """Encode one step in which every slot holds an object."""
    boxes = torch.linspace(0.1, 0.9, 24).view(1, 6, 4)
    objects = Objects(torch.ones(1, 6), boxes)
    encoder.backbone.encode = lambda frames: (objects, torch.empty(1, 0))
    observation = encoder.encode_step(np.zeros((1, 64, 64, 3), np.uint8))
    assert observation.state.shape == observation.variables.shape == (1, encoder.task.input_count)
    return encoder.task.records.build_namespace([*get_variables(encoder)], observation.variables[0].numpy())


@pytest.mark.parametrize("style", ["motion", "frames", "relational"])
def test_excluding_a_class_removes_its_variables_and_keeps_the_other_values(style):
    full, filtered = (compute_namespace(make_encoder(*names, style=style)) for names in ((), ("ghost",)))
    expected = {name: value for name, value in full.items() if "ghost" not in name.replace("ghost_egg", "")}
    if style == "relational":
        for direction in ("up", "down", "left", "right"):
            record = expected[direction]
            for attribute in ("path", "escape", "time", "gap", "miss", "gain"):
                delattr(record, f"{attribute}_ghost")
            del record.ghosts
            assert len(record.pills) == 2
    assert filtered == expected
    assert len(filtered) < len(full)


def test_excluding_an_attribute_removes_its_four_variables():
    encoder = make_encoder("blocked")
    removed = get_variables(make_encoder()).keys() - get_variables(encoder).keys()
    assert removed == {"blocked_up", "blocked_down", "blocked_left", "blocked_right"}
    with pytest.raises(UserError, match="blocked"):
        encoder.task.parse("logit_UP = up.blocked\nlogit_DOWN = 0")


def test_excluding_one_direction_leaves_the_others_as_flat_variables():
    encoder = make_encoder("blocked_up")
    assert "blocked" not in encoder.task.records.attributes
    assert get_variables(encoder)["blocked_down"].direction == ""


def test_excluding_the_player_removes_everything_measured_from_it():
    encoder = make_encoder("player")
    assert not encoder.task.records.directions
    assert "x_ghost_1" in get_variables(encoder)
    assert "dx_ghost_1" not in get_variables(encoder)


def test_no_variable_is_coupled_to_an_excluded_one():
    variables = get_variables(make_encoder("has_ghost_egg", "vx_ghost_egg", "x_player"))
    assert (variables["x_ghost_egg"].presence, variables["x_ghost_egg"].velocity) == ("", "")
    assert variables["dx_ghost_egg"].difference_of is None
    assert variables["y_ghost_egg"].velocity == "vy_ghost_egg"
    assert variables["dy_ghost_egg"].difference_of == ("y_ghost_egg", "y_player")


@pytest.mark.parametrize(
    ("exclude", "message"),
    [
        (["ghosts"], "Did you mean 'ghost'"),
        (["bloked"], "Did you mean 'blocked'"),
        (["zzz"], "The object classes: player, ghost"),
        (["player", "ghost", "ghost_egg", "pill", "last_UP", "last_DOWN"], "removes every variable"),
    ],
)
def test_an_invalid_exclusion_is_rejected(exclude, message):
    with pytest.raises(UserError, match=message):
        make_encoder(*exclude)


def test_nothing_can_be_excluded_from_the_features_of_the_backbone():
    with pytest.raises(UserError, match="nothing can be excluded"):
        load_run_config("pong", "paper", ["variables.exclude=[enemy]"])


def test_a_misspelled_exclusion_can_be_corrected_and_then_follows_a_rename(tiny_config, tmp_path):
    tiny_config |= {"steps": 4096, "pretrain": {"batches": 2}, "evaluate": {"episodes": 1}}
    tiny_config["explain"] = {"games": 2, "steps": 20}
    tiny_config["variables"] = {"exclude": ["spare1", "has_white_large_1", "x_player"]}
    with pytest.raises(UserError, match="Did you mean 'spare_1'"):
        run_pipeline(load_run_config(tiny_config), tmp_path)
    assert not (tmp_path / artifacts.PRETRAINED).exists()

    config = tmp_path / artifacts.CONFIG
    config.write_text(config.read_text().replace("spare1", "spare_1"))
    run_pipeline(load_run_config(config), tmp_path, until="explain")
    rename_object(RunDirectory.open(tmp_path), "spare_1", "bird")
    rename_object(RunDirectory.open(tmp_path), "white_large_1", "ball")
    agent = insight_toolkit.load(tmp_path)
    assert agent.directory.config.variables.exclude == ("bird", "has_ball", "x_player")
    assert all(is_finished(stage, agent.directory) for stage in get_stages_until("extract"))
    names = agent.decide(agent.wrap(gym.make("Catch-v0")).reset(seed=0)[0]).variables
    assert "x_ball" in names
    assert not [name for name in names if "bird" in name or name in ("has_ball", "x_player")]
