"""Encoders for uint8 images of 28 x 28."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from insight_toolkit.dsl.perception import Perception


def make_published_perception(symbols: int) -> Perception:
    """Build the authors' network, with `symbols` outputs."""
    encoder = nn.Sequential(
        Rescale(low=-1.0),
        *(nn.Conv2d(1, 12, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(12, 16, 5), nn.MaxPool2d(2), nn.ReLU()),
        nn.Flatten(),
        *(nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU()),
    )
    encoder.to(memory_format=torch.channels_last)
    return Perception(encoder, 84, symbols)


def make_default_perception(symbols: int) -> Perception:
    """Build a strided network with batch normalization, augmentation and `symbols` outputs."""
    encoder = nn.Sequential(
        Rescale(low=0.0),
        RandomAffine(),
        *_make_conv_block(1, 16, kernel=5, stride=2, padding=2),
        *_make_conv_block(16, 32, kernel=3, stride=2, padding=1),
        *_make_conv_block(32, 48, kernel=3, stride=1, padding=0),
        nn.Flatten(),
        *(nn.Linear(48 * 5 * 5, 128, bias=False), nn.BatchNorm1d(128), nn.ReLU(inplace=True)),
    )
    encoder.to(memory_format=torch.channels_last)
    return Perception(encoder, 128, symbols)


def _make_conv_block(
    in_channels: int, out_channels: int, kernel: int, stride: int, padding: int
) -> list[nn.Module]:
    convolution = nn.Conv2d(in_channels, out_channels, kernel, stride, padding, bias=False)
    return [convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)]


class Rescale(nn.Module):
    """Scales uint8 images to [`low`, 1], and adds a channel axis."""

    def __init__(self, low: float) -> None:
        super().__init__()
        self.low = low

    def forward(self, images: Tensor) -> Tensor:
        return images[:, None] * ((1 - self.low) / 255) + self.low


class RandomAffine(nn.Module):
    """Applies a small random affine transform to each image, in training mode only."""

    def forward(self, images: Tensor) -> Tensor:
        if not self.training:
            return images
        noise = torch.empty(len(images), 2, 3, device=images.device).uniform_(-0.13, 0.13)
        transform = torch.eye(2, 3, device=images.device) + noise
        grid = functional.affine_grid(transform, list(images.shape), align_corners=False)
        return functional.grid_sample(images, grid, align_corners=False)
