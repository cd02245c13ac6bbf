"""Writes the explanation, the report and the video without overwriting the user's own files.

A run directory's outputs are always replaced. A zoo agent's are written to the working directory, where each
ends with a checksum of its content, so that an unmodified output can be told from any other file.
"""

import hashlib
import os
from pathlib import Path

from insight_toolkit.common.errors import UserError
from insight_toolkit.runs import RunDirectory
from insight_toolkit.runs.directory import OutputStore


def _make_trailer(content: bytes) -> bytes:
    """Markdown and HTML treat the trailer as a comment, and a GIF decoder stops before it."""
    return f"\n<!-- insight-toolkit sha256:{hashlib.sha256(content).hexdigest()} -->\n".encode()


def check_overwrite(path: Path, force: bool) -> None:
    """Raise `UserError` if `path` exists, unless `force` is set."""
    if os.path.lexists(path) and not force:
        raise UserError(f"{path} already exists. Move it, or pass --force to overwrite it.")


def check_output(directory: RunDirectory, name: str, force: bool) -> None:
    """Raise `UserError` if `write_output` would overwrite a file of the user's, unless `force` is set."""
    if force or not directory.read_only:
        return
    store, trailer_size = OutputStore(directory), len(_make_trailer(b""))
    content = b""
    if store.has_file(name):
        with store.guard_read(name) as path:
            content = path.read_bytes()
    if not content.endswith(_make_trailer(content[:-trailer_size])):
        check_overwrite(store.get_path(name), force)


def write_output(directory: RunDirectory, name: str, content: bytes) -> Path:
    """Write the output `name` of `directory` atomically, and return its path."""
    store = OutputStore(directory)
    store.write_bytes(name, content + _make_trailer(content) if directory.read_only else content)
    return store.get_path(name)
