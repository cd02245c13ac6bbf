"""Lets the reward and guidance losses train the backbone (INSIGHT, Algorithm 1), for any algorithm."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor, nn

from insight_toolkit.api import Rollout
from insight_toolkit.common.devices import get_cpu_count, limit_torch_threads
from insight_toolkit.observations.encoder import EncoderInput, ObservationEncoder
from insight_toolkit.perception.trainer import DetectorTrainer

MAX_GRADIENT_NORM = 0.5


@contextmanager
def reencode_rollout(
    encoder: ObservationEncoder,
    trainer: DetectorTrainer,
    rollout: Rollout,
    inputs: list[EncoderInput],
    learning_rate: float,
) -> Iterator[Rollout]:
    """Yield `rollout` with a `batch` method that encodes its `inputs` again, with gradients.

    The algorithm's backward pass accumulates gradients in the backbone. They are applied before the next
    batch, so the backbone takes one step for each of the algorithm's.
    """
    all_inputs = EncoderInput(*map(torch.cat, zip(*inputs, strict=True)))

    def step_backbone() -> None:
        nn.utils.clip_grad_norm_(encoder.backbone.parameters(), MAX_GRADIENT_NORM, foreach=True)
        trainer.apply_gradients(learning_rate)

    def encode_rows(rows: Tensor) -> Tensor:
        step_backbone()
        return encoder.forward(EncoderInput(*(tensor.index_select(0, rows) for tensor in all_inputs))).state

    # The emulators are idle during the update, and these batches are large enough for several threads.
    with limit_torch_threads(get_cpu_count()):
        yield replace(rollout, look=encode_rows)
        step_backbone()
