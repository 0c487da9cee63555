"""Asynchronous training through parameter servers, which are the first ranks.

Each server keeps a shard of the weights. A worker tells rank 0 that it has the gradient of a share
of a batch, and rank 0 sends an order to it and to the other servers. So all shards see the same
gradients in the same order, and one that is too old never travels.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from time import perf_counter, sleep
from typing import Any, cast

import numpy as np

from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.parameters import Parameter
from hpcnn.autodiff.passes import Pass
from hpcnn.errors import UserError
from hpcnn.kernels import Array
from hpcnn.parallel.reducers.shards import check_message
from hpcnn.parallel.server.accumulator import Accumulator
from hpcnn.parallel.server.dispatcher import NO_SHARE, Dispatcher, Order
from hpcnn.parallel.startup import MPI
from hpcnn.parallel.strategy import ROUND_SECONDS, Assignment, Job, Shares, Strategy
from hpcnn.parallel.world import World
from hpcnn.system.arithmetic import as_slice, block_range

STALENESS_A_WORKER = 4
SPIN_SECONDS = 0.0005


def _complete(*requests: MPI.Request) -> None:
    """MPI's own waits spin. Where ranks share cores, that starves the rank that they wait for."""
    while not MPI.Request.Testall(requests):
        os.sched_yield()


def _await_message(comm: MPI.Comm) -> None:
    """No payload is on its way meanwhile, so a long wait may sleep, for a small part of it."""
    start = perf_counter()
    while not comm.Iprobe():
        if (waited := perf_counter() - start) > SPIN_SECONDS:
            sleep(min(waited / 20, 0.01))
        else:
            os.sched_yield()


class RemoteTable(Layout):
    """A worker asks the servers for the rows of an embedding table that its batch uses."""

    def __init__(self, strategy: "Server") -> None:
        self._strategy = strategy

    def fetch_rows(self, run: Pass, table: Parameter, rows: Array) -> None:
        if run.training:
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
        self.place(parameters.zeros(parameters.size))
        # Servers wait for any message on `control`, so the payloads keep off it.
        self.control, self.payloads = world.comm.Dup(), world.comm.Dup()
        self.cleanup.callback(self.control.Free)
        self.cleanup.callback(self.payloads.Free)
        self.servers, self.workers = range(servers), range(servers, world.size)
        dense = range(parameters.dense_size)
        self.shards = [as_slice(self.cut(dense, servers, server)) for server in self.servers]
        self.rows = [
            {
                table.name: block_range(table.shape[0], servers, server)
                for table in parameters.tables
            }
            for server in self.servers
        ]
        serves = world.rank in self.servers
        shard = self.shards[world.rank] if serves else as_slice(range(0))
        rows = self.rows[world.rank] if serves else dict.fromkeys(self.rows[0], range(0))
        self.optimizer = self.optimizer_for([dense[shard]], rows)
        self.shares = Shares(job.schedule, len(self.workers))
        peers = self.cleanup.enter_context(world.split(serves))
        self.accumulator = Accumulator(self.optimizer, self.shares.per_step, peers.sum)
        bound = STALENESS_A_WORKER * len(self.workers) if bound is None else bound
        self.dispatcher = Dispatcher(self.workers, bound, self.shares.per_step)
        self._following = NO_SHARE

    def start_at(self, step: int) -> None:
        super().start_at(step)
        self.dispatcher.next_share = step * self.shares.per_step
        self.accumulator.step = step

    def round(self, limit: int) -> Iterator[Assignment]:
        if self.world.rank in self.workers:
            self._obey()
            while self._following != NO_SHARE:
                yield self.shares.assignment(self._following)
        else:
            self._serve(self._decide(limit) if self.world.is_root else self._overhear())
        self.step = self.world.on_root(lambda: self.dispatcher.next_share) // self.shares.per_step

    def update(self, assignment: Assignment) -> bool:
        parameters, weight = self.parameters, self.shares.weight(assignment)
        if not weight:  # a short batch may have fewer rows than shares
            parameters.gradient.fill(0)
            parameters.table_gradients = {}
        elif weight != 1:
            sparse = parameters.table_gradients.values()
            for part in (parameters.gradient, *(each.values for each in sparse)):
                part *= weight
        with self.world.traffic.sending():
            self.control.send(None, 0, Tag.FINISHED)
        return self._obey().accepted != NO_SHARE

    def fetch_rows(self, table: Parameter, rows: Array) -> None:
        for server, own in enumerate(each[table.name] for each in self.rows):
            wanted = rows[(own.start <= rows) & (rows < own.stop)]
            with self.world.traffic.sending(wanted.nbytes):
                self.control.send((table.name, wanted), server, Tag.ROWS)
                table.values[wanted] = self.payloads.recv(source=server)

    def _obey(self) -> Order:
        """A worker's side of an order."""
        order, comm, parameters = self._next_message()[1], self.payloads, self.parameters
        requests, sparse = [], parameters.table_gradients
        for server, part in enumerate(self.shards):
            if order.accepted != NO_SHARE:
                rows = {name: each.within(self.rows[server][name]) for name, each in sparse.items()}
                with self.world.traffic.sending(
                    parameters.gradient[part].nbytes + sum(each.nbytes for each in rows.values())
                ):
                    requests += [
                        comm.Isend(parameters.gradient[part], server),
                        comm.isend(rows, server),
                    ]
            if order.following != NO_SHARE:
                requests.append(comm.Irecv(parameters.dense[part], server))
        with self.world.traffic.sending():
            _complete(*requests)
        self._following = order.following
        return cast(Order, order)

    def _serve(self, orders: Iterator[Order]) -> None:
        """A server's side of each order."""
        accumulator = self.accumulator
        for worker, accepted, following in orders:
            if accepted != NO_SHARE:
                with self.world.traffic.sending():
                    _complete(self.payloads.Irecv(accumulator.inbox, worker))
                    sparse = self.payloads.recv(source=worker)
                accumulator.add(sparse)
            if following != NO_SHARE:
                with self.world.traffic.sending(accumulator.forecast.nbytes):
                    _complete(self.payloads.Isend(accumulator.forecast, worker))

    def _next_message(self) -> tuple[int, Any]:
        """Its sender and its content. Requests for rows are answered meanwhile."""
        status = MPI.Status()
        while True:
            with self.world.traffic.sending():
                _await_message(self.control)
                content = self.control.recv(status=status)
            if status.tag != Tag.ROWS:
                return status.source, content
            table, wanted = content
            rows = self.parameters[table].values[wanted]
            with self.world.traffic.sending(rows.nbytes):
                self.payloads.send(rows, status.source)

    def _decide(self, limit: int) -> Iterator[Order]:
        dispatcher, limit = self.dispatcher, limit * self.shares.per_step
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
            working -= order.following == NO_SHARE
            yield order

    @contextmanager
    def agreed_model(self) -> Iterator[None]:
        for server in self.servers:
            self.payloads.Bcast(self.parameters.dense[self.shards[server]], server)
            for table, rows in self.rows[server].items():
                self.payloads.Bcast(self.parameters[table].values[as_slice(rows)], server)
        yield

    def report(self) -> dict[str, object]:
        return self.world.on_root(self.dispatcher.report)
