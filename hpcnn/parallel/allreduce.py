"""Synchronous data parallelism: sum the gradients, update one shard a rank, share the result."""

import numpy as np

from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.sparse import RowGradient, union
from hpcnn.kernels import Array
from hpcnn.parallel.shards import Shards
from hpcnn.parallel.strategy import Assignment, Job, Strategy
from hpcnn.parallel.world import World


class SharedBatch(Layout):
    """The ranks' rows are one batch."""

    def __init__(self, world: World) -> None:
        self._world = world

    def batch_means(self, sums: Array, count: int) -> Array:
        with self._world.traffic.sending(8 * (sums.size + 1) * (self._world.size > 1)):
            *totals, terms = self._world.sums(*sums.ravel().tolist(), count)
        return np.asarray(np.reshape(totals, sums.shape) / terms)

    def batch_total(self, count: int) -> int:
        with self._world.traffic.sending():
            return round(self._world.sum(count))

    def batch_union(self, values: Array) -> Array:
        return np.unique(self._world.pool(values))


class Allreduce(Strategy):
    def __init__(self, world: World, job: Job) -> None:
        super().__init__(world, job, SharedBatch(world) if world.size > 1 else None)
        self.shards = Shards(world, self.parameters.dense_size, self.kernels)
        self.allocate(self.parameters.table_size + self.shards.total)
        self.values = self.shards.mine(self.parameters.dense)
        self.optimizer = self.optimizer_for(world.share(self.shards.total))

    def update(self, assignment: Assignment) -> bool:
        gradient = self.shards.reduce_scatter(self.parameters.gradient)
        sparse = {
            n: self._sum_over_ranks(own) for n, own in self.parameters.table_gradients.items()
        }
        scale = self.optimizer.clip_scale(gradient, sparse, self.world.sum)
        self.optimizer.apply(self.values, gradient, assignment.step, scale, sparse)
        self.shards.all_gather(self.parameters.dense)
        return True

    def whole_moment(self, moment: str) -> Array:
        # The table's copies are equal, and their mean could round to something else.
        flat = self.parameters.zeros(self.parameters.values.size)
        for own, place in self.optimizer.places_of(moment, flat):
            place[...] = own
        self.shards.all_gather(flat[self.parameters.table_size :])
        return flat

    def _sum_over_ranks(self, mine: RowGradient) -> RowGradient:
        """Only the rows that were used travel, and every rank then updates them all."""
        if self.world.size == 1:
            return mine
        listed = self.world.pool(mine.rows)
        rows = union(listed)
        if len(listed) < 2 * len(rows):
            return RowGradient(*self.kernels.sum_rows(listed, self.world.pool(mine.values)))
        # The ranks share many rows, as in a softmax, so a sum moves fewer bytes than a gather.
        values = np.zeros((len(rows), mine.values.shape[1]), np.float32)
        values[np.searchsorted(rows, mine.rows)] = mine.values
        self.world.add_up(values)
        return RowGradient(rows, values)
