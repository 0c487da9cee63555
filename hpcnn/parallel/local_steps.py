"""Gossip and averaging: each worker trains its own copy, and a mixer brings them together.

A worker is a rank, or a node whose ranks take exact steps together.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from hpcnn.autodiff.operation import Role
from hpcnn.autodiff.parameters import Parameters
from hpcnn.autodiff.sparse import union
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu
from hpcnn.parallel.allreduce import Allreduce
from hpcnn.parallel.mixers.average import Average, average
from hpcnn.parallel.mixers.gossip import CompressedGossip, Gossip
from hpcnn.parallel.mixers.mixer import Mixed, Mixer, Piece
from hpcnn.parallel.mixers.rows import TouchedRows
from hpcnn.parallel.nodes import Nodes
from hpcnn.parallel.strategy import Assignment, Job
from hpcnn.parallel.team import Mailbox
from hpcnn.parallel.world import LoneWorld, World
from hpcnn.system.arithmetic import as_slice, block_range


def pieces_in(parameters: Parameters, span: range) -> tuple[range, list[Piece]]:
    """The span, with any end that cuts a table's row moved back to its start, and its pieces."""
    edges, pieces = [span.start, span.stop], []
    for t in parameters.tables:
        edges = [e - (e - t.start) % t.shape[1] * (0 < e - t.start < t.size) for e in edges]
    for p in parameters:
        start, stop = max(p.start, edges[0]), min(p.start + p.size, edges[1])
        if start < stop:
            columns = p.shape[1] if p.role is Role.TABLE else stop - start
            pieces.append(Piece(start - edges[0], (stop - start) // columns, columns))
    return range(*edges), pieces


class LocalSteps(Allreduce):
    def __init__(self, world: World, job: Job, kind: type[Mixer]) -> None:
        worker = world.node if job.parallel.worker == "node" else LoneWorld()
        super().__init__(world, job, worker)
        if world.max(self.team.size < worker.size):
            raise UserError("--worker node needs the ranks of each node to share memory")
        self._workers = workers = self.cleanup.enter_context(Nodes(world, self.team))
        if job.parallel.worker == "node":
            self.layout_in_words = f" among {workers.count} node{'s' * (workers.count > 1)}"
        self._members, self._distance = worker.allgather(world.rank), 0.0
        self._rows_of_worker, self._mailbox = cache(self._count_rows), Mailbox(self.team)
        p, by_rows = self.parameters, job.parallel.mix_rows != "all" and workers.count > 1
        self.touched = {t.name: TouchedRows(t.shape[0]) for t in p.tables if by_rows}
        self.mixer: Mixer | None = None
        if workers.lane:
            span, pieces = pieces_in(p, workers.carried(range(p.table_size * by_rows, p.size)))
            tables = {
                name: p[name].values[as_slice(self._lanes_rows(name, self.team.rank))]
                for name in self.touched
            }
            mixed = Mixed(p.values[as_slice(span)], pieces, tables)
            self.mixer = self.cleanup.enter_context(kind(workers.lane, mixed, job.parallel))
        self.team.barrier()

    def _lanes_rows(self, table: str, lane: int) -> range:
        return block_range(self.parameters[table].shape[0], self._workers.lanes, lane)

    def _count_rows(self, batch_size: int) -> int:
        return sum(len(block_range(batch_size, self.world.size, rank)) for rank in self._members)

    def assignment(self, step: int) -> Assignment:
        """With fewer rows than ranks, a worker that has none repeats the next rank's.

        If it stood still, it would hold back every worker that mixes with it.
        """
        _, own, size = super().assignment(step)
        if rows := self._rows_of_worker(size):
            return Assignment(step, own, rows)
        return Assignment(step, range(own.start, own.start + self.team.is_leader), 1)

    def update(self, assignment: Assignment) -> bool:
        super().update(assignment)
        for table in self.touched.keys() & self.parameters.table_gradients:
            self.touched[table].add(self.parameters.table_gradients[table].rows)
        if (assignment.step + 1) % (self.job.parallel.period or 1) == 0:
            self.mix()
        return bool(super().assignment(assignment.step).rows)

    def _take_touched(self, table: str) -> Array:
        """This lane's rows that any rank of the worker has used, counted from its first."""
        rows = self.touched[table].take()
        starts = [self._lanes_rows(table, lane).start for lane in range(self.team.size)]
        own = self._mailbox.exchange(np.split(rows, np.searchsorted(rows, starts[1:])))
        return (union(own) - starts[self.team.rank]).astype(np.int32)

    def mix(self) -> None:
        self.reducer.finish()
        touched = {table: self._take_touched(table) for table in self.touched}
        if self.mixer:
            self.mixer.mix(touched)
        self.team.barrier()

    def steps(self, steps: range) -> Iterator[Assignment]:
        yield from super().steps(steps)
        if self.mixer:
            self.mixer.finish()

    def _carried(self, flat: Array) -> Array:
        return flat[as_slice(self._workers.carried(range(flat.size)))]

    def _average(self, flat: Array) -> None:
        self.team.barrier()
        if self._workers.lane:
            average(self._workers.lane, self._carried(flat))
        self.team.barrier()

    @contextmanager
    def agreed_model(self) -> Iterator[None]:
        carried = self._carried(self.parameters.values)
        own = carried.copy()
        self._average(self.parameters.values)
        squares = self.world.sum(cpu.sum_of_squares(own - carried))
        self._distance = math.sqrt(squares / self._workers.count)
        yield
        self.team.barrier()
        carried[...] = own
        self.team.barrier()

    def whole_moment(self, moment: str) -> Array:
        self._average(flat := super().whole_moment(moment))
        return flat

    def own_state(self) -> list[Array]:
        """The leader saves what the worker's ranks share."""
        state = [*self.optimizer.moments.values(), *self.optimizer.factors.values()]
        state = [self.parameters.values, *self.optimizer.state] if self.team.is_leader else state
        marks = [touched.marks for touched in self.touched.values()]
        return [*state, *marks, *(self.mixer.state if self.mixer else ())]

    def arrangement(self) -> list[object]:
        teams = self.world.sum(hash((self.world.rank, self._members[0])) % 2**32)
        by_node, has_average = self.job.parallel.worker == "node", bool(self.job.update.ema)
        return super().arrangement() + [teams] * by_node + ["ema"] * has_average

    def start_at(self, step: int) -> None:
        super().start_at(step)
        if self.mixer:
            self.mixer.restart()
        self.team.barrier()

    def report(self) -> dict[str, object]:
        return {"consensus_distance": self._distance}


def gossip(world: World, job: Job) -> LocalSteps:
    return LocalSteps(world, job, Gossip if job.parallel.compress == "none" else CompressedGossip)


def averaging(world: World, job: Job) -> LocalSteps:
    return LocalSteps(world, job, Average)
