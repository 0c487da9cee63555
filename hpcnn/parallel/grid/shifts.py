"""A p x q grid of ranks, and the shift loop of Cannon's product with the right operand still.

In Z = X W, each rank keeps one block of W. The rows of X and Z are cut into lcm(p, q) panels.
A panel of X visits the ranks that share its columns, along one axis of the grid, while the same
panel of Z collects its sum along the other. Starting positions are skewed, so that the two meet
at every rank and no rank waits. A rank holds a window of consecutive panels at any time.

Z ends where a product on the transposed grid needs its X to start, so layers alternate the axes
and nothing is moved between them. The backward pass is the same film run in reverse.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, pairwise

import numpy as np

from hpcnn.autodiff.values import Block
from hpcnn.errors import UserError
from hpcnn.kernels import Array, Backend
from hpcnn.kernels.workspace import Workspace
from hpcnn.parallel.grid.shape import GridShape
from hpcnn.parallel.startup import MPI
from hpcnn.parallel.world import World
from hpcnn.system.arithmetic import block_range

FORWARD, BACKWARD = 1, -1


@dataclass(frozen=True, eq=False)
class GridBlock(Block):
    """A rank's window of a matrix whose columns are split along `axis` of the grid."""

    axis: int
    phase: int  # added to a rank's skew, gives the first panel of its window
    height: int  # of the whole matrix
    sizes: list[int]  # the rows of every panel, from that one on


@dataclass
class Traveller:
    """This rank's buffer for each panel of a matrix, in the order in which the panels call."""

    axis: int  # along which they travel
    window: int
    panels: list[Array]
    needs: range  # the panels that must be received; the rest start here


class Grid:
    def __init__(self, world: World, shape: Sequence[int] | None, kernels: Backend) -> None:
        shape = GridShape(*shape) if shape else GridShape.squarest(world.size)
        if math.prod(shape) != world.size:
            raise UserError(
                f"--grid {shape[0]}x{shape[1]} needs {math.prod(shape)} ranks, not {world.size}"
            )
        self.world, self.shape = world, shape
        self.comm = world.comm.Create_cart(list(shape), periods=[True, True], reorder=False)
        self.coords, self.panels, self.window = shape.coords(world.rank), shape.panels, shape.window
        self._transit = Workspace(kernels)
        self.block = cache(self._block)
        self._neighbours = {
            (axis, way): self.comm.Shift(axis, -way)
            for axis in (0, 1)
            for way in (FORWARD, BACKWARD)
        }

    def columns(self, width: int, axis: int) -> range:
        return self.shape.columns(width, axis, self.world.rank)

    def panel_order(self, phase: int) -> list[int]:
        first = self.shape.first_panel(phase, self.world.rank)
        return [(first + step) % self.panels for step in range(self.panels)]

    def _block(self, height: int, width: int, axis: int = 0, phase: int = 0) -> GridBlock:
        order = self.panel_order(phase)
        panels = [block_range(height, self.panels, panel) for panel in order]
        rows = np.concatenate([np.arange(p.start, p.stop) for p in panels[: self.window(axis)]])
        sizes = [len(panel) for panel in panels]
        return GridBlock(rows, self.columns(width, axis), width, axis, phase, height, sizes)

    def result_block(self, x: GridBlock, width: int) -> GridBlock:
        """Where the product of x and a matrix of this width ends up."""
        return self.block(x.height, width, 1 - x.axis, self.shape.result_phase(x.phase, x.axis))

    def traveller(
        self,
        role: str,
        block: GridBlock,
        sizes: list[int],
        first: Array | None = None,
        last: Array | None = None,
    ) -> Traveller:
        """The first and last windows may be given. The others take turns in two spaces a role."""
        window, panels = self.window(block.axis), []
        for start in range(0, self.panels, window):
            edges = [0, *accumulate(sizes[start : start + window])]
            if start == 0 and first is not None:
                held = first
            elif start + window == self.panels and last is not None:
                held = last
            else:
                held = self._transit.array(
                    (role, start // window % 2), (edges[-1], len(block.columns))
                )
            panels += [held[top:bottom] for top, bottom in pairwise(edges)]
        return Traveller(1 - block.axis, window, panels, range(self.panels))

    def circulate(
        self,
        way: int,
        operands: list[Traveller],
        sums: list[Traveller],
        multiply: Callable[[int], object],
    ) -> None:
        """At each step, multiply while the operands move on, and then pass on the sums."""
        for step in range(self.panels)[::way]:
            shift = partial(self._shift, step, way)
            requests = [request for operand in operands for request in shift(operand)]
            multiply(step)
            requests += [request for total in sums for request in shift(total)]
            with self.world.traffic.sending():
                MPI.Request.Waitall(requests)

    def _shift(self, step: int, way: int, traveller: Traveller) -> list[MPI.Request]:
        arriving = step + way * traveller.window
        if arriving not in traveller.needs:
            return []
        source, destination = self._neighbours[traveller.axis, way]
        with self.world.traffic.sending(traveller.panels[step].nbytes):
            return [
                self.comm.Irecv(traveller.panels[arriving], source),
                self.comm.Isend(traveller.panels[step], destination),
            ]
