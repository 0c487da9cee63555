"""Lock-free training on one node: every rank updates the same weights in shared memory."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np

from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu
from hpcnn.optim.optimizer import Optimizer
from hpcnn.parallel.strategy import ROUND_SECONDS, Assignment, Job, Shares, Strategy
from hpcnn.parallel.team import Team
from hpcnn.parallel.world import World
from hpcnn.system.arithmetic import ceil_div


class Lookahead:
    """One rank's updates to the shared values, and the point at which it takes its next gradient.

    Other ranks' updates will land before that gradient does. It expects as many as last time, each
    like its own, and so looks that far ahead. Without this, momentum does not bear the delay.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer, self._parameters = optimizer, optimizer.parameters
        self._shared = self.point = self._parameters.dense
        self._ahead, self._change = (optimizer.kernels.empty(self._shared.size) for _ in range(2))

    def update(self, step: int, weight: float, staleness: int) -> None:
        optimizer, shared, ahead, change = self._optimizer, self._shared, self._ahead, self._change
        gradient, sparse = self._parameters.gradient, self._parameters.table_gradients
        scale = optimizer.clip_scale(gradient, sparse)
        if not staleness:
            optimizer.apply(shared, gradient, step, scale, sparse, weight)
            self.reset()
            return
        ahead[...] = shared  # read once, so that the change holds nothing from other ranks
        change[...] = ahead
        optimizer.apply(change, gradient, step, scale, sparse, weight)
        change -= ahead
        shared += change
        np.multiply(change, staleness, out=ahead)
        ahead += shared
        self._look_at(ahead)

    def reset(self) -> None:
        """Let the network see the shared values themselves."""
        self._look_at(self._shared)

    def _look_at(self, point: Array) -> None:
        if point is not self.point:
            self.point = point
            for parameter, view in self._parameters.views(point, dense_only=True):
                parameter.values = view


class Hogwild(Strategy):
    """Each rank takes the next share of a batch whenever it is free.

    The optimizer's moments stay private: a race could pair one rank's first moment with another's
    second, and Adam's step would then have no bound.
    """

    def __init__(self, world: World, job: Job) -> None:
        super().__init__(world, job)
        self.team = Team.on_node(world, 4 * self.parameters.size)
        if world.max(self.team.size < world.size):
            raise UserError(
                "hogwild needs all ranks on one node, sharing memory: use --strategy server"
            )
        self.next_share = self.team.zeros(1, dtype=np.int64)
        self.place(self.team.zeros(self.parameters.size))
        self.optimizer = self.optimizer_for()
        self.shares, self.lookahead = Shares(job.schedule, world.size), Lookahead(self.optimizer)
        self._taken = 0  # by all ranks, when this one last took a share

    def _table_moment(self, rows: int, width: int) -> Array:
        return Team().zeros(rows, width)

    @property
    def _say(self) -> int:
        """A rank that has had few shares, or none, has seen little of the run."""
        return self.optimizer.updates

    def start_at(self, step: int) -> None:
        super().start_at(step)
        self.next_share[0] = step * self.shares.per_step
        self.team.barrier()

    def round(self, limit: int) -> Iterator[Assignment]:
        deadline, per_step = perf_counter() + ROUND_SECONDS, self.shares.per_step
        while (share := cpu.take_ticket(self.next_share, limit * per_step)) < limit * per_step:
            self._taken = share + 1
            if (assignment := self.shares.assignment(share)).rows:
                yield assignment
            if perf_counter() > deadline:
                limit = ceil_div(self._taken, per_step)  # a round ends with a whole step
        self.lookahead.reset()
        self.team.barrier()
        self.step = int(self.next_share[0]) // per_step
        self.team.barrier()

    def update(self, assignment: Assignment) -> bool:
        # More than one from each other rank means a pause, which says nothing of the next share.
        staleness = min(int(self.next_share[0]) - self._taken, self.world.size - 1)
        self.lookahead.update(assignment.step, self.shares.weight(assignment), staleness)
        return True
