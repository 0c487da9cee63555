"""Cannon's product for the user's own matrices."""

import math
import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from hpcnn.errors import UserError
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
    if grid and math.prod(grid) != world.size:
        raise UserError(f"a grid of {grid} needs {math.prod(grid)} ranks, not {world.size}")
    ranks = Grid(world, grid, 8 * height * (depth + width))
    a_block = ranks.block(height, depth)
    c_block, sizes = ranks.result_block(a_block, width), a_block.sizes
    still = cpu.pack(np.ascontiguousarray(_read(b, a_block.columns, c_block.columns)))
    a_ring, c_ring = ranks.ring_of(a_block), ranks.ring_of(c_block)
    mine, result, rows = a_ring.home("a", a_block), c_ring.home("c", c_block), a_block.rows
    edges = [0, *np.flatnonzero(np.diff(rows) != 1) + 1, len(rows)] if len(rows) else []
    for top, end in pairwise(edges):  # a window is a few runs of rows
        mine[top:end] = _read(a, range(rows[top], rows[end - 1] + 1), a_block.columns)
    lefts = a_ring.traveller(("a", 0), a_block, sizes, mine, True, operator.call)
    sums = c_ring.traveller(("c", 0), c_block, sizes, result, False, operator.call)

    def multiply(step: int, accumulate: bool, complete: bool) -> None:
        cpu.gemm(lefts.panels[step], still, sums.panels[step], accumulate)

    ranks.circulate(FORWARD, [lefts], sums, multiply)
    ranks.close()
    return MatrixBlock(world, (height, width), c_block.rows, c_block.columns, result.copy())
