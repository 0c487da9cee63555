"""What gossip and averaging share: each rank trains its own copy, and mixes it now and then."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from hpcnn.kernels import Array
from hpcnn.ops.parameters import CACHE_LINE
from hpcnn.parallel.shards import Shards
from hpcnn.parallel.strategy import Assignment, Job, Strategy
from hpcnn.parallel.table_mixing import TouchedRows
from hpcnn.parallel.world import World


class LocalSteps(Strategy):
    def __init__(self, world: World, job: Job) -> None:
        super().__init__(world, job)
        self.period = job.parallel.period or 1
        self._shards = Shards(world, self.parameters.size, self.kernels)
        self.allocate(self.parameters.size + CACHE_LINE * world.size)  # room for equal shards
        self.optimizer = self.optimizer_for()
        self._distance = 0.0
        parameters, table = self.parameters, self.parameters.table
        by_rows = table and job.parallel.mix_rows != "all" and world.size > 1
        self.touched = TouchedRows(table.shape[0]) if table and by_rows else None
        # The values that are mixed whole, every time.
        self.mixed = parameters.values[parameters.table_size * bool(by_rows) : parameters.size]

    @abstractmethod
    def mix(self) -> None: ...

    def assignment(self, step: int) -> Assignment:
        """With fewer rows than ranks, a rank that has none repeats the next rank's.

        If it stood still, it would hold back every rank that mixes with it.
        """
        own = super().assignment(step).rows
        rows = own or range(own.start, own.start + 1)
        return Assignment(step, rows, len(rows))

    def update(self, assignment: Assignment) -> bool:
        self.optimizer.descend(assignment.step)
        if self.touched and (sparse := self.parameters.table_gradient):
            self.touched.add(sparse.rows)
        if (assignment.step + 1) % self.period == 0 and self.world.size > 1:
            self.mix()
        return bool(super().assignment(assignment.step).rows)

    @contextmanager
    def agreed_model(self) -> Iterator[None]:
        values = self.parameters.values
        own = values.copy()
        self._shards.average(values)
        squares = self.world.sum(self.kernels.sum_of_squares(own - values))
        self._distance = math.sqrt(squares / self.world.size)
        yield
        values[...] = own

    def own_state(self) -> list[Array]:
        marks = [self.touched.marks] if self.touched else []
        return [self.parameters.values[: self.parameters.size], *self.optimizer.state, *marks]

    def report(self) -> dict[str, object]:
        return {"consensus_distance": self._distance}
