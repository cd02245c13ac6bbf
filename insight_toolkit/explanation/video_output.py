"""Selects the file and the encoder of a run's video."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import IO

from insight_toolkit.common.files import FileStore
from insight_toolkit.common.video import VideoEncoder, encode_gif, get_video_encoder
from insight_toolkit.explanation.outputs import check_output, check_overwrite, write_output
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.artifacts import VIDEO


def write_video_file(
    directory: RunDirectory,
    path: Path | None,
    force: bool,
    record_video: Callable[[VideoEncoder, IO[bytes]], float],
) -> tuple[Path, float]:
    """Record to `path`, by default the run's play.gif. Return the path and the result of `record_video`.

    Raises `UserError` for an unknown suffix, or if a file of the user's would be overwritten without `force`.
    """
    if path is None:
        check_output(directory, VIDEO, force)
        reward = record_video(encode_gif, buffer := io.BytesIO())
        return write_output(directory, VIDEO, buffer.getvalue()), reward
    path, encode = path.expanduser(), get_video_encoder(path)
    check_overwrite(path, force)
    with FileStore(path.parent).open_for_writing(path.name) as file:
        return path, record_video(encode, file)
