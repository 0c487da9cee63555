"""Mixing an embedding table in time and bytes that follow the rows in use, not its size."""

import numpy as np

from hpcnn.autodiff.sparse import union
from hpcnn.kernels import Array, cpu
from hpcnn.parallel.startup import MPI
from hpcnn.parallel.world import World
from hpcnn.system.arithmetic import ceil_div


class TouchedRows:
    """The rows that this rank's optimizer has changed since they were last taken."""

    def __init__(self, rows: int) -> None:
        self.marks = np.zeros(rows, np.float32)  # the form that a checkpoint keeps
        self._new: list[Array] | None = None  # None until `marks` can no longer be restored

    def _listed(self) -> list[Array]:
        if self._new is None:
            self._new = [np.flatnonzero(self.marks)]
        return self._new

    def add(self, rows: Array) -> None:
        self._listed().append(rows[self.marks[rows] == 0])
        self.marks[rows] = 1

    def take(self) -> Array:
        rows, self._new = np.concatenate([np.empty(0, int), *self._listed()]), []
        self.marks[rows] = 0
        return np.sort(rows).astype(np.int32)


class RowGossip:
    """Over each link, mixes the rows that either end has touched.

    What one end adds the other takes away, so the mean over the ranks stays exact. With signs, both
    ends keep the same estimate of their midpoint, and send how they differ from it.
    """

    def __init__(
        self, world: World, graph: MPI.Topocomm, table: Array, weight: float, signs: bool
    ) -> None:
        self._world, self._graph, self._table, self._weight = world, graph, table, weight
        self.midpoints = [self._table.copy() for _ in graph.inedges if signs]

    def restart(self) -> None:
        """All ranks have just been given the same table."""
        for midpoint in self.midpoints:
            midpoint[...] = self._table

    def _swap(self, messages: list[Array]) -> list[Array]:
        with self._world.traffic.sending(sum(message.nbytes for message in messages)):
            return self._graph.neighbor_alltoall(messages)

    def _encode(self, values: Array, reference: Array) -> Array:
        rows, width = values.shape
        message = np.empty(rows * (2 + ceil_div(width, 16)), np.uint16)
        cpu.encode_signs(
            values, reference, message[: 2 * rows].view(np.float32), message[2 * rows :]
        )
        return message

    def _decode(self, message: Array, rows: int) -> Array:
        change = np.zeros((rows, self._table.shape[1]), np.float32)
        cpu.add_signs(message[: 2 * rows].view(np.float32), message[2 * rows :], 1.0, change)
        return change

    def mix(self, touched: Array) -> None:
        links = [union(touched, theirs) for theirs in self._swap([touched] * self._graph.indegree)]
        sent = [self._table[rows] for rows in links]
        for link, midpoint in enumerate(self.midpoints):
            sent[link] = self._encode(sent[link], midpoint[links[link]])
        for link, (rows, mine, theirs) in enumerate(
            zip(links, sent, self._swap(sent), strict=True)
        ):
            if self.midpoints:
                mine, theirs = self._decode(mine, len(rows)), self._decode(theirs, len(rows))
                self.midpoints[link][rows] += (mine + theirs) / 2
            self._table[rows] += self._weight * (theirs - mine)
