"""Lock-free training on one node: every rank updates the same weights in shared memory."""

import shutil
from collections.abc import Iterator
from time import perf_counter

import numpy as np

from hpcnn.errors import UserError
from hpcnn.kernels import cpu
from hpcnn.parallel.startup import MPI
from hpcnn.parallel.strategy import ROUND_SECONDS, Assignment, Job, Strategy
from hpcnn.parallel.world import World

HEADER_BYTES = 64  # a cache line for the counter of steps


def _check_room(size: int) -> None:
    """MPI maps more than there is without a word, and the job then dies of SIGBUS."""
    if size > (free := shutil.disk_usage("/dev/shm").free):
        raise UserError(f"hogwild needs {size:,} bytes of /dev/shm, which has {free:,} free")


class Hogwild(Strategy):
    """Each rank takes the next whole batch whenever it is free.

    The optimizer's moments stay private: a race could pair one rank's first moment with another's
    second, and Adam's step would then have no bound.
    """

    def __init__(self, world: World, job: Job) -> None:
        if world.node.size < world.size:
            raise UserError(
                "hogwild needs all ranks on one node: across nodes, use --strategy server"
            )
        super().__init__(world, job)
        parameters = self.parameters
        size = HEADER_BYTES + 4 * parameters.size
        world.on_root(lambda: _check_room(size))
        self.window = MPI.Win.Allocate_shared(size if world.is_root else 0, 1, comm=world.comm)
        self.window.Lock_all(MPI.MODE_NOCHECK)
        self.cleanup.callback(self.window.Free)
        self.cleanup.callback(self.window.Unlock_all)
        memory = np.asarray(self.window.Shared_query(0)[0])[:size]
        self.next_step = memory[:8].view(np.int64)
        parameters.place(memory[HEADER_BYTES:].view(np.float32))
        if world.is_root:
            memory.fill(0)
            parameters.initialise(job.schedule.seed)
        self._synchronise()
        self.optimizer = self.optimizer_for()

    def _synchronise(self) -> None:
        with self.world.traffic.sending():
            self.window.Sync()
            self.world.barrier()
            self.window.Sync()

    def start_at(self, step: int) -> None:
        super().start_at(step)
        self.next_step[0] = step
        self._synchronise()

    def round(self, limit: int) -> Iterator[Assignment]:
        deadline = perf_counter() + ROUND_SECONDS
        while (step := cpu.take_ticket(self.next_step, limit)) < limit:
            yield self.whole_batch(step)
            if perf_counter() > deadline:
                break
        self._synchronise()
        self.step = int(self.next_step[0])
        self._synchronise()

    def update(self, assignment: Assignment) -> bool:
        self.optimizer.descend(assignment.step)
        return True
