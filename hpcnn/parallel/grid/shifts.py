"""A p x q grid of ranks, and the shift loop of Cannon's product with the right operand still.

In Z = X W, each rank keeps one block of W. The rows of X and Z are cut into lcm(p, q) panels.
A panel of X visits the ranks that share its columns, along one axis of the grid, while the same
panel of Z collects its sum along the other. Starting positions are skewed, so that the two meet
at every rank and no rank waits. A rank holds a window of consecutive panels at any time.

Z ends where a product on the transposed grid needs its X to start, so layers alternate the axes
and nothing is moved between them. The backward pass is the same film run in reverse.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache

import numpy as np

from hpcnn.errors import UserError
from hpcnn.parallel.grid.rings import Do, GridBlock, MessageRing, Ring, SharedRing, Shift, Traveller
from hpcnn.parallel.grid.shape import GridShape
from hpcnn.parallel.team import Team
from hpcnn.parallel.world import LoneWorld, World
from hpcnn.system.arithmetic import block_range, ceil_div

FORWARD, BACKWARD = 1, -1

Multiply = Callable[[int, bool, bool], object]
"""Gets the step, whether to add to the sum's panel, and whether that is then complete."""


class Grid(ExitStack):
    """One of the equal grids that the job's ranks make, each of which takes its share of a batch.

    The replicas of a block are neighbours, so that their gradients meet within a node.
    """

    def __init__(self, job: World, shape: Sequence[int] | None, room: int = 0) -> None:
        """`room` bounds the bytes of its matrices."""
        super().__init__()
        self.shape = shape = GridShape(*shape) if shape else GridShape.squarest(job.size)
        if job.size % (size := math.prod(shape)):
            raise UserError(
                f"--grid {shape.rows}x{shape.width} needs {size} ranks, or a multiple of that, "
                f"not {job.size}"
            )
        place, replica = divmod(job.place_by_node, job.size // size)
        self.job = self.world = job
        self.replicas: World = LoneWorld()
        if size < job.size or job.node is not job:
            self.world = self.enter_context(job.split(replica, place))
        if size < job.size:
            self.replicas = self.enter_context(job.split(place, replica))
        self._job_ranks = self.world.allgather(job.rank)
        self.comm = self.world.comm.Create_cart(list(shape), periods=[True, True], reorder=False)
        self.callback(self.comm.Free)
        self.coords, self.panels, self.window = shape.coords(place), shape.panels, shape.window
        self.team, self.block = Team.on_node(self.world, room), cache(self._block)
        self._rings = [self._ring(axis) for axis in (0, 1)]

    def _ring(self, axis: int) -> Ring:
        team = {rank: n for n, rank in enumerate(self.team.world.allgather(self.world.rank))}
        ranks = [self.comm.Shift(axis, hops)[1] for hops in range(self.shape[axis])]
        if len(ranks) > 1 and self.world.min(team.keys() >= set(ranks)):
            return SharedRing(self.team, [team[rank] for rank in ranks])
        return MessageRing(self.world, self.comm, axis)

    def ring_of(self, block: GridBlock) -> Ring:
        return self._rings[1 - block.axis]

    def share(self, height: int, between: tuple[int, ...], rank: int) -> range:
        """The rows of a batch that a rank of this grid has whole. No example is split."""
        own, each = block_range(height, self.job.size, self._job_ranks[rank]), math.prod(between)
        return range(own.start * each, own.stop * each)

    def owners(self, panel: int) -> range:
        """The ranks whose shares make up a panel. The number of panels divides that of ranks."""
        return block_range(self.world.size, self.panels, panel)

    def columns(self, width: int, axis: int) -> range:
        return self.shape.columns(width, axis, self.world.rank)

    def panel_order(self, phase: int) -> list[int]:
        first = self.shape.first_panel(phase, self.world.rank)
        return [(first + step) % self.panels for step in range(self.panels)]

    def _block(
        self, height: int, width: int, axis: int = 0, phase: int = 0, between: tuple[int, ...] = ()
    ) -> GridBlock:
        owners = map(self.owners, self.panel_order(phase))
        panels = [[self.share(height, between, rank) for rank in ranks] for ranks in owners]
        window, sizes = self.window(axis), [sum(map(len, shares)) for shares in panels]
        rows = np.concatenate([np.arange(s.start, s.stop) for p in panels[:window] for s in p])
        room = window * max(sizes) * ceil_div(width, self.shape[axis])
        return GridBlock(
            rows, self.columns(width, axis), width, axis, phase, height, between, sizes, room
        )

    def result_block(self, x: GridBlock, width: int) -> GridBlock:
        """Where the product of x and a matrix of this width ends up."""
        phase = self.shape.result_phase(x.phase, x.axis)
        return self.block(x.height, width, 1 - x.axis, phase, x.between)

    def circulate(
        self,
        way: int,
        operands: list[Traveller],
        total: Traveller | None,
        multiply: Multiply,
        is_narrow: bool = False,
        do: Do = operator.call,
    ) -> None:
        """An operand moves on while it is multiplied, and a sum while the next panels are."""
        due: dict[int, list[Shift]] = defaultdict(list)  # by the turn at whose end they are needed

        def start(traveller: Traveller, step: int, turn: int) -> None:
            if shift := traveller.ring.shift(traveller, step, way, traveller is total, is_narrow):
                do(shift.start)
                due[turn + traveller.window - (traveller is not total)].append(shift)

        is_shared = any(each.ring.is_shared for each in (*operands, total) if each)
        window = total.window if total and total.ring.sums_in_place else None
        for turn, step in enumerate(range(self.panels)[::way]):
            if is_shared and (not turn or (total and total.ring.is_shared)):
                do(self.team.barrier)
            for operand in operands:
                start(operand, step, turn)
            if window:
                multiply(step, turn >= window, turn >= self.panels - window)
            else:
                multiply(step, False, False)
            for shift in due.pop(turn, ()):
                do(shift.finish)
            if total:
                start(total, step, turn)
        if is_shared:
            do(self.team.barrier)
