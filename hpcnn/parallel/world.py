"""The ranks of a job, and the few things that all of them do together."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from time import perf_counter, sleep
from typing import TypeVar, cast

import numpy as np

from hpcnn.errors import Failure
from hpcnn.kernels import Array
from hpcnn.parallel import startup
from hpcnn.parallel.blocks import block_range
from hpcnn.parallel.startup import MPI, pkl5

T = TypeVar("T")
SPIN_SECONDS = 0.002


class Traffic:
    """The one count of what this rank has sent, and of the time it has spent communicating."""

    def __init__(self) -> None:
        self.bytes = 0
        self.seconds = 0.0

    @contextmanager
    def sending(self, payload: int = 0) -> Iterator[None]:
        start = perf_counter()
        yield
        self.seconds += perf_counter() - start
        self.bytes += payload


class World:
    def __init__(self, comm: MPI.Intracomm) -> None:
        self.comm, self.rank, self.size = comm, comm.rank, comm.size
        self.is_root = self.rank == 0
        self.traffic = Traffic()
        self._objects = pkl5.Intracomm(comm)  # plain pickled messages end at 2 GiB

    @staticmethod
    @cache
    def start() -> "World":
        """All the ranks of the job, on a communicator that the user's own messages do not use."""
        startup.check_launch()
        startup.unlink_shared_memory()
        world = World(MPI.COMM_WORLD.Dup())
        _ = world.node  # while all ranks are here: later, a group of them may ask alone
        return world

    @cached_property
    def node(self) -> "World":
        """The ranks that can share memory with this one."""
        return World(cast(MPI.Intracomm, self.comm.Split_type(MPI.COMM_TYPE_SHARED)))

    @contextmanager
    def split(self, group: int) -> "Iterator[World]":
        """The ranks that give the same number."""
        comm = cast(MPI.Intracomm, self.comm.Split(group))
        yield World(comm)
        comm.Free()

    @property
    def node_name(self) -> str:
        return MPI.Get_processor_name()

    @property
    def library(self) -> str:
        name, version = MPI.get_vendor()
        return f"{name} {'.'.join(map(str, version))}"

    def share(self, size: int) -> range:
        return block_range(size, self.size, self.rank)

    def barrier(self) -> None:
        self.comm.Barrier()

    def await_root(self) -> None:
        """A barrier for long waits. MPI's own spins, which would take the root's cores from it."""
        request, start = self.comm.Ibarrier(), perf_counter()
        while not request.Test():
            if (waited := perf_counter() - start) > SPIN_SECONDS:
                sleep(min(waited / 20, 0.01))

    def allgather(self, value: T) -> list[T]:
        return self.comm.allgather(value)

    def gather(self, value: T) -> list[T]:
        """Every rank's value on the root, and nothing elsewhere."""
        return self._objects.gather(value) or []

    def scatter(self, values: list[T] | None) -> T:
        self.await_root()
        return cast(T, self._objects.scatter(values))

    def sums(self, *values: float) -> list[float]:
        return self._reduce(values, MPI.SUM)

    def sum(self, value: float) -> float:
        return self.sums(value)[0]

    def max(self, value: float) -> float:
        return self._reduce((value,), MPI.MAX)[0]

    def _reduce(self, values: tuple[float, ...], operation: MPI.Op) -> list[float]:
        array = np.array(values, np.float64)
        self.comm.Allreduce(MPI.IN_PLACE, array, operation)
        return cast(list[float], array.tolist())

    def add_up(self, values: Array) -> None:
        """Replace an array of training payload by its sum over the ranks."""
        with self.traffic.sending(2 * values.nbytes * (self.size - 1) // self.size):
            self.comm.Allreduce(MPI.IN_PLACE, values)

    def pool(self, values: Array) -> Array:
        """The ranks' arrays of training payload, end to end."""
        with self.traffic.sending(values.nbytes * (self.size - 1)):
            return np.concatenate(self.allgather(values))

    def abort(self) -> None:
        self.comm.Abort(1)

    def on_each(self, work: Callable[[], None]) -> None:
        """If the work fails to write on any rank, it fails on all of them."""
        failure = None
        try:
            work()
        except OSError as error:
            failure = error
        if found := next(filter(None, self.allgather(failure)), None):
            raise found

    def on_root(self, work: Callable[[], T]) -> T:
        """Do the work once. Every rank gets its result, or raises its failure."""
        outcome: T | Exception | None = None
        if self.is_root:
            try:
                outcome = work()
            except (Failure, OSError) as error:
                outcome = error
        self.await_root()
        shared = self._objects.bcast(outcome)
        if isinstance(shared, Exception):
            raise cast(Exception, outcome or shared)
        return cast(T, shared)
