"""The gradient of an embedding table, which is zero in all but a few rows."""

from typing import NamedTuple

import numpy as np

from hpcnn.kernels import Array


class RowGradient(NamedTuple):
    rows: Array  # ascending, each once
    values: Array

    @staticmethod
    def summed(rows: Array, values: Array) -> "RowGradient":
        """From rows that may repeat."""
        order = np.argsort(rows, kind="stable")
        rows = rows[order]
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        return RowGradient(rows[starts], np.add.reduceat(values[order], starts))

    def within(self, rows: range) -> "RowGradient":
        part = slice(*np.searchsorted(self.rows, [rows.start, rows.stop]))
        return RowGradient(self.rows[part], self.values[part])

    @property
    def nbytes(self) -> int:
        return int(self.rows.nbytes + self.values.nbytes)
