"""Trains the detector during reinforcement learning, which reaches scenes that random play does not."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from insight_toolkit.api import Backbone, Objects, Scene
from insight_toolkit.config import RunConfig
from insight_toolkit.perception.labeling import Labeler
from insight_toolkit.perception.metrics import DetectionMetrics
from insight_toolkit.perception.trainer import DetectorTrainer, Examples, make_examples

CLIP_STEPS = 4
BUFFER_CAPACITY = 3000
MAX_BATCHES_PER_UPDATE = 8
ERROR_RATE_LR_GAIN = 12
"""The learning rate is multiplied by 1 plus this times the error rate on new examples. At the base rate, a
level in new colors stays half detected for hundreds of thousands of steps."""


class ClipSampler:
    """Samples short clips that cover about one frame in `interval`, and labels them with `labeler`."""

    def __init__(self, labeler: Labeler, interval: int, seed: int) -> None:
        self._labeler, self._interval = labeler, interval
        self.rng = np.random.default_rng(seed)
        self._open_clips: dict[Hashable, tuple[int, int, list[np.ndarray]]] = {}
        self._clips: list[np.ndarray] = []
        self._labels: list[Objects] = []

    def add_frames(
        self, frames: np.ndarray, active_mask: np.ndarray | None = None, stream: Hashable = None
    ) -> None:
        """Take the next `frames`, (envs, ...), of the vector environment `stream`, within `active_mask`."""
        if stream not in self._open_clips:
            if self.rng.random() * self._interval * CLIP_STEPS >= len(frames):
                return
            env_index = int(self.rng.integers(len(frames)))
            if active_mask is not None and not active_mask[env_index]:
                return
            self._open_clips[stream] = (env_index, len(frames), [])
        env_index, num_envs, clip_frames = self._open_clips[stream]
        if num_envs != len(frames):  # Environments were paused, so the indices have changed.
            del self._open_clips[stream]
            return
        clip_frames.append(frames[env_index].copy())
        if len(clip_frames) == CLIP_STEPS:
            del self._open_clips[stream]
            clip = np.stack(clip_frames)
            labels = self._labeler.label(clip)
            if not labels.presence.isnan().all():
                self._clips.append(clip)
                self._labels.append(labels)

    def __len__(self) -> int:
        return len(self._clips)

    def pop_clips(self) -> tuple[Tensor, Objects]:
        """Remove and return the finished clips' frames and labels, each starting with (clips, steps)."""
        frames = torch.from_numpy(np.stack(self._clips))
        labels = Objects(*(torch.stack(tensors) for tensors in zip(*self._labels, strict=True)))
        self._clips, self._labels = [], []
        return frames, labels


class OnlineDetectorTrainer:
    """Trains `backbone` on the `recorded` examples and on the clips that its `sampler` is given."""

    def __init__(
        self,
        config: RunConfig,
        backbone: Backbone,
        scene: Scene,
        labeler: Labeler,
        recorded: Examples,
        seed: int,
    ) -> None:
        self._options, self._backbone, self.labeler = config.train, backbone, labeler
        capacity = BUFFER_CAPACITY
        if self._options.label_source == "recording":
            capacity = config.pretrain.count_training_examples(recorded.size)
            recorded = Examples(*(tensor[:capacity] for tensor in recorded))
        self.trainer = DetectorTrainer(backbone, scene, config.pretrain, recorded, capacity)
        self.sampler = ClipSampler(labeler, self._options.label_every, seed)
        self._metrics = DetectionMetrics(scene)

    def get_learning_rate(self, progress: float) -> float:
        return self._options.perception_learning_rate * (1 - 0.9 * progress)

    def update(self, progress: float) -> None:
        """Evaluate on the new clips, then train for more batches the more errors there were."""
        if not self.sampler:
            return
        examples = make_examples(*self.sampler.pop_clips(), self._backbone)
        error_count = self.trainer.mine_hard_examples(examples, self._metrics)
        if self._options.label_source == "agent":
            self.trainer.add_examples(examples)
        # In end-to-end training, the label loss is part of the algorithm's loss.
        if self._options.perception_learning_rate and not self._options.refine:
            rate = self.get_learning_rate(progress) * (1 + ERROR_RATE_LR_GAIN * error_count / examples.size)
            for _ in range(min(1 + error_count, MAX_BATCHES_PER_UPDATE)):
                self.trainer.train_batch(self._options.label_batch_size, rate)

    def pop_metrics(self) -> dict[str, float]:
        """Return the detection metrics on the clips since the previous call."""
        metrics, self._metrics = self._metrics, DetectionMetrics(self._metrics.scene)
        return metrics.compute_summary()

    def state_dict(self) -> dict[str, Any]:
        """Clips in progress are omitted, because a resumed run resets its environments."""
        return {"trainer": self.trainer.state_dict(), "sampler": self.sampler.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.trainer.load_state_dict(state["trainer"])
        self.sampler.rng.bit_generator.state = state["sampler"]
