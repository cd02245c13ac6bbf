"""Finds the image in an observation, and converts it to uint8 (height, width, channels)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

MIN_IMAGE_SIDE = 16
"""A smaller array is a state matrix or a grid of codes, unless it is uint8 with channels last."""
MAX_CHANNELS = 48
"""A stack of 16 RGB frames."""
MIN_STACK_SHIFTS = 2
"""One change can look like a shift by chance: a blue object that appears on a black RGB frame."""


@dataclass(frozen=True)
class ImageLayout:
    """An image of the Box `space`, found at the Dict keys or Tuple indices `path` of an observation."""

    space: spaces.Box
    path: tuple[str | int, ...] = ()
    height_axis: int = 0
    """The width axis follows it. All other axes hold channels or stacked frames."""

    @property
    def size(self) -> tuple[int, ...]:
        return self.space.shape[self.height_axis : self.height_axis + 2]

    @property
    def channel_shape(self) -> tuple[int, ...]:
        return self.space.shape[: self.height_axis] + self.space.shape[self.height_axis + 2 :]

    @property
    def _is_stack_last(self) -> bool:
        return self.height_axis == 0 and len(self.channel_shape) == 2 and self.channel_shape[0] in (1, 3)

    def get_frame_channel_counts(self) -> tuple[int, ...]:
        """Return the numbers of channels that one frame may have if the image is a frame stack."""
        if len(self.channel_shape) == 2:
            return (self.channel_shape[0 if self._is_stack_last else 1],)
        return (3, 1) if np.prod(self.channel_shape) in range(6, MAX_CHANNELS + 1, 3) else (1,)

    def read(self, observation: Any) -> np.ndarray:
        """Return uint8 (height, width, channels), with the channels of stacked frames concatenated.

        Raises `ValueError` if `observation` does not match the space.
        """
        try:
            for key in self.path:
                observation = observation[key]
        except (LookupError, TypeError):
            raise ValueError(f"has no entry {list(self.path)}, unlike its observation_space") from None
        image = np.asarray(observation)
        if image.shape != self.space.shape and (self.height_axis or image.ndim not in (2, 3)):
            actual = image.shape or type(observation).__name__
            raise ValueError(f"must be an array of shape {self.space.shape}, not {actual}")
        if self.height_axis:
            image = np.moveaxis(image, (self.height_axis, self.height_axis + 1), (0, 1))
        elif self._is_stack_last:
            image = image.swapaxes(2, 3)
        image = image.reshape(*image.shape[:2], -1)
        return image if image.dtype == np.uint8 else self._rescale(image)

    def _rescale(self, image: np.ndarray) -> np.ndarray:
        low, high = float(self.space.low.min()), float(self.space.high.max())
        if not np.isfinite(high - low):
            low, high = 0, 255
        minimum, maximum = float(image.min()), float(image.max())
        tolerance = (high - low) / 1024
        if not low - tolerance <= minimum <= maximum <= high + tolerance:
            raise ValueError(
                f"has values from {minimum:g} to {maximum:g}, outside [{low:g}, {high:g}]. "
                "Declare the range of its pixels in observation_space"
            )
        # Wrappers that divide by 255 often leave the bounds of the space unchanged.
        if (low, high) == (0, 255) and image.dtype.kind == "f" and maximum <= 1:
            high = 1
        return np.rint((image.astype(np.float32) - low) * (255 / (high - low))).astype(np.uint8)


def is_plain_image(space: gym.Space) -> bool:
    """Return whether `space` is uint8 (height, width), with an optional last axis of 1, 3 or 4 channels."""
    is_uint8 = isinstance(space, spaces.Box) and space.dtype == np.uint8
    shape = space.shape or ()
    return is_uint8 and len(shape) >= 2 and shape[2:] in ((), (1,), (3,), (4,))


def find_images(space: gym.Space, path: tuple[str | int, ...] = ()) -> Iterator[ImageLayout]:
    """Yield each image in `space`, searching Dict and Tuple spaces recursively."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        items = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, subspace in items:
            yield from find_images(subspace, (*path, key))
    elif isinstance(space, spaces.Box) and is_plain_image(space) and not path:
        yield ImageLayout(space)
    elif isinstance(space, spaces.Box) and 2 <= len(shape := space.shape) <= 4:
        layout = ImageLayout(space, path, max(range(len(shape) - 1), key=lambda i: min(shape[i : i + 2])))
        if (
            min(layout.size) >= MIN_IMAGE_SIDE
            and np.prod(layout.channel_shape) <= MAX_CHANNELS
            and layout.get_frame_channel_counts()[0] <= 4
            and space.low.min() < space.high.max()
        ):
            yield layout


def is_padded_stack(image: np.ndarray, frame_channels: int) -> bool:
    """Return whether `image` looks like a frame stack after a reset: one frame, padded by copies or zeros."""
    frames = [frame for frame in np.split(image, image.shape[2] // frame_channels, 2) if frame.any()]
    return all(np.array_equal(frame, frames[0]) for frame in frames)


def find_newest_frame(
    first_image: np.ndarray,
    transitions: Sequence[tuple[np.ndarray, np.ndarray]],
    channel_counts: Sequence[int],
) -> slice:
    """Return the channels that hold the newest frame, or all of them if the images are not a frame stack.

    A stack shifts by one frame at each step, which also shows its order. `transitions` are pairs of
    consecutive images that differ, `first_image` follows a reset, and a frame has one of `channel_counts`.
    Raises `ValueError` if the channels are neither a stack nor colors.
    """
    for count in channel_counts if len(transitions) >= MIN_STACK_SHIFTS else ():
        if all(np.array_equal(old[..., count:], new[..., :-count]) for old, new in transitions):
            return slice(-count, None)
        if all(np.array_equal(old[..., :-count], new[..., count:]) for old, new in transitions):
            return slice(count)
    # No shift is visible on a static screen, or where frames are skipped after stacking.
    total = first_image.shape[2]
    if total == 3 or (total == 4 and np.ptp(first_image[..., 3]) == 0):
        return slice(None)
    for count in sorted(channel_counts):
        if is_padded_stack(first_image, count):
            return slice(-count, None)
    if total == 4:
        return slice(None)
    raise ValueError(f"has {total} channels, and is not grayscale, RGB, RGBA or a stack of frames")
