"""Dense layers on a grid: Cannon's product forward, and its two products backward."""

from functools import cache
from typing import NamedTuple, cast

from hpcnn.kernels import Array
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.layer import Layer
from hpcnn.ops.layout import Layout
from hpcnn.parallel.blocks import as_slice, block_range
from hpcnn.parallel.grid import BACKWARD, FORWARD, Grid, GridBlock
from hpcnn.parallel.startup import MPI


class Route(NamedTuple):
    """The messages between a rank's window of a matrix and the ranks' shares of its whole rows."""

    window_rows: list[tuple[int, slice]]  # the rank whose share each part of my window is
    share_columns: list[tuple[int, slice]]  # the rank whose window has each part of my share


class GridLayout(Layout):
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._axes: dict[str, int] = {}
        self._route = cache(self._find_route)

    def weight_block(self, x: Tensor, width: int) -> tuple[range, range, bool]:
        # Every panel of the result calls at one rank of each kind, so one of them has the bias.
        block = cast(GridBlock, x.block)
        columns = self.grid.columns(width, 1 - block.axis)
        return block.columns, columns, self.grid.coords[block.axis] == 0

    def product(self, tape: Tape, x: Tensor, layer: Layer) -> Tensor:
        grid, x_block = self.grid, cast(GridBlock, x.block)
        y_block, sizes = grid.result_block(x_block, layer.weight.shape[1]), x_block.sizes
        y = Tensor(tape.buffer(len(y_block.rows), len(y_block.columns)), y_block, True, layer.slope)
        # The backward pass starts from the window of x that is here at the end.
        kept = tape.buffer(sum(sizes[-grid.window(x_block.axis) :]), len(x_block.columns))
        xs = grid.traveller("x", x_block, sizes, x.data, kept)
        ys = grid.traveller("y", y_block, sizes, last=y.data)

        def multiply(step: int) -> None:
            begun, complete = step >= ys.window, step >= grid.panels - ys.window
            layer.multiply(tape, xs.panels[step], ys.panels[step], begun, complete)

        grid.circulate(FORWARD, [xs], [ys], multiply)

        def backward(dy: Array) -> None:
            dx = tape.buffer(*x.data.shape)
            dxs = grid.traveller("dx", x_block, sizes, first=dx)
            dys = grid.traveller("y", y_block, sizes, last=dy)
            xs.needs = range(xs.window, grid.panels)  # x's own window never left

            def multiply_back(step: int) -> None:
                x_panel, dy_panel = xs.panels[step], dys.panels[step]
                layer.add_gradients(tape, x_panel, dy_panel)
                if x.needs_grad:
                    begun, complete = step < grid.panels - dxs.window, step < dxs.window
                    slope = x.slope if complete else None
                    layer.multiply_back(tape, dy_panel, dxs.panels[step], x_panel, slope, begun)

            grid.circulate(BACKWARD, [xs, dys], [dxs] if x.needs_grad else [], multiply_back)
            if x.needs_grad:
                tape.add_gradient(x, dx, gated=True)

        return tape.record(y, backward)

    def for_product(self, tape: Tape, x: Tensor, name: str) -> Tensor:
        axis = x.block.axis if isinstance(x.block, GridBlock) else 0
        # A layer's first use decides how its weights lie. A later use may find x the other way.
        if self._axes.setdefault(name, axis) == axis and x.block:
            return x
        x = self.whole_rows(tape, x)
        block = self.grid.block(tape.batch_size, x.width, self._axes[name])
        y = Tensor(self._to_window(tape, x.data, block), block, x.needs_grad)
        return tape.record(y, lambda dy: tape.add_gradient(x, self._to_share(tape, dy, block)))

    def whole_rows(self, tape: Tape, x: Tensor) -> Tensor:
        if not x.block:
            return x
        block = cast(GridBlock, x.block)
        y = Tensor(self._to_share(tape, x.data, block), None, x.needs_grad)
        return tape.record(y, lambda dy: tape.add_gradient(x, self._to_window(tape, dy, block)))

    def _to_window(self, tape: Tape, share: Array, block: GridBlock) -> Array:
        route, window = self._route(block), tape.buffer(len(block.rows), len(block.columns))
        pieces = self._pieces(tape, route, len(share))
        for (_, piece), (_, columns) in zip(pieces, route.share_columns, strict=True):
            piece[...] = share[:, columns]
        self._exchange(pieces, [(rank, window[rows]) for rank, rows in route.window_rows])
        return window

    def _to_share(self, tape: Tape, window: Array, block: GridBlock) -> Array:
        route, share = self._route(block), tape.buffer(len(tape.rows), block.width)
        pieces = self._pieces(tape, route, len(share))
        self._exchange([(rank, window[rows]) for rank, rows in route.window_rows], pieces)
        for (_, piece), (_, columns) in zip(pieces, route.share_columns, strict=True):
            share[:, columns] = piece
        return share

    def _pieces(self, tape: Tape, route: Route, rows: int) -> list[tuple[int, Array]]:
        return [
            (rank, tape.workspace.array(("piece", number), (rows, columns.stop - columns.start)))
            for number, (rank, columns) in enumerate(route.share_columns)
        ]

    def _exchange(self, out: list[tuple[int, Array]], back: list[tuple[int, Array]]) -> None:
        world, comm = self.grid.world, self.grid.comm
        with world.traffic.sending(sum(piece.nbytes for rank, piece in out if rank != world.rank)):
            receives = [comm.Irecv(piece, rank) for rank, piece in back]
            MPI.Request.Waitall(receives + [comm.Isend(piece, rank) for rank, piece in out])

    def _find_route(self, block: GridBlock) -> Route:
        """The number of panels divides the number of ranks, so a panel is a run of whole shares."""
        grid, world = self.grid, self.grid.world
        shares = world.size // grid.panels

        window_rows, top = [], 0
        for panel in grid.panel_order(block.phase)[: grid.window(block.axis)]:
            for rank in range(panel * shares, (panel + 1) * shares):
                rows = len(block_range(block.height, world.size, rank))
                window_rows.append((rank, slice(top, top + rows)))
                top += rows
        share_columns = [
            (rank, as_slice(grid.shape.columns(block.width, block.axis, rank)))
            for rank in range(world.size)
            if grid.shape.holds_share(block.phase, block.axis, rank, world.rank)
        ]
        return Route(window_rows, share_columns)
