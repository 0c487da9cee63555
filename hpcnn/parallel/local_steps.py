"""What gossip and averaging share: each rank trains its own copy, and mixes it now and then."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from hpcnn.kernels import Array
from hpcnn.parallel.shards import Shards
from hpcnn.parallel.strategy import Assignment, Job, Strategy
from hpcnn.parallel.world import World


class LocalSteps(Strategy):
    def __init__(self, world: World, job: Job) -> None:
        super().__init__(world, job)
        self.period = job.parallel.period or 1
        self._shards = Shards(world, self.parameters.size, self.kernels)
        self.allocate(self._shards.total)
        self.optimizer = self.optimizer_for()
        self._distance = 0.0

    @abstractmethod
    def mix(self) -> None: ...

    def assignment(self, step: int) -> Assignment:
        rows = super().assignment(step).rows
        return Assignment(step, rows, len(rows))

    def update(self, assignment: Assignment) -> bool:
        if assignment.rows:  # a short last batch may leave this rank without any
            self.optimizer.descend(assignment.step)
        if (assignment.step + 1) % self.period == 0 and self.world.size > 1:
            self.mix()
        return True

    def replace_by_mean(self, values: Array) -> None:
        mine = self._shards.mine(values)
        mine[...] = self._shards.reduce_scatter(values)
        mine /= self.world.size
        self._shards.all_gather(values)

    @contextmanager
    def agreed_model(self) -> Iterator[None]:
        values = self.parameters.values
        own = values.copy()
        self.replace_by_mean(values)
        squares = self.world.sum(self.kernels.sum_of_squares(own - values))
        self._distance = math.sqrt(squares / self.world.size)
        yield
        values[...] = own

    def own_state(self) -> list[Array]:
        return [self.parameters.values, *self.optimizer.state]

    def report(self) -> dict[str, object]:
        return {"consensus_distance": self._distance}
