"""Trains the backbone to detect the labeled objects in the recording."""

import logging
import math

import torch

from insight_toolkit.api import Scene
from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.devices import limit_torch_threads, resolve_device
from insight_toolkit.common.errors import DivergenceError
from insight_toolkit.observations.encoder import ObservationEncoder
from insight_toolkit.observations.pixels import create_backbone
from insight_toolkit.perception.labeling.catalog import ClassCatalog
from insight_toolkit.perception.metrics import DetectionMetrics
from insight_toolkit.perception.trainer import DetectorTrainer, Examples, calibrate_backbone, make_examples
from insight_toolkit.pipeline.loading import load_gauges, load_labeled_clips
from insight_toolkit.progress import get_progress
from insight_toolkit.runs import RunDirectory, artifacts
from insight_toolkit.runs.checkpoints import CheckpointManager

logger = logging.getLogger(__name__)

MINING_INTERVAL_BATCHES = 16


@limit_torch_threads(1)
def run_stage(directory: RunDirectory) -> None:
    config, options = directory.config, directory.config.pretrain
    frames, labels = load_labeled_clips(directory)
    kinds = artifacts.read_model(directory, artifacts.CATALOG, ClassCatalog).kinds
    scene = Scene(frames.shape[2], frames.shape[3], kinds, resolve_device(config.device))
    backbone = create_backbone(config, scene)
    calibrate_backbone(backbone, scene, options, frames, labels)
    examples = make_examples(frames, labels, backbone)
    # The validation split is contiguous, because neighboring frames are nearly equal.
    training_count = options.count_training_examples(examples.size)
    training_examples = Examples(*(tensor[:training_count] for tensor in examples))
    trainer = DetectorTrainer(backbone, scene, options, training_examples, training_count)

    checkpoints = CheckpointManager(directory, "pretrain", {"backbone": backbone})
    first_batch = checkpoints.restore() or 0
    checkpoints.track(trainer=trainer)
    for batch in range(first_batch, options.batches):
        progress = (batch + 1) / options.batches
        # A linear warm-up, then a cosine decay.
        rate = options.learning_rate * min(20 * progress, 1.0) * (1.02 + math.cos(math.pi * progress)) / 2
        loss = trainer.train_batch(options.batch_size, rate)
        if batch % MINING_INTERVAL_BATCHES == 0:
            if not loss.isfinite():
                raise DivergenceError("pretrain")
            get_progress().update(batch, options.batches, "batches")
            if progress > 0.3:
                sample = examples.select(torch.randint(training_count, (4 * options.batch_size,)))
                trainer.mine_hard_examples(sample, DetectionMetrics(scene))
        if checkpoints.is_due:
            checkpoints.save(batch + 1)

    metrics = DetectionMetrics(scene)
    for rows in torch.arange(min(training_count, examples.size - 1), examples.size).split(options.batch_size):
        trainer.mine_hard_examples(examples.select(rows), metrics)
    directory.write_tensors(artifacts.PRETRAINED, backbone.state_dict())
    directory.log_metrics("pretrain", **metrics.compute_summary())
    logger.info("On held-out frames, %s.", metrics)
    checkpoints.clear()


def validate_config(directory: RunDirectory) -> None:
    """Raise `UserError` for an invalid `variables.exclude`. This is the first stage that has the names."""
    if directory.config.variables.exclude:
        env_info = artifacts.read_model(directory, artifacts.ENV_INFO, EnvInfo)
        kinds = artifacts.read_model(directory, artifacts.CATALOG, ClassCatalog).kinds
        ObservationEncoder(directory.config, env_info, kinds, torch.device("cpu"), load_gauges(directory))
