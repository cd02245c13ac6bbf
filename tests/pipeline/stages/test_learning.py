import json

import pytest

from insight_toolkit.pipeline import runner
from insight_toolkit.pipeline.stages.extract import split_long_rounds
from insight_toolkit.pipeline.validation import load_run_config
from insight_toolkit.progress import Progress
from insight_toolkit.runs import RunDirectory, checkpoints


def test_a_run_learns_a_small_winning_formula_from_pixels(trained_run):
    scores = json.loads((trained_run / "evaluation.json").read_text())
    assert scores["mean"] >= 4 > 1 > scores["constant"]["mean"]
    assert scores["neural"]["mean"] >= 4
    assert scores["terms"] <= 25
    assert scores["policy"] == (trained_run / "policy.txt").read_text()
    assert scores["perception"]["found"] > 0.98


def test_perception_is_tested_on_new_frames_during_training(trained_run):
    lines = [line for line in RunDirectory.open(trained_run).read_metrics() if line["stage"] == "train"]
    assert lines
    assert all(line["frames"] > 0 and line["error_px"] < 2 for line in lines)


def test_perception_learns_from_the_agents_own_episodes(tiny_config, tmp_path):
    tiny_config["pretrain"]["batches"] = 0
    tiny_config["pretrain"]["batch_size"] = 16
    tiny_config["train"] |= {"label_every": 32, "perception_learning_rate": 0.01}
    directory = runner.run_pipeline(load_run_config(tiny_config | {"steps": 28_000}), tmp_path, "train")
    before, *_, after = directory.read_metrics()
    assert before["found"] < 0.1
    assert after["found"] > 0.7  # Four seeds give 0.77 to 0.98.


class InterruptingProgress(Progress):
    def __init__(self, stage, steps):
        self.interrupted_stage, self.steps, self.reported = stage, steps, []

    def start(self, stage):
        self.stage = stage

    def update(self, done, total, unit, score=None):
        if self.stage == self.interrupted_stage:
            self.reported.append(done)
            if done > self.steps:
                raise KeyboardInterrupt


@pytest.mark.parametrize("stage", ["train", "extract"])
def test_an_interrupted_stage_resumes_from_its_checkpoint(run_copy, monkeypatch, stage):
    monkeypatch.setattr(checkpoints, "INTERVAL_SECONDS", 0)
    for stale in [run_copy / f"stamps/{stage}.json", *run_copy.glob("*checkpoint*")]:
        stale.unlink()
    config = RunDirectory.open(run_copy).config
    with pytest.raises(KeyboardInterrupt):
        runner.run_pipeline(config, run_copy, stage, InterruptingProgress(stage, 7000))
    resumed = InterruptingProgress(stage, 0)
    with pytest.raises(KeyboardInterrupt):
        runner.run_pipeline(config, run_copy, stage, resumed)
    assert resumed.reported[0] > 4000


def test_a_long_extraction_takes_more_rounds_and_not_longer_ones():
    assert split_long_rounds([50, 25], 200_000) == [50, 25]
    assert split_long_rounds([50, 25], 500_000) == [50, 50, 50, 25, 25, 25]
