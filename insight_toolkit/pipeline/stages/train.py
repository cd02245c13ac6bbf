"""Trains the neural actor on reward."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from torch import nn

from insight_toolkit.agent import load_feature_state
from insight_toolkit.api import Algorithm, Kind, SymbolicLearner
from insight_toolkit.api.spaces import EnvInfo
from insight_toolkit.common.devices import resolve_device
from insight_toolkit.observations.encoder import ObservationEncoder
from insight_toolkit.perception.online import OnlineDetectorTrainer
from insight_toolkit.perception.trainer import make_examples
from insight_toolkit.pipeline.loading import create_learner, load_gauges, load_labeled_clips, load_labeler
from insight_toolkit.runs import RunDirectory, artifacts
from insight_toolkit.runs.checkpoints import CheckpointManager
from insight_toolkit.runs.migrations import read_stage_record
from insight_toolkit.training.teacher import train_teacher

logger = logging.getLogger(__name__)


def run_stage(directory: RunDirectory) -> None:
    config, labeler = directory.config, load_labeler(directory)
    env_info = artifacts.read_model(directory, artifacts.ENV_INFO, EnvInfo)
    gauges = load_gauges(directory)
    if config.variables.style == "relational":
        artifacts.write_gauges(directory, gauges)
        logger.info("Gauges: %s.", ", ".join(gauge.name for gauge in gauges) or "none")
    encoder = ObservationEncoder(config, env_info, labeler.kinds, resolve_device(config.device), gauges)
    backbone = encoder.backbone
    directory.load_weights(artifacts.PRETRAINED, backbone)
    load_feature_state(directory, encoder)  # It has one if a finished run is continued.
    algorithm: Algorithm = create_learner(directory, "algorithm", encoder.task)
    symbolic: SymbolicLearner = create_learner(directory, "symbolic", encoder.task)
    modules = {"backbone": backbone, "algorithm": algorithm, "symbolic": symbolic}
    checkpoints = CheckpointManager(directory, "train", modules)
    step = 0
    if position := checkpoints.restore() or _load_final_state(directory, modules):
        step = position["step"]
        has_trained = directory.has_file(artifacts.OBJECT_CLASSES)
        kinds = artifacts.read_object_classes(directory) if has_trained else labeler.kinds
        labeler.load_state_dict(_apply_class_names(position["labeller"], kinds))
        logger.info("Resuming from step %s.", f"{step:,}")
    recorded = make_examples(*load_labeled_clips(directory), backbone)
    perception = OnlineDetectorTrainer(config, backbone, encoder.scene, labeler, recorded, config.seed + step)
    del recorded  # The trainer has copied what it needs from these frames.

    has_rewards = directory.has_file(artifacts.REWARD_STATE)  # It has them if a finished run is continued.
    reward_state = directory.read_json(artifacts.REWARD_STATE) if has_rewards else None
    log_metrics = partial(directory.log_metrics, "train")
    reward_transform = train_teacher(
        config, encoder, algorithm, symbolic, perception, step, checkpoints, log_metrics, reward_state
    )

    directory.write_json(artifacts.REWARD_STATE, reward_transform.state_dict())
    artifacts.write_object_classes(directory, labeler.kinds)
    directory.write_tensors(artifacts.BACKBONE, backbone.state_dict())
    if feature_state := encoder.state_dict():
        directory.write_tensors(artifacts.FEATURES, feature_state)
    directory.write_tensors(artifacts.ALGORITHM, algorithm.state_dict())
    directory.write_tensors(artifacts.SYMBOLIC, symbolic.state_dict())
    directory.write_json(artifacts.LABELER_STATE, labeler.state_dict())


def _load_final_state(directory: RunDirectory, modules: Mapping[str, nn.Module]) -> dict[str, Any] | None:
    """If a finished run is being continued, load its final weights and return the position that they have."""
    record = read_stage_record(directory, artifacts.get_stage_record_name("train-started"))
    if not record or not record.continued_from:
        return None
    names = {"backbone": artifacts.BACKBONE, "algorithm": artifacts.ALGORITHM, "symbolic": artifacts.SYMBOLIC}
    for key, module in modules.items():
        directory.load_weights(names[key], module)
    logger.info("There is no training checkpoint, so the final weights continue with a new optimizer.")
    step = round(record.continued_from * (1 - directory.config.extract.share))
    return {"step": step, "labeller": directory.read_json(artifacts.LABELER_STATE)}


def _apply_class_names(state: dict[str, Any], kinds: Sequence[Kind]) -> dict[str, Any]:
    """Return the labeler's `state` with the names of `kinds`, which may have been renamed since."""
    classes = zip(state["catalogue"]["things"].items(), kinds, strict=True)
    renamed = {name if kind.spare else kind.name: spec for (name, spec), kind in classes}
    return state | {"catalogue": state["catalogue"] | {"things": renamed}}
