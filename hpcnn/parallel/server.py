"""Asynchronous training through parameter servers, which are the first ranks.

Each server keeps a shard of the weights. A worker tells rank 0 that it has a gradient, and rank 0
sends an order to it and to the other servers. So all shards see the same updates in the same
order, and a gradient that is too old never travels.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from time import perf_counter
from typing import Any, cast

import numpy as np

from hpcnn.errors import UserError
from hpcnn.kernels import Array
from hpcnn.ops import Tape
from hpcnn.ops.layout import Layout
from hpcnn.ops.parameters import Parameter
from hpcnn.parallel.blocks import as_slice, block_range
from hpcnn.parallel.dispatcher import NO_STEP, Dispatcher, Order
from hpcnn.parallel.shards import check_message
from hpcnn.parallel.startup import MPI
from hpcnn.parallel.strategy import ROUND_SECONDS, Assignment, Job, Strategy
from hpcnn.parallel.world import World

STALENESS_A_WORKER = 4


class RemoteTable(Layout):
    """A worker asks the servers for the rows of the embedding table that its batch uses."""

    def __init__(self, strategy: "Server") -> None:
        self._strategy = strategy

    def fetch_rows(self, tape: Tape, table: Parameter, rows: Array) -> None:
        if tape.training:
            self._strategy.fetch_rows(table, np.unique(rows))


class Tag(IntEnum):
    FINISHED = 0
    ORDER = 1
    ROWS = 2


class Server(Strategy):
    def __init__(self, world: World, job: Job) -> None:
        servers, bound = job.parallel.servers or 1, job.parallel.max_staleness
        if world.size <= servers:
            raise UserError(
                f"--strategy server with {servers} serving needs at least {servers + 1} ranks, "
                f"not {world.size}: start more, or use --strategy allreduce"
            )
        super().__init__(world, job, RemoteTable(self))
        parameters = self.parameters
        check_message(parameters.size)
        self.allocate(parameters.size)
        # Servers wait for any message on `control`, so the payloads keep off it.
        self.control, self.payloads = world.comm.Dup(), world.comm.Dup()
        self.cleanup.callback(self.control.Free)
        self.cleanup.callback(self.payloads.Free)
        self.servers, self.workers = range(servers), range(servers, world.size)
        table_rows = parameters.table.shape[0] if parameters.table else 0
        self.shards = [
            as_slice(block_range(parameters.dense_size, servers, s)) for s in self.servers
        ]
        self.rows = [block_range(table_rows, servers, server) for server in self.servers]
        serves = world.rank in self.servers
        self.shard = self.shards[world.rank] if serves else as_slice(range(0))
        rows = self.rows[world.rank] if serves else range(0)
        self.optimizer = self.optimizer_for(range(parameters.dense_size)[self.shard], rows)
        default_bound = STALENESS_A_WORKER * len(self.workers)
        self.dispatcher = Dispatcher(self.workers, default_bound if bound is None else bound)
        self._following = NO_STEP

    def start_at(self, step: int) -> None:
        super().start_at(step)
        self.dispatcher.next_step = step

    def round(self, limit: int) -> Iterator[Assignment]:
        if self.world.rank in self.workers:
            self._obey()
            while self._following != NO_STEP:
                yield self.whole_batch(self._following)
        else:
            self._serve(self._decide(limit) if self.world.is_root else self._overhear())
        self.step = self.world.on_root(lambda: self.dispatcher.next_step)

    def update(self, assignment: Assignment) -> bool:
        gradient, sparse = self.parameters.gradient, self.parameters.table_gradient
        if (scale := self.optimizer.clip_scale(gradient, sparse)) != 1:
            for part in (gradient, sparse.values) if sparse else (gradient,):
                part *= scale
        with self.world.traffic.sending():
            self.control.send(None, 0, Tag.FINISHED)
        return self._obey().accepted != NO_STEP

    def fetch_rows(self, table: Parameter, rows: Array) -> None:
        for server, own in enumerate(self.rows):
            wanted = rows[(own.start <= rows) & (rows < own.stop)]
            with self.world.traffic.sending(wanted.nbytes):
                self.control.send(wanted, server, Tag.ROWS)
                table.values[wanted] = self.payloads.recv(source=server)

    def _obey(self) -> Order:
        """A worker's side of an order."""
        order, comm, parameters = self._next_message()[1], self.payloads, self.parameters
        requests, sparse = [], parameters.table_gradient
        for server, part in enumerate(self.shards):
            if order.accepted != NO_STEP:
                rows = sparse and sparse.within(self.rows[server])
                with self.world.traffic.sending(
                    parameters.gradient[part].nbytes + (rows.nbytes if rows else 0)
                ):
                    requests += [
                        comm.Isend(parameters.gradient[part], server),
                        comm.isend(rows, server),
                    ]
            if order.following != NO_STEP:
                requests.append(comm.Irecv(parameters.dense[part], server))
        with self.world.traffic.sending():
            MPI.Request.Waitall(requests)
        self._following = order.following
        return cast(Order, order)

    def _serve(self, orders: Iterator[Order]) -> None:
        """A server's side of each order."""
        values, gradient = self.parameters.dense[self.shard], self.parameters.gradient[self.shard]
        for worker, accepted, following in orders:
            if accepted != NO_STEP:
                with self.world.traffic.sending():
                    self.payloads.Recv(gradient, worker)
                    sparse = self.payloads.recv(source=worker)
                self.optimizer.apply(values, gradient, accepted, 1.0, sparse)
            if following != NO_STEP:
                with self.world.traffic.sending(values.nbytes):
                    self.payloads.Send(values, worker)

    def _next_message(self) -> tuple[int, Any]:
        """Its sender and its content. Requests for rows are answered meanwhile."""
        status, table = MPI.Status(), self.parameters.table
        while True:
            with self.world.traffic.sending():
                content = self.control.recv(status=status)
            if not (table and status.tag == Tag.ROWS):
                return status.source, content
            rows = table.values[content]
            with self.world.traffic.sending(rows.nbytes):
                self.payloads.send(rows, status.source)

    def _decide(self, limit: int) -> Iterator[Order]:
        dispatcher = self.dispatcher
        yield from map(self._announce, dispatcher.begin(limit, perf_counter() + ROUND_SECONDS))
        while dispatcher.busy:
            yield self._announce(dispatcher.finished(self._next_message()[0], perf_counter()))

    def _announce(self, order: Order) -> Order:
        with self.world.traffic.sending():
            for rank in (order.worker, *self.servers[1:]):
                self.control.send(order, rank, Tag.ORDER)
        return order

    def _overhear(self) -> Iterator[Order]:
        working = len(self.workers)
        while working:
            order = self._next_message()[1]
            working -= order.following == NO_STEP
            yield order

    @contextmanager
    def agreed_model(self) -> Iterator[None]:
        for server in self.servers:
            self.payloads.Bcast(self.parameters.dense[self.shards[server]], server)
            if table := self.parameters.table:
                self.payloads.Bcast(table.values[as_slice(self.rows[server])], server)
        yield

    def report(self) -> dict[str, object]:
        return self.world.on_root(self.dispatcher.report)
