import numpy as np
import pytest
import torch

import insight_toolkit
from insight_toolkit.api import Objects, Scene
from insight_toolkit.observations.pixels import create_backbone
from insight_toolkit.perception import online
from insight_toolkit.perception.trainer import make_examples
from insight_toolkit.pipeline.loading import load_labeled_clips, load_labeler
from insight_toolkit.runs import RunDirectory, artifacts
from insight_toolkit.runs.checkpoints import CheckpointManager


def make_trainer(directory):
    torch.manual_seed(0)
    config = directory.config
    config = config.model_copy(update={"train": config.train.model_copy(update={"label_every": 4})})
    labeler, (frames, labels) = load_labeler(directory), load_labeled_clips(directory)
    scene = Scene(*frames.shape[2:4], labeler.kinds, torch.device("cpu"))
    backbone = create_backbone(config, scene)
    recorded = make_examples(frames, labels, backbone)
    return backbone, online.OnlineDetectorTrainer(config, backbone, scene, labeler, recorded, seed=0)


def measure_recall_after_recoloring(directory):
    backbone, trainer = make_trainer(directory)
    directory.load_weights(artifacts.BACKBONE, backbone)
    frames, labels = load_labeled_clips(directory)
    for start in range(20):
        rows = slice(start, start + 2)
        trainer.sampler._clips = list(255 - frames[rows].numpy())
        trainer.sampler._labels = list(map(Objects, *(tensor[rows] for tensor in labels)))
        trainer.pop_metrics()
        trainer.update(progress=0.8)
    return trainer.pop_metrics()["found"]


def test_errors_raise_the_learning_rate_so_that_new_colors_are_learned(trained_run, monkeypatch):
    directory = RunDirectory.open(trained_run)
    recall = measure_recall_after_recoloring(directory)
    monkeypatch.setattr(online, "ERROR_RATE_LR_GAIN", 0)
    assert recall > measure_recall_after_recoloring(directory) + 0.2


def train_on_clips(trainer, clips):
    for clip in clips:
        for frame in clip:
            trainer.sampler.add_frames(np.stack([frame] * 8), stream=clip.tobytes())
        trainer.update(progress=0.5)


@pytest.mark.parametrize("capacity", [64, 1000])
def test_a_restored_trainer_continues_with_the_same_weights(tiny_config, tmp_path, monkeypatch, capacity):
    monkeypatch.setattr(online, "BUFFER_CAPACITY", capacity)
    insight_toolkit.run(tiny_config, tmp_path, until="label")
    directory = RunDirectory.open(tmp_path)
    clips = directory.read_arrays(artifacts.RECORDING)["frames"]
    backbone, trainer = make_trainer(directory)
    checkpoints = CheckpointManager(directory, "test", {"backbone": backbone})
    checkpoints.track(perception=trainer)
    for start in (0, 4):
        train_on_clips(trainer, clips[start : start + 4])
        checkpoints.save(start)
    state = trainer.state_dict()["trainer"]
    assert state["hard"]["count"] >= 4
    assert 0 < state["examples"]["data"].nbytes < clips[:8].nbytes / 10
    train_on_clips(trainer, clips[8:12])

    restored_backbone, restored = make_trainer(directory)
    checkpoints = CheckpointManager(directory, "test", {"backbone": restored_backbone})
    checkpoints.restore()
    checkpoints.track(perception=restored)
    train_on_clips(restored, clips[8:12])
    torch.testing.assert_close(restored_backbone.state_dict(), backbone.state_dict(), rtol=0, atol=0)
