"""Network parallel training: each weight lives on one rank of a grid, and never travels."""

import math
from collections.abc import Iterator

import numpy as np

from hpcnn.autodiff.parameters import Parameter
from hpcnn.autodiff.sparse import TableGradients
from hpcnn.errors import UserError
from hpcnn.kernels import Array
from hpcnn.optim.optimizer import optimizer_named
from hpcnn.parallel.allreduce import Allreduce
from hpcnn.parallel.grid.layout import GridLayout
from hpcnn.parallel.grid.matrix_block import MatrixBlock
from hpcnn.parallel.grid.shifts import Grid
from hpcnn.parallel.nodes import Nodes
from hpcnn.parallel.strategy import Assignment, Job
from hpcnn.parallel.team import Team
from hpcnn.parallel.world import World

ROOM_A_VALUE = 32  # bytes: itself, its gradient and their copies, in training and in validation


class Cannon(Allreduce):
    """With several grids, the replicas of each block sum their gradients."""

    def __init__(self, world: World, job: Job) -> None:
        if part := job.network.beyond_cannon:
            raise UserError(f"cannon cannot train {part}: use --strategy allreduce")
        if optimizer_named(name := job.update.optimizer).needs_whole_matrices:
            raise UserError(
                f"cannon cannot train by {name}, which needs whole matrices: "
                "use allreduce, or --optimizer adamw"
            )
        rows = max(job.schedule.full_batch, job.network.inference_rows)
        room = ROOM_A_VALUE * rows * job.network.values_an_example
        self.grid = grid = Grid(world, job.parallel.grid, round(room))
        # T_1 must be the fastest one-rank run, so one rank pays nothing for the grid.
        layout = GridLayout(grid) if math.prod(grid.shape) > 1 else None
        super().__init__(world, job, grid.replicas, layout)
        self.cleanup.enter_context(grid)
        grids = f"{grid.replicas.size} grids" if grid.replicas.size > 1 else "a grid"
        self.layout_in_words = f" with {grids} of {self.report()['grid']}"
        spans = (np.arange(p.start, p.start + p.size) for p in self._kept_whole())
        self._whole = np.concatenate([np.arange(0), *spans])
        if len(self._whole):
            self._all_nodes = self.cleanup.enter_context(Nodes(world, Team.on_node(world)))

    def _kept_whole(self) -> list[Parameter]:
        """By every rank of a grid, which applies them to its own rows."""
        return [p for p in self.parameters if self.layout.is_grid and not p.is_sharded]

    def _messages(self) -> tuple[list[range], bool]:
        """The gradient of those must be summed first, and be rounded alike for every block."""
        return ([range(self.parameters.size)], False) if self._kept_whole() else super()._messages()

    def update(self, assignment: Assignment) -> bool:
        if len(self._whole):
            self._all_nodes.add_up(total := self.parameters.gradient[self._whole])
            self.parameters.gradient[self._whole] = total if self.grid.replicas.is_root else 0
        return super().update(assignment)

    def _squares(self, sums: list[Array], sparse: TableGradients) -> float:
        squares, span = self.kernels.sum_of_squares, self.reducer.shards[0].span
        repeated = self._whole[(span.start <= self._whole) & (self._whole < span.stop)]
        excess = 0.0 if self.grid.world.is_root else squares(sums[0][repeated - span.start])
        return max(self.world.sum(sum(map(squares, sums)) - excess), 0)

    def strips(self, parameter: Parameter, block: Array) -> Iterator[Array]:
        if not (p := parameter).is_sharded:
            return super().strips(p, block)
        return MatrixBlock(self.grid.world, p.shape, p.rows, p.columns, block).strips()

    def report(self) -> dict[str, object]:
        return {"grid": "x".join(map(str, self.grid.shape))}
