"""The backbone of a run with `observation: objects`. It reads the environment's boxes, and learns nothing."""

import torch
from torch import Tensor, nn

from insight_toolkit import api
from insight_toolkit.api.packing import unpack_objects


class GivenObjects(api.Backbone):
    def __init__(self, options: api.Options, scene: api.Scene) -> None:
        super().__init__()
        self._slot_count = sum(kind.capacity for kind in scene.kinds)
        self.placeholder = nn.Parameter(torch.zeros(1))  # An optimizer rejects an empty list of parameters.

    def forward(self, frames: Tensor) -> api.Objects:
        return unpack_objects(frames, self._slot_count)

    def loss(self, frames: Tensor, labels: api.Objects) -> Tensor:
        return 0 * self.placeholder.sum()
