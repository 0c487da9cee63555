"""The gradient of an embedding table, which is zero in all but a few rows."""

from typing import NamedTuple

import numpy as np

from hpcnn.kernels import Array, Kernels


def union(parts: list[Array]) -> Array:
    """The rows that are in any of the parts: ascending, each once."""
    rows = np.sort(np.concatenate(parts))
    return rows[np.diff(rows, prepend=-1) > 0].astype(np.int64)


class RowGradient(NamedTuple):
    rows: Array  # ascending, each once
    values: Array

    @staticmethod
    def summed(kernels: Kernels, rows: Array, values: Array) -> "RowGradient":
        """From rows that may repeat."""
        keys = rows << 32 | np.arange(len(rows))
        keys.sort()  # many times faster than argsort
        rows, is_first = keys >> 32, np.ones(len(keys) + 1, bool)
        np.not_equal(rows[1:], rows[:-1], out=is_first[1:-1])
        starts = np.flatnonzero(is_first)
        sums = np.empty((len(starts) - 1, values.shape[1]), values.dtype)
        kernels.sum_rows(values, keys & 0xFFFFFFFF, starts, sums)
        return RowGradient(rows[starts[:-1]], sums)

    def within(self, rows: range) -> "RowGradient":
        part = slice(*np.searchsorted(self.rows, [rows.start, rows.stop]))
        return RowGradient(self.rows[part], self.values[part])

    @property
    def nbytes(self) -> int:
        return int(self.rows.nbytes + self.values.nbytes)
