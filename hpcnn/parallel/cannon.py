"""Network parallel training: each weight lives on one rank of a grid, and never travels."""

from collections.abc import Iterator

from hpcnn.errors import UserError
from hpcnn.kernels import Array
from hpcnn.ops.parameters import Parameter
from hpcnn.parallel.grid import Grid
from hpcnn.parallel.grid_layout import GridLayout
from hpcnn.parallel.matrix_block import MatrixBlock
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

    def update(self, assignment: Assignment) -> bool:
        self.optimizer.descend(assignment.step, self.world.sum)
        return True

    def strips(self, parameter: Parameter, block: Array) -> Iterator[Array]:
        p = parameter
        return MatrixBlock(self.world, p.shape, p.rows, p.columns, block).strips()

    def whole_moment(self, moment: int) -> Array:
        return self.optimizer.moments[moment]

    def report(self) -> dict[str, object]:
        return {"grid": "x".join(map(str, self.grid.shape))}
