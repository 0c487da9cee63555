"""What gossip and averaging share: each rank trains its own copy, and mixes it now and then."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from hpcnn.autodiff.parameters import CACHE_LINE
from hpcnn.kernels import Array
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
        parameters, by_rows = self.parameters, job.parallel.mix_rows != "all" and world.size > 1
        self.touched = {t.name: TouchedRows(t.shape[0]) for t in parameters.tables if by_rows}
        # The values that are mixed whole, every time.
        self.mixed = parameters.values[parameters.table_size * by_rows : parameters.size]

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
        for table in self.touched.keys() & self.parameters.table_gradients:
            self.touched[table].add(self.parameters.table_gradients[table].rows)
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
        marks = [touched.marks for touched in self.touched.values()]
        return [self.parameters.values[: self.parameters.size], *self.optimizer.state, *marks]

    def report(self) -> dict[str, object]:
        return {"consensus_distance": self._distance}
