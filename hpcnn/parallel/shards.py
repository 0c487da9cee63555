"""A flat buffer in equal shards, one for each rank, and the two halves of an allreduce on it."""

import numpy as np

from hpcnn.autodiff.parameters import padded
from hpcnn.errors import UserError
from hpcnn.kernels import Array, Backend
from hpcnn.parallel.startup import MPI
from hpcnn.parallel.world import World
from hpcnn.system.arithmetic import ceil_div

MOST_VALUES = 2**31 - 1  # in one MPI-3 message


def check_message(size: int) -> None:
    if size > MOST_VALUES:
        raise UserError(f"{size:,} parameters are too many for each rank: use --strategy cannon")


class Shards:
    def __init__(self, world: World, size: int, kernels: Backend) -> None:
        self.world = world
        self.size = padded(ceil_div(size, world.size))
        self.total = self.size * world.size
        check_message(self.total)
        self._sum: Array = kernels.empty(self.size if world.size > 1 else 0)
        self._payload = self._sum.nbytes * (world.size - 1)

    def mine(self, flat: Array) -> Array:
        return flat[self.size * self.world.rank :][: self.size]

    def reduce_scatter(self, flat: Array) -> Array:
        """This rank's shard of the sum over all ranks."""
        if self.world.size == 1:
            return flat
        with self.world.traffic.sending(self._payload):
            self.world.comm.Reduce_scatter_block(flat, self._sum)
        return self._sum

    def all_gather(self, flat: Array) -> None:
        """Fill in the other ranks' shards."""
        if self.world.size > 1:
            with self.world.traffic.sending(self._payload):
                self.world.comm.Allgather(MPI.IN_PLACE, flat)

    def average(self, values: Array) -> None:
        """Replace the start of a buffer, which has room for all the shards, by its mean."""
        flat = values[: self.total]
        np.divide(self.reduce_scatter(flat), self.world.size, out=self.mine(flat))
        self.all_gather(flat)
