"""The paper recipe and its variants, on the toy game with a small CNN."""

import pytest
import torch

from insight_toolkit.agent import load_agent
from insight_toolkit.common.errors import UserError
from insight_toolkit.pipeline import runner
from insight_toolkit.pipeline.validation import load_run_config

SMALL = {
    "env": "Catch-v0",
    "recipe": "paper",
    "device": "cpu",
    "steps": 30_000,
    "record": {"clips": 48, "steps": 16, "skip": 4},
    "backbone": {"options": {"side": 16, "channels": 8, "hidden": 64}},
    "algorithm": {
        "options": {
            "width": 32,
            "gamma": 0.9,
            "clip": 0.2,
            "learning_rate": 3e-3,
            "guided_learning_rate": 3e-3,
        }
    },
    "pretrain": {"batches": 800, "learning_rate": 4e-3},
    "train": {
        "environments": 32,
        "horizon": 16,
        "perception_learning_rate": 1e-3,
        "symbolic_learning_rate": 3e-3,
        "label_batch_size": 64,
    },
    "extract": {"share": 0.1, "sizes": [50], "games": 2},
    "evaluate": {"episodes": 20},
}
VARIANTS = {
    "INSIGHT": [],
    "fixed perception": ["train.perception_learning_rate=0"],
    # From random weights, 30,000 steps suffice only with a higher value weight and the agent's own labels.
    "no pretraining": [
        "pretrain.batches=0",
        "pretrain.validation_fraction=0.1",
        "train.label_source=agent",
        "algorithm.options.value_weight=0.5",
    ],
    "no neural guidance": ["train.actor=symbolic"],
    "Coor-Neural": ["train.inputs=variables"],
    "plain neural": ["pretrain.batches=0", "train.label_weight=0", "train.guidance=0"],
}
SHORT_RUN_OVERRIDES = ["steps=1000", "pretrain.batches=0", "record.clips=8"]


@pytest.fixture(autouse=True)
def limit_to_one_core(monkeypatch):
    """These networks are too small to share, and on a busy machine spinning threads slow them tenfold."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_learns_and_reports_its_coordinates_error(tmp_path, variant):
    directory = runner.run_pipeline(load_run_config(SMALL, None, VARIANTS[variant]), tmp_path, "evaluate")
    scores = directory.read_json("evaluation.json")
    # Five balls fall in a game, and a catch or a miss counts 1. No constant action wins.
    if variant != "no neural guidance":
        assert scores["neural"]["mean"] > 1.5
    if variant != "plain neural":
        assert scores["mean"] > 0.5
        assert scores["perception"]["mae"] < 0.25
        assert scores["perception"]["f_mae"] < 0.25
        assert "x_player_4" in [variable.name for variable in load_agent(tmp_path).variables]


@pytest.mark.parametrize(
    ("settings", "moved"),
    [
        ([], {"convolutions", "encoder", "presence", "coordinates", "sizes"}),
        (["train.label_weight=0"], {"convolutions", "encoder", "coordinates"}),
        (["train.label_weight=0", "train.guidance=0"], {"convolutions", "encoder"}),
        (["train.perception_learning_rate=0"], set()),
    ],
)
def test_labels_guidance_and_reward_each_reach_their_part_of_the_cnn(tmp_path, settings, moved):
    config = load_run_config(
        SMALL, None, [*SHORT_RUN_OVERRIDES, "pretrain.batches=30", "pretrain.weight_decay=0", *settings]
    )
    directory = runner.run_pipeline(config, tmp_path, "train")
    before, after = (directory.read_tensors(f"{name}.safetensors") for name in ("pretrained", "backbone"))
    assert {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])} == moved


def test_reward_can_refine_the_fast_recipes_perception_too(tiny_config, tmp_path):
    tiny_config["train"] |= {"refine": True, "label_weight": 0, "guidance": 0, "environments": 8}
    directory = runner.run_pipeline(load_run_config(tiny_config | {"steps": 300}), tmp_path, "train")
    before, after = (directory.read_tensors(f"{name}.safetensors") for name in ("pretrained", "backbone"))
    assert not torch.equal(before["embed.weight"], after["embed.weight"])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (["backbone=heatmap"], "'heatmap' has no features"),
        (["symbolic=tree"], "'tree' imitates a neural actor on the variables"),
        (["symbolic=dsl", "train.inputs=variables", "train.actor=symbolic"], "'dsl' imitates a neural actor"),
    ],
)
def test_a_component_that_cannot_honor_a_setting_is_refused_with_the_reason(settings, reason):
    with pytest.raises(UserError, match=reason):
        load_run_config("Catch-v0", "paper", settings)
