"""Decentralized training, after "Adaptive Serverless Learning": only neighbours mix."""

from collections.abc import Mapping

import numpy as np

from hpcnn.config import ParallelConfig
from hpcnn.kernels import Array, cpu
from hpcnn.parallel.in_flight import InFlight
from hpcnn.parallel.mixers.compressors import compressor_for
from hpcnn.parallel.mixers.mixer import Mixed, Mixer
from hpcnn.parallel.mixers.rows import RowGossip
from hpcnn.parallel.mixers.topology import neighbours
from hpcnn.parallel.world import World

INBOX_VALUES = 1 << 22  # bounds the memory of an exchange, however many neighbours there are


class Gossip(Mixer):
    """D-Adam, or D-PSGD with SGD: each worker takes the mean of itself and its neighbours."""

    def __init__(self, peers: World, mixed: Mixed, settings: ParallelConfig) -> None:
        super().__init__(peers, mixed, settings)
        others = neighbours(settings.topology or "ring", peers.rank, peers.size)
        self.degree, self.weight = len(others), 1 / (len(others) + 1)
        self._graph = peers.comm.Create_dist_graph_adjacent(others, others, reorder=False)
        self.callback(self._graph.Free)
        self._inbox, self._in_flight = cpu.empty(0), InFlight(peers)
        # Signs of a row's distance from a midpoint are a contraction, and need no small gamma.
        signs = settings.compress != "none"
        self._rows = {
            name: RowGossip(peers, self._graph, table, self.weight, signs)
            for name, table in self.tables.items()
        }

    def _start_exchange(self, message: Array) -> Array:
        """Once it has arrived, the matrix has a row from each neighbour."""
        if self._inbox.size < self.degree * message.size:
            self._inbox = cpu.empty(self.degree * message.size)
        received = self._inbox[: self.degree * message.size].reshape(self.degree, message.size)
        self._in_flight.add(received.nbytes, self._graph.Ineighbor_allgather(message, received))
        return received

    def mix(self, touched: Mapping[str, Array]) -> None:
        for name, rows in self._rows.items():
            rows.mix(touched[name])
        self._mix_values()

    def _mix_values(self) -> None:
        step = INBOX_VALUES // self.degree
        for start in range(0, len(self.values), step):
            received = self._start_exchange(part := self.values[start : start + step])
            self._in_flight.wait()
            cpu.add_up(received, part, True)
            part *= self.weight

    def restart(self) -> None:
        for rows in self._rows.values():
            rows.restart()

    @property
    def state(self) -> list[Array]:
        return [midpoint for rows in self._rows.values() for midpoint in rows.midpoints]


class CompressedGossip(Gossip):
    """CD-Adam: neighbours follow a public copy of each worker's model, through compressed changes.

    A message is first needed a period after it was sent, so it travels while the ranks compute.
    """

    def __init__(self, peers: World, mixed: Mixed, settings: ParallelConfig) -> None:
        super().__init__(peers, mixed, settings)
        self._compressor = compressor_for(settings, self.values.size, mixed.pieces)
        self._gamma, self._public = settings.gamma or 1.0, self.values.copy()
        # gamma * sum_j w[k,j] * (public[j] - public[k]). It is small, so it rounds far less than
        # the sum of the neighbours' copies would, and the mean over workers does not drift.
        self._pull = np.zeros_like(self.values)
        self._message = np.zeros(self._compressor.message_size, np.float32)
        self._received: Array | None = None

    def finish(self) -> None:
        self._in_flight.wait()
        for theirs in () if self._received is None else self._received:
            self._compressor.add(theirs, self._gamma * self.weight, self._pull)
        self._received = None

    def _mix_values(self) -> None:
        self.finish()
        self.values += self._pull
        self._compressor.encode(self.values, self._public, self._message)
        self._received = self._start_exchange(self._message)
        self._compressor.add(self._message, 1.0, self._public)
        self._compressor.add(self._message, -self._gamma * self.weight * self.degree, self._pull)

    def restart(self) -> None:
        super().restart()
        self._public[...] = self.values

    @property
    def state(self) -> list[Array]:
        return [*super().state, self._public, self._pull]
