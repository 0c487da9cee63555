"""Asynchronous training through parameter servers, which are the first ranks.

Each server keeps a shard of the weights. A worker tells rank 0 that it has a gradient, and rank 0
sends an order to it and to the other servers. So all shards see the same updates in the same
order, and a gradient that is too old never travels.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from time import perf_counter

import numpy as np

from hpcnn.errors import UserError
from hpcnn.parallel.dispatcher import NO_STEP, Dispatcher, Order
from hpcnn.parallel.shards import check_message
from hpcnn.parallel.startup import MPI
from hpcnn.parallel.strategy import ROUND_SECONDS, Assignment, Job, Strategy
from hpcnn.parallel.world import World, as_slice, block_range

STALENESS_A_WORKER = 4


class Tag(IntEnum):
    FINISHED = 0
    ORDER = 1
    SHARD = 2


class Server(Strategy):
    def __init__(self, world: World, job: Job) -> None:
        servers, bound = job.parallel.servers or 1, job.parallel.max_staleness
        if world.size <= servers:
            raise UserError(
                f"--strategy server with {servers} serving needs at least {servers + 1} ranks, "
                f"not {world.size}: start more, or use --strategy allreduce"
            )
        super().__init__(world, job)
        size = self.parameters.size
        check_message(size)
        self.allocate(size)
        self.comm = world.comm.Dup()
        self.cleanup.callback(self.comm.Free)
        self.workers = range(servers, world.size)
        self.shards = [as_slice(block_range(size, servers, server)) for server in range(servers)]
        self.shard = self.shards[world.rank] if world.rank < servers else slice(0)
        self.optimizer = self.optimizer_for(self.parameters.values[self.shard].size)
        default_bound = STALENESS_A_WORKER * len(self.workers)
        self.dispatcher = Dispatcher(self.workers, default_bound if bound is None else bound)
        self._following = NO_STEP

    def round(self, limit: int) -> Iterator[Assignment]:
        if self.world.rank in self.workers:
            self._obey()
            while self._following != NO_STEP:
                yield self.whole_batch(self._following)
        else:
            self._serve(self._decide(limit) if self.world.is_root else self._overhear())
        self.step = self.world.on_root(lambda: self.dispatcher.next_step)

    def update(self, assignment: Assignment) -> bool:
        if (scale := self.optimizer.clip_scale(self.parameters.gradient)) != 1:
            self.parameters.gradient *= scale
        with self.world.traffic.sending():
            self.comm.Send(b"", 0, Tag.FINISHED)
        return self._obey().accepted != NO_STEP

    def _obey(self) -> Order:
        """A worker's side of an order."""
        order, comm, parameters = self._receive_order(), self.comm, self.parameters
        pushes = list(enumerate(self.shards)) if order.accepted != NO_STEP else []
        pulls = list(enumerate(self.shards)) if order.following != NO_STEP else []
        with self.world.traffic.sending(parameters.gradient.nbytes if pushes else 0):
            MPI.Request.Waitall(
                [comm.Isend(parameters.gradient[part], rank, Tag.SHARD) for rank, part in pushes]
                + [comm.Irecv(parameters.values[part], rank, Tag.SHARD) for rank, part in pulls]
            )
        self._following = order.following
        return order

    def _serve(self, orders: Iterator[Order]) -> None:
        """A server's side of each order."""
        values, gradient = self.parameters.values[self.shard], self.parameters.gradient[self.shard]
        for worker, accepted, following in orders:
            if accepted != NO_STEP:
                with self.world.traffic.sending():
                    self.comm.Recv(gradient, worker, Tag.SHARD)
                self.optimizer.apply(values, gradient, accepted)
            if following != NO_STEP:
                with self.world.traffic.sending(values.nbytes):
                    self.comm.Send(values, worker, Tag.SHARD)

    def _decide(self, limit: int) -> Iterator[Order]:
        dispatcher, status = self.dispatcher, MPI.Status()
        yield from map(self._announce, dispatcher.begin(limit, perf_counter() + ROUND_SECONDS))
        while dispatcher.busy:
            with self.world.traffic.sending():
                self.comm.Recv(bytearray(), MPI.ANY_SOURCE, Tag.FINISHED, status)
            yield self._announce(dispatcher.finished(status.source, perf_counter()))

    def _announce(self, order: Order) -> Order:
        with self.world.traffic.sending():
            for rank in (order.worker, *range(1, len(self.shards))):
                self.comm.Send(np.array(order, np.int64), rank, Tag.ORDER)
        return order

    def _receive_order(self) -> Order:
        message = np.empty(len(Order._fields), np.int64)
        with self.world.traffic.sending():
            self.comm.Recv(message, 0, Tag.ORDER)
        return Order(*message.tolist())

    def _overhear(self) -> Iterator[Order]:
        working = len(self.workers)
        while working:
            order = self._receive_order()
            working -= order.following == NO_STEP
            yield order

    @contextmanager
    def agreed_model(self) -> Iterator[None]:
        for server, part in enumerate(self.shards):
            self.comm.Bcast(self.parameters.values[part], server)
        yield

    def report(self) -> dict[str, object]:
        return self.world.on_root(self.dispatcher.report)
