"""Whole runs on a GPU, and agents that move between it and the CPU."""

import math

import numpy as np
import pytest
import torch
from processes import SHORT_RUN_OVERRIDES

import insight_toolkit
from insight_toolkit.agent import Agent
from insight_toolkit.pipeline.scoring import ScoringProtocol
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.zoo import ZOO

pytestmark = pytest.mark.cuda

DEVICE = "cuda"
SMALL_CNN = {"name": "paper_cnn", "options": {"side": 16, "channels": 4, "hidden": 16}}
SHORT = {"steps": 2000, "pretrain": {"batches": 5}, "train": {"environments": 8, "horizon": 32}}
VARIANTS = {
    "pqn": {"algorithm": "pqn"},
    "tree": {"symbolic": "tree"},
    "dsl": {"symbolic": "dsl"},
    "drafts": {"symbolic": {"options": {"rounds": {25: 2}, "drafts": 1, "exchanges": 1}}},
    "paper": {"recipe": "paper", "backbone": SMALL_CNN},
    "refined": {"train": SHORT["train"] | {"refine": True}},
    "no guidance": {"train": SHORT["train"] | {"actor": "symbolic"}},
}


def test_a_run_learns_and_plays_the_same_on_the_cpu(tiny_config, tmp_path):
    directory = insight_toolkit.run(tiny_config | {"device": DEVICE}, tmp_path)
    scores = directory.read_json("evaluation.json")
    assert scores["mean"] >= 4
    assert (
        ScoringProtocol.for_agent(insight_toolkit.load(tmp_path)).score_policy().returns == scores["returns"]
    )


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_component_runs_to_a_report(variant, tiny_config, tmp_path):
    directory = insight_toolkit.run(
        tiny_config | SHORT_RUN_OVERRIDES | SHORT | VARIANTS[variant] | {"device": DEVICE}, tmp_path
    )
    assert math.isfinite(directory.read_json("evaluation.json")["mean"])
    assert directory.has_file("report.html")


@pytest.mark.parametrize("game", sorted(path.name for path in ZOO.iterdir()))
def test_a_shipped_agent_plays_as_it_does_on_the_cpu(game):
    directory = RunDirectory.open(f"zoo:{game}")
    on_cpu, on_gpu = (Agent(directory, torch.device(name)).watch(300, games=2) for name in ("cpu", DEVICE))
    np.testing.assert_array_equal(on_gpu.actions, on_cpu.actions)
    np.testing.assert_allclose(on_gpu.variables, on_cpu.variables, atol=1e-4)
