"""Synchronous data parallelism: ranks share a batch, and take the step that one rank would."""

from collections.abc import Iterator

import numpy as np

from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.sparse import TableGradients, union
from hpcnn.kernels import Array
from hpcnn.parallel.nodes import Nodes
from hpcnn.parallel.reducers.dense import Reducer
from hpcnn.parallel.reducers.rows import RowReducer
from hpcnn.parallel.strategy import Assignment, Job, Strategy
from hpcnn.parallel.team import Team
from hpcnn.parallel.world import World


class SharedBatch(Layout):
    """The ranks' rows are one batch."""

    def __init__(self, world: World, nodes: Nodes | None = None) -> None:
        self._world, self._add_up = world, (nodes or world).add_up

    def batch_means(self, sums: Array, count: int) -> Array:
        self._add_up(totals := np.append(sums, float(count)))
        return np.asarray(totals[:-1].reshape(sums.shape) / totals[-1])

    def batch_total(self, count: int) -> int:
        self._add_up(total := np.array([count], np.float64))
        return round(float(total[0]))

    def batch_union(self, values: Array) -> Array:
        with self._world.traffic.sending(values.nbytes):
            return self._world.combine(union(values), union)


class Allreduce(Strategy):
    def __init__(
        self, world: World, job: Job, replicas: World | None = None, layout: Layout | None = None
    ) -> None:
        """`replicas` are the ranks whose gradients are summed with this one's: by default, all."""
        super().__init__(world, job, layout)
        p, replicas = self.parameters, replicas or world
        room = 4 * (4 * p.size + replicas.node.size * job.row_threads * p.dense_size)
        self.team = Team.on_node(replicas, room)
        self.nodes = nodes = self.cleanup.enter_context(Nodes(replicas, self.team))
        if self.team.size < replicas.node.size:
            self.remark = "the ranks of a node cannot share memory here, so they send messages"
        if not layout and replicas.size > 1:
            self.layout = SharedBatch(replicas, nodes)
        values, (spans, is_narrow) = self.team.zeros(p.size), self._messages()
        terms = 1 if nodes.count > 1 or self.layout.is_grid else job.row_threads
        self.buckets = self.reducer = Reducer(
            nodes, values[p.table_size :], spans, terms, is_narrow, self.cut
        )
        self._row_reducer = RowReducer(nodes, is_narrow) if p.tables else None
        self.place(values, self.reducer.gradients)
        self.optimizer = self.optimizer_for([shard.span for shard in self.reducer.shards])
        self._moment = self.team.zeros(p.size)

    def _messages(self) -> tuple[list[range], bool]:
        """The buckets, and whether they travel in 16 bits."""
        shards = self.nodes.count * self.nodes.lanes
        return self.parameters.buckets(shards), self.job.precision != "fp32"

    def update(self, assignment: Assignment) -> bool:
        optimizer, sparse, sums, scale = self.optimizer, {}, None, 1.0
        if self._row_reducer:
            self.reducer.on_complete(0)
            own = self.parameters.table_gradients
            sparse = {name: self._row_reducer.sum(rows) for name, rows in own.items()}
        if self.job.update.clip:
            sums = self.reducer.sums()
            scale = optimizer.scale_for(self._squares(sums, sparse))
        optimizer.begin(assignment.step, scale)
        self.reducer.update(optimizer.apply_to_span, sums)
        optimizer.apply_to_tables(sparse)
        return True

    def _squares(self, sums: list[Array], sparse: TableGradients) -> float:
        """Of the whole gradient. Every node has all of a table's."""
        squares, nodes = self.kernels.sum_of_squares, self.nodes
        rows = sum(squares(each.values) for each in sparse.values())
        nodes.add_up(total := np.array([sum(map(squares, sums)) + rows / nodes.count]))
        return float(total[0])

    def steps(self, steps: range) -> Iterator[Assignment]:
        yield from super().steps(steps)
        self.reducer.finish()

    def whole_moment(self, moment: str) -> Array:
        flat = self._moment
        self.team.barrier()  # the root may still be writing the last one
        for own, place in self.optimizer.places_of(moment, flat, self.team.is_leader):
            place[...] = own
        self.reducer.fill_in(flat[self.parameters.table_size :])
        return flat
