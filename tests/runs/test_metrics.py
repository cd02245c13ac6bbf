"""The writers that mirror metrics.jsonl. Weights & Biases runs offline."""

import pytest

from insight_toolkit.common.errors import UserError
from insight_toolkit.config import RunConfig
from insight_toolkit.runs import RunDirectory, metrics


def read_events(path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    accumulator = events.EventAccumulator(str(path / "tensorboard")).Reload()
    return {
        tag: [(event.step, event.value) for event in accumulator.Scalars(tag)]
        for tag in accumulator.Tags()["scalars"]
    }


def test_tensorboard_has_each_row_once_and_no_invalidated_row(tmp_path):
    pytest.importorskip("tensorboard")
    directory = RunDirectory.create(tmp_path, RunConfig(env="ALE/Pong-v5", tensorboard=True))
    for stage, step in (("train", 100), ("train", 200), ("extract", 8)):
        with directory.mirror_metrics():
            directory.log_metrics(stage, step=step, score=step / 8, note="text", absent=None)
    assert read_events(tmp_path) == {"train/score": [(100, 12.5), (200, 25)], "extract/score": [(8, 1)]}
    metrics.remove_rows(directory, {"extract"})
    with directory.mirror_metrics():
        assert read_events(tmp_path) == {"train/score": [(100, 12.5), (200, 25)]}


@pytest.fixture
def wandb(tmp_path, monkeypatch):
    for name in ("DIR", "CONFIG_DIR", "CACHE_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    module = pytest.importorskip("wandb")
    yield module
    module.teardown()


@pytest.mark.slow
def test_wandb_receives_the_settings_all_rows_and_the_final_score(wandb, run_copy, tmp_path, monkeypatch):
    rows, log = [], wandb.Run.log
    monkeypatch.setattr(
        wandb.Run, "log", lambda run, row: (rows.append((run.config["env"], row)), log(run, row))
    )
    directory = RunDirectory(run_copy, RunDirectory.open(run_copy).config.model_copy(update={"wandb": True}))
    with directory.mirror_metrics():
        directory.log_metrics("extract", step=10**6, new_score=1.5, absent=None)
    assert len(rows) == len(directory.read_metrics()) + 1
    assert rows[-2] == ("Catch-v0", {"extract/step": 10**6, "extract/new_score": 1.5})
    assert rows[-1][1]["evaluate/score"] == directory.read_json("evaluation.json")["mean"]
    [stored] = tmp_path.glob("wandb/offline-run-*/*.wandb")
    assert b"extract/new_score" in stored.read_bytes()


def test_a_wandb_failure_is_a_user_error(wandb, tmp_path, monkeypatch):
    def raise_usage_error(**keywords):
        raise wandb.errors.UsageError("No API key configured.")

    monkeypatch.setattr(wandb, "init", raise_usage_error)
    directory = RunDirectory.create(tmp_path / "run", RunConfig(env="ALE/Pong-v5", wandb=True))
    with pytest.raises(UserError, match=r"No API key.*\n.*wandb login"), directory.mirror_metrics():
        pass
