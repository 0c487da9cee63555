"""Cannon's product for the user's own matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcnn.kernels import Array, cpu
from hpcnn.parallel.cores import set_threads
from hpcnn.parallel.grid.matrix_block import MatrixBlock
from hpcnn.parallel.grid.shifts import FORWARD, Grid
from hpcnn.parallel.world import World
from hpcnn.system.arithmetic import as_slice


def _read(matrix: Any, rows: range, columns: range) -> Array:
    return np.asarray(matrix[as_slice(rows), as_slice(columns)], np.float32)


def cannon_matmul(a: Any, b: Any, grid: Sequence[int] | None = None) -> MatrixBlock:
    """The float32 product a b, computed by all the ranks of the job on a grid such as (2, 3).

    Every rank passes the same two matrices, but reads only its own blocks of them. So they may be
    memory maps, HDF5 data sets, or anything else that has a shape and can be sliced.
    """
    (height, depth), (b_depth, width) = a.shape, b.shape
    if depth != b_depth:
        raise ValueError(f"cannot multiply {height} x {depth} by {b_depth} x {width}")
    world = World.start()
    set_threads(world, None)
    ranks = Grid(world, grid, cpu)
    a_block = ranks.block(height, depth)
    c_block = ranks.result_block(a_block, width)
    still = cpu.pack(np.ascontiguousarray(_read(b, a_block.columns, c_block.columns)))

    # A window may wrap round from the last rows to the first.
    top = int(a_block.rows[0]) if len(a_block.rows) else 0
    bottom = top + len(a_block.rows)
    runs = range(top, min(bottom, height)), range(max(bottom - height, 0))
    mine = np.ascontiguousarray(np.concatenate([_read(a, run, a_block.columns) for run in runs]))
    result = np.empty((len(c_block.rows), len(c_block.columns)), np.float32)
    lefts = ranks.traveller("a", a_block, a_block.sizes, first=mine)
    sums = ranks.traveller("c", c_block, a_block.sizes, last=result)

    def multiply(step: int) -> None:
        cpu.gemm(lefts.panels[step], still, sums.panels[step], step >= sums.window)

    ranks.circulate(FORWARD, [lefts], [sums], multiply)
    ranks.comm.Free()
    return MatrixBlock(world, (height, width), c_block.rows, c_block.columns, result)
