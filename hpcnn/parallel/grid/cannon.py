"""Network parallel training: each weight lives on one rank of a grid, and never travels."""

from collections.abc import Iterator

import numpy as np

from hpcnn.autodiff.parameters import Parameter
from hpcnn.errors import UserError
from hpcnn.kernels import Array
from hpcnn.parallel.grid.layout import GridLayout
from hpcnn.parallel.grid.matrix_block import MatrixBlock
from hpcnn.parallel.grid.shifts import Grid
from hpcnn.parallel.strategy import Assignment, Job, Strategy
from hpcnn.parallel.world import World


class Cannon(Strategy):
    def __init__(self, world: World, job: Job) -> None:
        if part := job.network.beyond_cannon:
            raise UserError(f"cannon cannot train {part}: use --strategy allreduce")
        self.grid = Grid(world, job.parallel.grid, job.kernels)
        # T_1 must be the fastest one-rank run, so one rank pays nothing for the grid.
        super().__init__(world, job, GridLayout(self.grid) if world.size > 1 else None)
        self.cleanup.callback(self.grid.comm.Free)
        self.allocate(self.parameters.size)
        self.optimizer = self.optimizer_for()
        # The places of parameters that every rank keeps whole, and applies to its own rows.
        spans = (np.arange(p.start, p.start + p.size) for p in self.parameters if not p.is_sharded)
        self._replicated = np.concatenate([np.arange(0), *(spans if world.size > 1 else ())])

    def update(self, assignment: Assignment) -> bool:
        gradient, repeated = self.parameters.gradient, 0.0
        if len(self._replicated):
            self.world.add_up(shared := gradient[self._replicated])
            gradient[self._replicated] = shared
            repeated = 0.0 if self.world.is_root else self.kernels.sum_of_squares(shared)
        self.optimizer.descend(assignment.step, lambda own: max(self.world.sum(own - repeated), 0))
        return True

    def strips(self, parameter: Parameter, block: Array) -> Iterator[Array]:
        if not (p := parameter).is_sharded:
            return super().strips(p, block)
        return MatrixBlock(self.world, p.shape, p.rows, p.columns, block).strips()

    def whole_moment(self, moment: str) -> Array:
        return self.optimizer.moments[moment]

    def report(self) -> dict[str, object]:
        return {"grid": "x".join(map(str, self.grid.shape))}
