"""Decentralized training, after "Adaptive Serverless Learning": ranks mix with neighbours only."""

from collections.abc import Iterator

from hpcnn.kernels import Array
from hpcnn.parallel.compressors import compressor_for
from hpcnn.parallel.local_steps import LocalSteps
from hpcnn.parallel.startup import MPI
from hpcnn.parallel.strategy import Assignment, Job
from hpcnn.parallel.table_mixing import RowGossip
from hpcnn.parallel.topology import neighbours
from hpcnn.parallel.world import World

INBOX_VALUES = 1 << 22  # bounds the memory of an exchange, however many neighbours there are


class Gossip(LocalSteps):
    """D-Adam, or D-PSGD with SGD: each rank takes the mean of itself and its neighbours."""

    def __init__(self, world: World, job: Job) -> None:
        super().__init__(world, job)
        others = neighbours(job.parallel.topology or "ring", world.rank, world.size)
        self.degree, self.weight = len(others), 1 / (len(others) + 1)
        self.graph = world.comm.Create_dist_graph_adjacent(others, others, reorder=False)
        self.cleanup.callback(self.graph.Free)
        self._inbox: Array = self.kernels.empty(0)
        # Signs of a row's distance from a midpoint are a contraction, and need no small gamma.
        signs = job.parallel.compress != "none"
        self._rows = {
            name: RowGossip(
                world, self.graph, self.parameters[name].values, self.kernels, self.weight, signs
            )
            for name in self.touched
        }

    def start_exchange(self, message: Array) -> tuple[MPI.Request, Array]:
        """Once the request is complete, the matrix has a row from each neighbour."""
        if self._inbox.size < self.degree * message.size:
            self._inbox = self.kernels.empty(self.degree * message.size)
        received = self._inbox[: self.degree * message.size].reshape(self.degree, -1)
        with self.world.traffic.sending(received.nbytes):
            return self.graph.Ineighbor_allgather(message, received), received

    def mix(self) -> None:
        for table, rows in self._rows.items():
            rows.mix(self.touched[table].take())
        self.mix_whole()

    def own_state(self) -> list[Array]:
        return [*super().own_state(), *(m for rows in self._rows.values() for m in rows.midpoints)]

    def start_at(self, step: int) -> None:
        super().start_at(step)
        for rows in self._rows.values():
            rows.restart()

    def mix_whole(self) -> None:
        values, step = self.mixed, INBOX_VALUES // self.degree
        for start in range(0, len(values), step):
            part = values[start : start + step]
            request, received = self.start_exchange(part)
            with self.world.traffic.sending():
                request.Wait()
            for theirs in received:
                part += theirs
            part *= self.weight


class CompressedGossip(Gossip):
    """CD-Adam: neighbours follow a public copy of each rank's model, through compressed changes.

    A message is first needed a period after it was sent, so it travels while the ranks compute.
    """

    def __init__(self, world: World, job: Job) -> None:
        super().__init__(world, job)
        settings, parameters = job.parallel, self.parameters
        compressor = compressor_for(settings, parameters)
        assert compressor
        self.compressor = compressor
        self.gamma = settings.gamma or 1.0
        self.public = self.mixed.copy()
        # gamma * sum_j w[k,j] * (public[j] - public[k]). It is small, so it rounds far less than
        # the sum of the neighbours' copies would, and the mean over ranks does not drift.
        self.pull = parameters.zeros(self.public.size)
        self._message = parameters.zeros(self.compressor.message_size)
        self._in_flight: tuple[MPI.Request, Array] | None = None

    def _receive(self) -> None:
        if self._in_flight:
            (request, received), self._in_flight = self._in_flight, None
            with self.world.traffic.sending():
                request.Wait()
            for theirs in received:
                self.compressor.add(theirs, self.gamma * self.weight, self.pull)

    def mix_whole(self) -> None:
        self._receive()
        self.mixed += self.pull
        self.compressor.encode(self.mixed, self.public, self._message)
        self._in_flight = self.start_exchange(self._message)
        self.compressor.add(self._message, 1.0, self.public)
        self.compressor.add(self._message, -self.gamma * self.weight * self.degree, self.pull)

    def update(self, assignment: Assignment) -> bool:
        if self._in_flight:
            with self.world.traffic.sending():
                self._in_flight[0].Test()  # MPI moves messages only while it is being called
        return super().update(assignment)

    def own_state(self) -> list[Array]:
        return [*super().own_state(), self.public, self.pull]

    def start_at(self, step: int) -> None:
        super().start_at(step)
        self.public[...] = self.mixed

    def round(self, limit: int) -> Iterator[Assignment]:
        yield from super().round(limit)
        self._receive()


def gossip(world: World, job: Job) -> Gossip:
    return (Gossip if job.parallel.compress == "none" else CompressedGossip)(world, job)
