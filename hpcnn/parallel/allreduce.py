"""Synchronous data parallelism: sum the gradients, update one shard a rank, share the result."""

from hpcnn.parallel.shards import Shards
from hpcnn.parallel.strategy import Assignment, Job, Strategy
from hpcnn.parallel.world import World


class Allreduce(Strategy):
    def __init__(self, world: World, job: Job) -> None:
        super().__init__(world, job)
        self.shards = Shards(world, self.parameters.size, self.kernels)
        self.allocate(self.shards.total)
        self.values = self.shards.mine(self.parameters.values)
        self.optimizer = self.optimizer_for(self.shards.size)

    def update(self, assignment: Assignment) -> bool:
        gradient = self.shards.reduce_scatter(self.parameters.gradient)
        scale = self.optimizer.clip_scale(gradient, self.world.sum)
        self.optimizer.apply(self.values, gradient, assignment.step, scale)
        self.shards.all_gather(self.parameters.values)
        return True
