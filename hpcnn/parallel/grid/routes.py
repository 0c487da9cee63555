"""Between a grid's windows of a matrix and the ranks' shares of its whole rows."""

import math
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from hpcnn.autodiff.parameters import padded
from hpcnn.autodiff.passes import Pass
from hpcnn.kernels import Array
from hpcnn.kernels.workspace import Workspace
from hpcnn.parallel.grid.rings import GridBlock
from hpcnn.parallel.grid.shifts import Grid
from hpcnn.parallel.startup import MPI
from hpcnn.system.arithmetic import as_slice, ceil_div

Parts = list[tuple[int, Array]]  # each with the rank at its other end


class Route(NamedTuple):
    window_rows: list[tuple[int, slice]]  # the rank whose share each part of my window is
    share_columns: list[tuple[int, slice]]  # the rank whose window has each part of my share


def _route(grid: Grid, block: GridBlock) -> Route:
    window_rows, top = [], 0
    for panel in grid.panel_order(block.phase)[: grid.window(block.axis)]:
        for rank in grid.owners(panel):
            count = len(grid.share(block.height, block.between, rank))
            window_rows.append((rank, slice(top, top := top + count)))
    share_columns = [
        (rank, as_slice(grid.shape.columns(block.width, block.axis, rank)))
        for rank in range(grid.world.size)
        if grid.shape.holds_share(block.phase, block.axis, rank, grid.world.rank)
    ]
    return Route(window_rows, share_columns)


class Routes:
    """By messages. `key` tells the moves of a pass apart."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._route = grid, cache(partial(_route, grid))

    def to_window(self, run: Pass, key: int, share: Array, block: GridBlock) -> Array:
        route, window = self._route(block), self._grid.ring_of(block).home(key, block)
        pieces = self._pieces(run, route, len(share))
        for (_, piece), (_, columns) in zip(pieces, route.share_columns, strict=True):
            run.do(np.copyto, piece, share[:, columns])
        run.do(self._exchange, pieces, [(rank, window[rows]) for rank, rows in route.window_rows])
        return window

    def to_share(self, run: Pass, key: int, window: Array, block: GridBlock) -> Array:
        route = self._route(block)
        share = run.buffer(len(run.rows) * math.prod(block.between), block.width)
        pieces = self._pieces(run, route, len(share))
        run.do(self._exchange, [(rank, window[rows]) for rank, rows in route.window_rows], pieces)
        for (_, piece), (_, columns) in zip(pieces, route.share_columns, strict=True):
            run.do(np.copyto, share[:, columns], piece)
        return share

    def _pieces(self, run: Pass, route: Route, rows: int) -> Parts:
        return [
            (rank, run.workspace.array(("piece", number), (rows, columns.stop - columns.start)))
            for number, (rank, columns) in enumerate(route.share_columns)
        ]

    def _exchange(self, out: Parts, back: Parts) -> None:
        world, comm = self._grid.world, self._grid.comm
        with world.traffic.sending(sum(piece.nbytes for rank, piece in out if rank != world.rank)):
            receives = [comm.Irecv(piece, rank, 0) for rank, piece in back]
            MPI.Request.Waitall(receives + [comm.Isend(piece, rank) for rank, piece in out])


class SharedRoutes(Routes):
    """On a grid that is one team, each rank reads or writes the others' shares itself."""

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        self._workspace = Workspace(grid.team)

    def _shares(self, key: int, block: GridBlock) -> list[Array]:
        grid, width = self._grid, block.width
        room = padded(ceil_div(block.height, grid.job.size) * math.prod(block.between) * width)
        rooms = self._workspace.array(key, (grid.team.size, room))
        heights = (len(grid.share(block.height, block.between, n)) for n in range(grid.team.size))
        return [
            rooms[rank, : rows * width].reshape(rows, width) for rank, rows in enumerate(heights)
        ]

    def to_window(self, run: Pass, key: int, share: Array, block: GridBlock) -> Array:
        team, shares = self._grid.team, self._shares(key, block)
        window = self._grid.ring_of(block).home(key, block)
        run.do(np.copyto, shares[team.rank], share)
        run.do(team.barrier)
        for rank, rows in self._route(block).window_rows:
            run.do(np.copyto, window[rows], shares[rank][:, as_slice(block.columns)])
        return window

    def to_share(self, run: Pass, key: int, window: Array, block: GridBlock) -> Array:
        team, shares = self._grid.team, self._shares(key, block)
        for rank, rows in self._route(block).window_rows:
            run.do(np.copyto, shares[rank][:, as_slice(block.columns)], window[rows])
        run.do(team.barrier)
        return shares[team.rank]
