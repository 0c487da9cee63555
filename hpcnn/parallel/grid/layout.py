"""Dense layers on a grid: Cannon's product forward, and its two products backward."""

import math
from collections.abc import Iterator
from typing import cast

from hpcnn.autodiff.graph import Graph
from hpcnn.autodiff.layer import Layer, precision_of
from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.operation import Placement
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.parallel.grid.rings import GridBlock
from hpcnn.parallel.grid.routes import Routes, SharedRoutes
from hpcnn.parallel.grid.shifts import BACKWARD, FORWARD, Grid
from hpcnn.system.arithmetic import as_slice, block_range


def _next_key(run: Pass) -> int:
    """The same on all ranks, so that each finds the others' buffers."""
    key: int = run.context.get(GridLayout.__name__, 0) + 1
    run.context[GridLayout.__name__] = key
    return key


class GridLayout(Layout):
    is_grid = True

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._axes: dict[str, int] = {}  # of the blocks that each sharded matrix multiplies
        self._routes = (SharedRoutes if grid.team.size == grid.world.size else Routes)(grid)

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
            yield batch[as_slice(self.grid.job.share(len(batch)))], batch

    def product(self, run: Pass, x: Value, layer: Layer) -> Value:
        x = self._as_blocks(run, x, self._axes[layer.weight.name])
        grid, x_block, key = self.grid, cast(GridBlock, x.block), _next_key(run)
        y_block, sizes = grid.result_block(x_block, layer.weight.shape[1]), x_block.sizes
        x_ring, y_ring = grid.ring_of(x_block), grid.ring_of(y_block)
        y = Value(y_ring.home(("y", key), y_block), y_block, True, layer.slope)
        xs = x_ring.traveller(("x", key), x_block, sizes, x.data, True, run.do)
        ys = y_ring.traveller(("y", key), y_block, sizes, y.data, False, run.do)
        is_narrow = precision_of(layer.weight.shape, run.precision) != "fp32"

        def multiply(step: int, accumulate: bool, complete: bool) -> None:
            layer.multiply(run, xs.panels[step], ys.panels[step], accumulate, complete)

        grid.circulate(FORWARD, [xs], ys, multiply, is_narrow, run.do)
        if layer.slope is not None and not y_ring.sums_in_place:
            run.kernels.activate("rectifier", layer.slope, y.data, y.data)

        def backward(dy: Array) -> None:
            dys, dxs = y_ring.traveller(("dy", key), y_block, sizes, dy, False, run.do), None
            if x.needs_grad:
                dx = x_ring.home(("dx", key), x_block)
                dxs = x_ring.traveller(("dx", key), x_block, sizes, dx, True, run.do)
            xs.needs = range(xs.window, grid.panels)  # x's own window never left

            def multiply_back(step: int, accumulate: bool, complete: bool) -> None:
                x_panel, dy_panel = xs.panels[step], dys.panels[step]
                layer.add_gradients(run, x_panel, dy_panel)
                if dxs:
                    slope = x.slope if complete else None
                    layer.multiply_back(run, dy_panel, dxs.panels[step], x_panel, slope, accumulate)

            grid.circulate(BACKWARD, [xs, dys], dxs, multiply_back, is_narrow, run.do)
            if dxs:
                run.add_gradient(x, dx, gated=x_ring.sums_in_place)

        return run.record(y, backward)

    def _as_blocks(self, run: Pass, x: Value, axis: int) -> Value:
        if x.block and cast(GridBlock, x.block).axis == axis:
            return x
        x = self.whole_rows(run, x)
        _, *between, width = x.data.shape
        block = self.grid.block(len(run.batch), width, axis, 0, tuple(between))
        y = Value(self._to_window(run, x.data, block), block, x.needs_grad)
        return run.record(y, lambda dy: run.add_gradient(x, self._to_share(run, dy, block)))

    def whole_rows(self, run: Pass, x: Value) -> Value:
        if not x.block:
            return x
        block = cast(GridBlock, x.block)
        y = Value(self._to_share(run, x.data, block), None, x.needs_grad)
        return run.record(y, lambda dy: run.add_gradient(x, self._to_window(run, dy, block)))

    def _to_window(self, run: Pass, share: Array, block: GridBlock) -> Array:
        rows = share.reshape(len(share) * math.prod(block.between), block.width)
        return self._routes.to_window(run, _next_key(run), rows, block)

    def _to_share(self, run: Pass, window: Array, block: GridBlock) -> Array:
        rows = self._routes.to_share(run, _next_key(run), window, block)
        return rows.reshape(len(run.rows), *block.between, block.width)
