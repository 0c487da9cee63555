"""Dense layers on a grid: Cannon's product forward, and its two products backward."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, cast

from hpcnn.autodiff.graph import Graph
from hpcnn.autodiff.layer import Layer
from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.operation import Placement
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.parallel.grid.shifts import BACKWARD, FORWARD, Grid, GridBlock
from hpcnn.parallel.startup import MPI
from hpcnn.system.arithmetic import as_slice, block_range


class Route(NamedTuple):
    """The messages between a rank's window of a matrix and the ranks' shares of its whole rows."""

    window_rows: list[tuple[int, slice]]  # the rank whose share each part of my window is
    share_columns: list[tuple[int, slice]]  # the rank whose window has each part of my share


class GridLayout(Layout):
    is_grid = True

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._axes: dict[str, int] = {}  # of the blocks that each sharded matrix multiplies
        self._route = cache(self._find_route)

    def shard(self, graph: Graph) -> dict[str, tuple[range, range]]:
        """A layer's first use decides how its weights lie, so a chain of them moves nothing."""
        axes, blocks, grid = dict[int, int](), dict[str, tuple[range, range]](), self.grid
        uses = [(op.placement(*specs), op.parameters(*specs)) for op, specs in graph]
        whole = {
            p.name for placement, each in uses if placement is not Placement.PRODUCT for p in each
        }
        for node, (placement, declared) in zip(graph.nodes, uses, strict=True):
            found = {axes.get(number) for number in node.inputs if graph.specs[number].rows}
            axis = found.pop() if len(found) == 1 else None
            if placement is Placement.ANY and axis is not None:
                axes[node.results[0]] = axis
            elif placement is Placement.PRODUCT and whole.isdisjoint(p.name for p in declared):
                weight, *bias = declared
                axis = self._axes.setdefault(weight.name, axis or 0)
                axes[node.results[0]], columns = 1 - axis, grid.columns(weight.shape[1], 1 - axis)
                blocks[weight.name] = grid.columns(weight.shape[0], axis), columns
                # Every panel of the result calls at one rank of each kind, so one has the bias.
                blocks |= {each.name: (range(grid.coords[axis] == 0), columns) for each in bias}
        return blocks

    def parts(self, rows: range, batch_size: int, count: int) -> Iterator[tuple[range, range]]:
        """All ranks share each part."""
        for part in range(count := min(count, batch_size)):
            batch = block_range(batch_size, count, part)
            yield batch[as_slice(self.grid.world.share(len(batch)))], batch

    def product(self, run: Pass, x: Value, layer: Layer) -> Value:
        x = self._as_blocks(run, x, self._axes[layer.weight.name])
        grid, x_block = self.grid, cast(GridBlock, x.block)
        y_block, sizes = grid.result_block(x_block, layer.weight.shape[1]), x_block.sizes
        y = Value(run.buffer(len(y_block.rows), len(y_block.columns)), y_block, True, layer.slope)
        # The backward pass starts from the window of x that is here at the end.
        kept = run.buffer(sum(sizes[-grid.window(x_block.axis) :]), len(x_block.columns))
        xs = grid.traveller("x", x_block, sizes, x.data, kept)
        ys = grid.traveller("y", y_block, sizes, last=y.data)

        def multiply(step: int) -> None:
            accumulate, complete = step >= ys.window, step >= grid.panels - ys.window
            layer.multiply(run, xs.panels[step], ys.panels[step], accumulate, complete)

        grid.circulate(FORWARD, [xs], [ys], multiply)

        def backward(dy: Array) -> None:
            dx = run.buffer(*x.data.shape)
            dxs = grid.traveller("dx", x_block, sizes, first=dx)
            dys = grid.traveller("y", y_block, sizes, last=dy)
            xs.needs = range(xs.window, grid.panels)  # x's own window never left

            def multiply_back(step: int) -> None:
                x_panel, dy_panel = xs.panels[step], dys.panels[step]
                layer.add_gradients(run, x_panel, dy_panel)
                if x.needs_grad:
                    accumulate, complete = step < grid.panels - dxs.window, step < dxs.window
                    slope = x.slope if complete else None
                    layer.multiply_back(run, dy_panel, dxs.panels[step], x_panel, slope, accumulate)

            grid.circulate(BACKWARD, [xs, dys], [dxs] if x.needs_grad else [], multiply_back)
            if x.needs_grad:
                run.add_gradient(x, dx, gated=True)

        return run.record(y, backward)

    def _as_blocks(self, run: Pass, x: Value, axis: int) -> Value:
        if x.block and cast(GridBlock, x.block).axis == axis:
            return x
        x = self.whole_rows(run, x)
        block = self.grid.block(len(run.batch), x.data.shape[1], axis)
        y = Value(self._to_window(run, x.data, block), block, x.needs_grad)
        return run.record(y, lambda dy: run.add_gradient(x, self._to_share(run, dy, block)))

    def whole_rows(self, run: Pass, x: Value) -> Value:
        if not x.block:
            return x
        block = cast(GridBlock, x.block)
        y = Value(self._to_share(run, x.data, block), None, x.needs_grad)
        return run.record(y, lambda dy: run.add_gradient(x, self._to_window(run, dy, block)))

    def _to_window(self, run: Pass, share: Array, block: GridBlock) -> Array:
        route, window = self._route(block), run.buffer(len(block.rows), len(block.columns))
        pieces = self._pieces(run, route, len(share))
        for (_, piece), (_, columns) in zip(pieces, route.share_columns, strict=True):
            piece[...] = share[:, columns]
        self._exchange(pieces, [(rank, window[rows]) for rank, rows in route.window_rows])
        return window

    def _to_share(self, run: Pass, window: Array, block: GridBlock) -> Array:
        route, share = self._route(block), run.buffer(len(run.rows), block.width)
        pieces = self._pieces(run, route, len(share))
        self._exchange([(rank, window[rows]) for rank, rows in route.window_rows], pieces)
        for (_, piece), (_, columns) in zip(pieces, route.share_columns, strict=True):
            share[:, columns] = piece
        return share

    def _pieces(self, run: Pass, route: Route, rows: int) -> list[tuple[int, Array]]:
        return [
            (rank, run.workspace.array(("piece", number), (rows, columns.stop - columns.start)))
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
