"""The gradient of an embedding table, which is zero in all but a few rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcnn.kernels import Array, Backend


def union(*parts: Array) -> Array:
    """The rows that are in any of the parts: ascending, each once."""
    rows = np.sort(np.concatenate(parts))
    return rows[np.diff(rows, prepend=-1) > 0].astype(np.int64)


class RowGradient(NamedTuple):
    rows: Array  # ascending and each once, after `summed`
    values: Array

    @staticmethod
    def joined(parts: "Sequence[RowGradient]") -> "RowGradient":
        return (
            RowGradient(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]
        )

    def within(self, rows: range) -> "RowGradient":
        part = slice(*np.searchsorted(self.rows, [rows.start, rows.stop]))
        return RowGradient(self.rows[part], self.values[part])

    @property
    def nbytes(self) -> int:
        return int(self.rows.nbytes + self.values.nbytes)


TableGradients = dict[str, RowGradient]  # by the name of the table


def summed(kernels: Backend, parts: Sequence[RowGradient]) -> RowGradient:
    return RowGradient(*kernels.sum_rows(*RowGradient.joined(parts)))
