"""A rank's part of a matrix, and the way back to the whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcnn.kernels import Array
from hpcnn.parallel.world import World
from hpcnn.system.arithmetic import as_slice

STRIP_VALUES = 1 << 19


@dataclass(frozen=True)
class MatrixBlock:
    """This rank's part of a matrix: `values` lies at `rows` by `columns` of the whole."""

    world: World
    shape: tuple[int, int]
    rows: Array | range
    columns: range
    values: Array

    def strips(self) -> Iterator[Array]:
        """The whole matrix on rank 0, a few rows at a time. All ranks must iterate."""
        height, width = self.shape
        rows, step = np.asarray(self.rows, np.int64), max(1, STRIP_VALUES // max(width, 1))
        for top in range(0, max(height, 1), step):
            mine = np.flatnonzero((top <= rows) & (rows < top + step))
            parts = self.world.gather((rows[mine] - top, self.columns, self.values[mine]))
            strip = np.empty((min(step, height - top) if parts else 0, width), self.values.dtype)
            for places, columns, values in parts:
                strip[places, as_slice(columns)] = values
            yield strip

    def gather(self) -> Array | None:
        """The whole matrix on rank 0, and None elsewhere. All ranks must call it."""
        whole = np.concatenate(list(self.strips()))
        return whole if self.world.is_root else None
