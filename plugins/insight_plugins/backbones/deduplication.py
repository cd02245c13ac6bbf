"""Finds the equal rows of a batch, so that a layer can run once for each distinct input.

It runs only on the CPU, in NumPy, whose integer kernels are several times faster than torch's.
"""

import numpy as np
import torch
from torch import Tensor

MIN_ROW_COUNT = 1024
"""Fewer rows are processed faster than they are compared."""
TABLE_BITS = 16
_MULTIPLIERS = np.random.default_rng(0).integers(2**64, size=(2, 64), dtype=np.uint64) | np.uint64(1)


class DistinctRows:
    """A partition of rows into groups, by a random 64-bit hash. Without `hashes`, each row is a group."""

    def __init__(self, hashes: np.ndarray | None = None) -> None:
        self._indices = None if hashes is None else _group_hashes(hashes)

    @classmethod
    def from_words(cls, words: Tensor, contexts: Tensor, context_indices: Tensor) -> "DistinctRows":
        """Group the rows that agree in `words`, int64 (rows, columns), and in their contexts.

        `contexts` is read as (-1, columns), and `context_indices` has an index into that for each row.
        With few rows, or off the CPU, each row is a group.
        """
        if words.shape[0] < MIN_ROW_COUNT or not words.is_cpu:
            return cls()
        context_words = contexts.numpy().reshape(-1, words.shape[1])
        context_hashes = _hash_words(context_words, _MULTIPLIERS[0]).take(context_indices.numpy())
        return cls(_hash_words(words.numpy(), _MULTIPLIERS[1]) + context_hashes)

    def split_by_neighbors(self, neighbors: Tensor) -> "DistinctRows":
        """Group the rows whose `neighbors` are in the same groups. They are as in `translate_indices`."""
        if not self._indices:
            return self
        groups = self.translate_indices(neighbors).numpy().view(np.uint64)
        return DistinctRows(np.einsum("rc,c->r", groups, _MULTIPLIERS[0, : groups.shape[1]]))

    def split_by_keys(self, keys: Tensor) -> "DistinctRows":
        """Group the rows that are in the same group and have the same `keys`, int64 (rows,) below 2**32."""
        if not self._indices:
            return self
        return DistinctRows(
            keys.add(self._indices[1], alpha=2**32).numpy().view(np.uint64) * _MULTIPLIERS[0, 0]
        )

    def select(self, rows: Tensor) -> Tensor:
        """Return one of `rows` for each group."""
        return rows.index_select(0, self._indices[0]) if self._indices else rows

    def expand(self, values: Tensor, subgroups: "DistinctRows | None" = None) -> Tensor:
        """Return the value of each row, or of each of `subgroups`, from the `values` of the groups."""
        if not self._indices:
            return values
        return values.index_select(0, subgroups.select(self._indices[1]) if subgroups else self._indices[1])

    def translate_indices(self, indices: Tensor) -> Tensor:
        """Map row `indices` to group indices, and the row count to the group count."""
        if not self._indices:
            return indices
        representatives, groups = self._indices
        return torch.from_numpy(np.append(groups.numpy(), len(representatives)).take(indices.numpy()))


def _hash_words(words: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    words = words.view(np.uint64)
    # A product carries a bit only upwards, so the high bits are first folded into the low ones.
    folded = words >> np.uint64(29)
    folded ^= words
    hashes: np.ndarray = np.einsum("rc,c->r", folded, multipliers[: words.shape[1]])
    return hashes


def _group_hashes(hashes: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return one row for each distinct value of `hashes`, and each row's index among those rows.

    A hash table does this in linear time. Only the rows that collide in it are sorted.
    """
    rows, buckets = np.arange(len(hashes)), (hashes >> np.uint64(64 - TABLE_BITS)).view(np.int64)
    table = np.empty(2**TABLE_BITS, np.int32)
    table[buckets] = rows
    owners = table.take(buckets)
    collided = np.flatnonzero(hashes.take(owners) != hashes)
    _, first_indices, inverse = np.unique(hashes.take(collided), return_index=True, return_inverse=True)
    owners[collided] = collided.take(first_indices).take(inverse)
    representatives = np.flatnonzero(owners == rows)
    rows[representatives] = np.arange(len(representatives))
    return torch.from_numpy(representatives), torch.from_numpy(rows.take(owners))
