"""Images of digits: MNIST from its standard files, or the small set that scikit-learn bundles."""

import gzip
import math
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import Tensor
from torch.nn import functional

from insight_toolkit.common.errors import UserError

IMAGE_SIZE = 28
GZIP_MAGIC = b"\x1f\x8b"
MAX_IMAGES = 500_000
MIN_IMAGES_PER_DIGIT = 10
"""Guarantees a test example for every task: parity needs 20 zeros and ones, and the others 100 images."""
BUNDLED_TRAIN_COUNT = 1400


@dataclass(frozen=True)
class Digits:
    images: Tensor
    """uint8, (images, 28, 28), light on dark."""
    labels: Tensor

    def filter_below(self, limit: int) -> "Digits":
        mask = self.labels < limit
        return Digits(self.images[mask], self.labels[mask])


@dataclass(frozen=True)
class Dataset:
    name: str
    train: Digits
    test: Digits


def load_bundled_digits() -> Dataset:
    """Load the UCI optical digits (E. Alpaydin and C. Kaynak), scaled and padded to MNIST's layout."""
    source = load_digits()
    small = torch.tensor(source.images / 16, dtype=torch.float32)[:, None]
    large = functional.pad(functional.interpolate(small, size=20, mode="bilinear"), (4, 4, 4, 4))
    images, labels = (large[:, 0] * 255).to(torch.uint8), torch.tensor(source.target).long()
    split = BUNDLED_TRAIN_COUNT
    train, test = Digits(images[:split], labels[:split]), Digits(images[split:], labels[split:])
    return Dataset("scikit-learn digits", train, test)


def read_mnist(directory: Path) -> Dataset:
    """Read the four IDX files in `directory`. Raises `UserError` if one is missing or corrupt."""
    if not directory.is_dir():
        raise UserError(f"{directory} is not a directory. --data must contain the four MNIST files.")
    return Dataset("MNIST", _read_split(directory, "train"), _read_split(directory, "t10k"))


def _read_split(directory: Path, split: str) -> Digits:
    images_file, labels_file = (
        _find_file(directory, f"{split}-images", 3),
        _find_file(directory, f"{split}-labels", 1),
    )
    images, labels = _read_idx(images_file, (IMAGE_SIZE, IMAGE_SIZE)), _read_idx(labels_file, ()).long()
    if len(images) != len(labels):
        raise UserError(
            f"{images_file} has {len(images):,} images, but {labels_file} {len(labels):,} labels."
        )
    counts = torch.bincount(labels, minlength=10)
    if len(counts) > 10:
        raise UserError(f"{labels_file} contains the label {len(counts) - 1}, which is not a digit.")
    if counts.min() < MIN_IMAGES_PER_DIGIT:
        raise UserError(f"{labels_file} has under {MIN_IMAGES_PER_DIGIT} labels of {int(counts.argmin())}.")
    return Digits(images, labels)


def _find_file(directory: Path, stem: str, ndim: int) -> Path:
    """Find an IDX file in `directory`, or up to two levels below it."""
    # Some archivers unpack to a dot before "idx". torchvision stores its datasets in NAME/raw.
    names = [f"{stem}{separator}idx{ndim}-ubyte{suffix}" for separator in "-." for suffix in ("", ".gz")]
    for prefix in ("", "raw/", "MNIST/raw/", "*/", "*/*/"):
        paths = [path for name in names for path in directory.glob(prefix + name) if path.is_file()]
        if len(parents := sorted({str(path.parent) for path in paths})) > 1:
            raise UserError(f"{names[0]} is in both {parents[0]} and {parents[1]}. Pass one as --data.")
        if paths:
            return paths[0]
    raise UserError(
        f"Found neither {names[0]} nor {names[1]} in {directory} or two levels below it. "
        "Unpack any zip or tar archive first."
    )


def _read_idx(path: Path, shape: tuple[int, ...]) -> Tensor:
    """Read an IDX file of unsigned bytes whose items have the given shape."""
    header = struct.Struct(f">{2 + len(shape)}I")
    try:
        with path.open("rb") as raw_file:
            # Browsers decompress downloads without renaming them, so the suffix proves nothing.
            file = gzip.GzipFile(fileobj=raw_file) if raw_file.peek(2).startswith(GZIP_MAGIC) else raw_file
            magic, count, *item_shape = header.unpack(file.read(header.size))
            if magic != 0x801 + len(shape) or tuple(item_shape) != shape:
                raise UserError(f"{path} is not an IDX file of {'28 x 28 images' if shape else 'labels'}.")
            if not 0 < count <= MAX_IMAGES:
                raise UserError(f"{path} declares {count:,} items, outside the limit of 1 to {MAX_IMAGES:,}.")
            size = count * math.prod(shape)
            # Reading past the end makes gzip check its checksum.
            body = file.read(size + 1)
    except struct.error as error:
        raise UserError(f"{path} is corrupt: it ends within its header.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} is corrupt or unreadable: {error}") from error
    if len(body) != size:
        raise UserError(f"{path} is corrupt: its length does not match the {count:,} items in its header.")
    return torch.frombuffer(bytearray(body), dtype=torch.uint8).view(count, *shape)
