"""File access confined to one directory. Writes are atomic, and content is treated as untrusted."""

import errno
import io
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from insight_toolkit.common.errors import UserError

if TYPE_CHECKING:
    from numpy import ndarray
    from torch import Tensor, nn

MAX_TEXT_BYTES = 64 * 2**20
MAX_ARRAY_BYTES = 16 * 2**30
PARTIAL_SUFFIX = ".partial"
LOCK_NAME = ".lock"


class CorruptFileError(UserError):
    """A file exists, but cannot be decoded in its expected format."""


class FileStore:
    """Reads and writes files by their name relative to `path`. Every failure is a `UserError`."""

    def __init__(self, path: Path, read_only: bool = False) -> None:
        self.path = path
        self.read_only = read_only

    def get_path(self, name: str) -> Path:
        """Return the path of `name`, rejecting one that leaves the directory by a link or by `..`."""
        path = self.path / name
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.path)):
            raise UserError(f"{path} leads outside {self.path}, so it is neither read nor written.")
        return path

    def require_file(self, name: str) -> Path:
        if not self.has_file(name):
            raise UserError(
                f"{self.path} has no {name}. If the run was interrupted, `insight run` finishes it."
            )
        return self.path / name

    def has_file(self, name: str) -> bool:
        return self.get_path(name).is_file()

    def list_names(self) -> list[str]:
        """Return the directory's entries except hidden ones, or none if it does not exist."""
        try:
            return [entry.name for entry in self.path.iterdir() if not entry.name.startswith(".")]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise UserError(f"Cannot use {self.path} as a directory: {error.strerror}.") from None

    def list_files(self, name: str) -> list[str]:
        """Return `name` if it is a file, the names of its files if it is a directory, or else none."""
        children = [f"{name}/{path.name}" for path in sorted(self.get_path(name).glob("[!.]*"))]
        return list(filter(self.has_file, [name, *children]))

    def remove(self, name: str) -> None:
        if self.has_file(name):
            with self.guard_write(name) as path:
                path.unlink()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the directory's exclusive lock, which the operating system releases if the process dies."""
        with self.guard_write(LOCK_NAME) as path:
            # A soft lock is a marker file, which a killed process would leave behind.
            lock = FileLock(path, blocking=False, fallback_to_soft=False)
            try:
                lock.acquire()
            except Timeout:
                raise UserError(f"Another process is working in {self.path}. Wait for it to end.") from None
            except OSError as error:
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
                raise UserError(
                    f"The file system of {self.path} does not support locks (flock). "
                    "Use a directory on another file system, or mount this one with locking enabled."
                ) from error
        try:
            for stale_path in self.path.rglob(f".*{PARTIAL_SUFFIX}"):
                self.remove(str(stale_path.relative_to(self.path)))
            yield
        finally:
            lock.release()

    @contextmanager
    def guard_write(self, name: str) -> Iterator[Path]:
        """Yield the path of `name`, and convert an `OSError`, such as a full disk, to a `UserError`."""
        if self.read_only:
            raise UserError(f"{self.path} ships with the package. `insight zoo copy` makes a copy to change.")
        path = self.get_path(name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield path
        except OSError as error:
            raise UserError(
                f"Cannot write {path}: {error.strerror or error}. "
                "What was saved before is intact: fix the cause, then run the same command again."
            ) from error

    @contextmanager
    def open_for_writing(self, name: str) -> Iterator[IO[bytes]]:
        """Yield a temporary file that replaces `name` once it is completely written to disk."""
        with self.guard_write(name) as path:
            temporary_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
            try:
                with temporary_path.open("xb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                temporary_path.replace(path)
            finally:
                temporary_path.unlink(missing_ok=True)

    def copy(self, name: str, source: "FileStore") -> None:
        with self.open_for_writing(name) as file, source.require_file(name).open("rb") as original:
            shutil.copyfileobj(original, file)

    def write_bytes(self, name: str, content: bytes) -> None:
        with self.open_for_writing(name) as file:
            file.write(content)

    def write_text(self, name: str, text: str) -> None:
        self.write_bytes(name, text.encode())

    def write_json(self, name: str, data: Any) -> None:
        self.write_text(name, json.dumps(data, indent=1) + "\n")

    def write_tensors(
        self, name: str, tensors: Mapping[str, "Tensor"], metadata: dict[str, str] | None = None
    ) -> None:
        from safetensors.torch import save

        # Copies, because safetensors rejects views and tensors that share memory.
        copies = {key: tensor.detach().cpu().contiguous().clone() for key, tensor in tensors.items()}
        self.write_bytes(name, save(copies, metadata))

    def write_arrays(self, name: str, arrays: Mapping[str, "ndarray"]) -> None:
        import numpy as np

        with self.open_for_writing(name) as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)

    @contextmanager
    def guard_read(self, name: str) -> Iterator[Path]:
        """Yield the path of `name`, and convert a decoding error to a `CorruptFileError`."""
        path = self.require_file(name)
        try:
            yield path
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error
        except Exception as error:
            raise CorruptFileError(f"{path} is damaged or in the wrong format: {error}") from error

    def read_bytes(self, name: str) -> bytes:
        with self.guard_read(name) as path:
            _check_size(path.stat().st_size, MAX_TEXT_BYTES)
            return path.read_bytes()

    def read_text(self, name: str) -> str:
        """Return the UTF-8 file `name`, without a byte-order mark and with Unix line endings."""
        content = self.read_bytes(name)
        with suppress(UnicodeDecodeError):
            if b"\0" not in content:  # UTF-16 without a byte-order mark is valid UTF-8 with many NULs.
                return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
        raise CorruptFileError(f"{self.path / name} is not UTF-8 text. Save it with the encoding UTF-8.")

    def read_json(self, name: str) -> Any:
        text = self.read_text(name)
        with self.guard_read(name):
            return json.loads(text)

    def read_tensors(self, name: str) -> dict[str, "Tensor"]:
        from safetensors.torch import load

        with self.guard_read(name) as path:
            return load(path.read_bytes())

    def load_weights(self, name: str, module: "nn.Module") -> None:
        try:
            module.load_state_dict(self.read_tensors(name))
        except RuntimeError as error:
            raise UserError(f"{self.path / name} does not match the components in the config.") from error

    def read_metadata(self, name: str) -> dict[str, str]:
        from safetensors import safe_open

        with self.guard_read(name) as path, safe_open(path, framework="numpy") as file:
            return file.metadata() or {}

    def read_arrays(self, name: str) -> dict[str, "ndarray"]:
        import numpy as np

        with (
            self.guard_read(name) as path,
            path.open("rb") as file,
            np.load(file, allow_pickle=False) as arrays,
        ):
            _check_size(sum(member.file_size for member in arrays.zip.infolist()), MAX_ARRAY_BYTES)
            return dict(arrays)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"it exceeds the limit of {limit // 2**20:,} MB.")
