"""The fill of each bar, and the number of icons in each row."""

import torch
from torch import Tensor

from insight_toolkit.api import Scene, Variable
from insight_toolkit.api.perception import Gauge
from insight_toolkit.api.task import Phrases, Unit
from insight_toolkit.observations.features.base import FeatureExtractor, FeatureInput, format_range

BLINK_TIMEOUT_STEPS = 4
"""A gauge that disappears keeps its value for this many steps, because gauges blink as a warning."""


def _make_variable(gauge: Gauge) -> Variable:
    is_bar, label = gauge.style == "bar", gauge.name.replace("_", " ")
    noun = f"the {label} gauge"
    position = f"at x={gauge.left}, y={gauge.top}"
    definition = f"the fill of the bar {position}" if is_bar else f"the number of icons in the row {position}"
    return Variable(
        name := f"gauge_{gauge.name}",
        "gauge",
        name,
        f"{' '.join(gauge.description.split()) or definition}, from 0 to {gauge.capacity}",
        gauge.capacity / 2,
        gauge.capacity / 2,
        noun=noun,
        unit=Unit(resolution=0.01 if is_bar else 1),
        phrases=Phrases(
            noun,
            (f"{noun} is lower", f"{noun} is higher"),
            (f"{noun} is low", f"{noun} is high"),
            format_range,
        ),
        effects=(f"act when {noun} is low", f"act when {noun} is high"),
        conditions=(f"when {noun} is low", f"when {noun} is high"),
        full_scale=float(gauge.capacity),
    )


class GaugeFeatures(FeatureExtractor):
    """`gauge_NAME` for each of `scene.gauges`. Its state is their values, then their remaining timeouts."""

    def __init__(self, scene: Scene) -> None:
        gauges, device = scene.gauges, scene.device
        self.variables = tuple(map(_make_variable, gauges))
        self.reading_size, self.state_size = len(gauges), 2 * len(gauges)
        pixels = [
            (row * scene.width + column, index)
            for index, gauge in enumerate(gauges)
            for row in range(gauge.top, gauge.top + gauge.height)
            for column in range(gauge.left, gauge.left + gauge.width)
        ]
        pixel_indices, gauge_indices = torch.tensor(pixels, dtype=torch.long).reshape(-1, 2).to(device).T
        colors = torch.tensor([list(bytes.fromhex(gauge.color[1:])) for gauge in gauges], device=device)
        # Channels come first, so that the comparisons run over contiguous memory.
        self._byte_indices = (3 * pixel_indices + torch.arange(3, device=device)[:, None]).flatten()
        self._colors = colors.reshape(-1, 3)[gauge_indices].T.to(torch.uint8).contiguous()
        self._membership = torch.eye(len(gauges), device=device)[gauge_indices]
        self._areas = self._membership.sum(0)
        self._unit_pixels = torch.tensor([float(gauge.unit_pixels) for gauge in gauges], device=device)
        self._capacities = torch.tensor([float(gauge.capacity) for gauge in gauges], device=device)
        self._is_bar = torch.tensor([gauge.style == "bar" for gauge in gauges], device=device).bool()

    def read_frames(self, frames: Tensor, previous_positions: Tensor) -> Tensor:
        """Return each gauge's count of pixels with its color, in units of `Gauge.unit_pixels`."""
        pixels = frames.flatten(1).gather(1, self._byte_indices.expand(len(frames), -1))
        red, green, blue = (pixels.unflatten(1, self._colors.shape) ^ self._colors).unbind(1)
        mismatches = (red | green | blue).clamp_(max=1).float()
        values = torch.addmm(self._areas, mismatches, self._membership, alpha=-1).div_(self._unit_pixels)
        return values.where(self._is_bar, values.round()).minimum(self._capacities)

    def update_state(self, inputs: FeatureInput) -> Tensor:
        values, timeouts = inputs.state.tensor_split(2, 1)
        is_visible = inputs.readings > 0
        values = inputs.readings.where(is_visible, values * timeouts.sign())
        return torch.cat([values, (timeouts - 1).relu_().masked_fill_(is_visible, BLINK_TIMEOUT_STEPS)], 1)

    def forward(self, inputs: FeatureInput) -> Tensor:
        return inputs.state[:, : self.reading_size]
