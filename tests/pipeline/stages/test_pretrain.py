import pytest
import torch

import insight_toolkit
from insight_toolkit.progress import Progress
from insight_toolkit.runs import RunDirectory, artifacts, checkpoints


class InterruptingProgress(Progress):
    def update(self, done, total, unit, score=None):
        if (done, unit) == (32, "batches"):
            raise KeyboardInterrupt


class RecordingProgress(Progress):
    def __init__(self):
        self.batches = []

    def update(self, done, total, unit, score=None):
        self.batches.append(done)


def test_an_interrupted_stage_ends_with_the_weights_of_an_uninterrupted_one(
    tiny_config, tmp_path, monkeypatch
):
    config = tiny_config | {"record": {"clips": 8}, "pretrain": {"batches": 50, "batch_size": 8}}
    insight_toolkit.run(config, tmp_path / "expected", until="pretrain")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "INTERVAL_SECONDS", 0)
        insight_toolkit.run(config, tmp_path / "resumed", until="pretrain", progress=InterruptingProgress())
    insight_toolkit.run(
        config, tmp_path / "resumed", until="pretrain", progress=(progress := RecordingProgress())
    )
    assert progress.batches == [32, 48]
    expected, resumed = (
        RunDirectory.open(tmp_path / name).read_tensors(artifacts.PRETRAINED)
        for name in ("expected", "resumed")
    )
    torch.testing.assert_close(resumed, expected, rtol=0, atol=0)
