"""Encodes a sequence of images as a video file."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import av
from PIL import Image

from insight_toolkit.common.errors import UserError

type VideoEncoder = Callable[[Iterator[Image.Image], IO[bytes], int], None]
"""Takes images of equal, even width and height, the file, and the number of images in a second."""


def get_video_encoder(path: Path) -> VideoEncoder:
    """Return the encoder for the suffix of `path`. Raises `UserError` unless it is .gif or .mp4."""
    if encode := {".gif": encode_gif, ".mp4": encode_mp4}.get(path.suffix.lower()):
        return encode
    raise UserError(f"The video format of {path} is unknown. The suffix must be .gif or .mp4.")


def encode_gif(images: Iterator[Image.Image], file: IO[bytes], frame_rate: int) -> None:
    frames = (image.quantize(64, Image.Quantize.FASTOCTREE) for image in images)
    duration_ms = max(2, round(100 / frame_rate)) * 10  # Browsers slow down anything under 20 ms.
    next(frames).save(
        file, "GIF", save_all=True, optimize=True, append_images=frames, duration=duration_ms, loop=0
    )


def encode_mp4(images: Iterator[Image.Image], file: IO[bytes], frame_rate: int) -> None:
    """Write H.264 in the pixel format yuv420p, which browsers play."""
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", frame_rate, pix_fmt="yuv420p")
        for index, image in enumerate(images):
            if index == 0:
                stream.cctx.width, stream.cctx.height = image.size
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
