"""The ranks of a job, and the few things that all of them do together."""

import os
import pickle
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, cached_property
from time import perf_counter, sleep
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from hpcnn.config.options import flag
from hpcnn.errors import Failure, UserError
from hpcnn.parallel import startup
from hpcnn.parallel.startup import MPI, pkl5
from hpcnn.system import heartbeat, launcher
from hpcnn.system.arithmetic import block_range

if TYPE_CHECKING:  # the kernels may refuse to load, which the other ranks must be able to hear
    from hpcnn.kernels import Array

T = TypeVar("T")
SPIN_SECONDS = 0.002
HEARTBEAT_TAG, ALERT_TAG = 32767, 32766
NOTES = memoryview(bytes(range(256)))  # which outlast any message that nobody waits for
MOST_VALUES = 2**31 - 1  # in one MPI-3 message


class Traffic:
    """The one count of what this rank has sent, and of the time it has spent communicating."""

    def __init__(self) -> None:
        self.bytes = 0.0
        self.seconds = 0.0

    @contextmanager
    def sending(self, payload: float = 0) -> Iterator[None]:
        start = perf_counter()
        yield
        self.seconds += perf_counter() - start
        self.bytes += payload


def attempt(work: Callable[[], T]) -> T | Exception:
    """Its result, or its failure in a form that can be sent to other ranks."""
    try:
        return work()
    except Exception as error:
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            return Failure(f"{type(error).__name__}: {error}")
        return error


class World:
    heartbeat_seconds = float("inf")  # between a busy rank's messages to those that wait for it

    _last_heartbeat = 0.0
    _unread = 0  # the notes that this rank has sent on the side channel, less those it has read
    traffic: Traffic
    node_id: int  # the same for ranks that can share memory
    ranks_on_node: int  # of the whole job

    def __init__(self, comm: MPI.Intracomm, parent: "World | None" = None) -> None:
        """It owns the communicator, which has some of any parent's ranks."""
        self.comm, self.rank, self.size = comm, comm.rank, comm.size
        self.is_root = self.rank == 0
        self._objects = pkl5.Intracomm(comm)  # plain pickled messages end at 2 GiB
        self.side_channel = comm.Dup()  # for what must get through when `comm` is stuck
        if parent:
            self.traffic, self.node_id = parent.traffic, parent.node_id
            self.ranks_on_node = parent.ranks_on_node
            return
        node = comm.Split_type(MPI.COMM_TYPE_SHARED)
        self.traffic, self.node_id = Traffic(), node.bcast(self.rank)
        self.ranks_on_node = max(node.size, launcher.ranks_on_this_node())
        node.Free()

    @staticmethod
    def start() -> "World":
        """All the ranks of the job, on a communicator that the user's own messages do not use."""
        return _whole_job() if startup.may_call_mpi() else LoneWorld()

    @staticmethod
    @contextmanager
    def of(comm: Any) -> "Iterator[World]":
        """The ranks of a user's communicator, or by default of the job."""
        if not startup.may_call_mpi():
            yield LoneWorld()
            return
        if not (comm is None or (isinstance(comm, MPI.Intracomm) and comm)):
            raise UserError(f"comm must be a communicator that this rank is in, not {comm!r}")
        if threading.current_thread() is not threading.main_thread():
            # A lock would not do: on each rank, another thread might get it.
            if (comm or MPI.COMM_WORLD).size > 1:
                raise UserError(
                    "only the main thread can fit on several ranks: "
                    "comm=MPI.COMM_SELF gives each thread its own model"
                )
            yield LoneWorld(launcher.ranks_on_this_node())
            return
        if comm is None:
            yield _whole_job()
            return
        world = World(comm.Dup())
        try:
            yield world
        finally:
            world.free()

    def free(self) -> None:
        if vars(self).get("node", self) is not self:
            self.node.free()
        while self.sum(self._unread):  # or they could turn up in a later communicator
            list(self._notes(MPI.ANY_TAG))
        self.side_channel.Free()
        self.comm.Free()

    @cached_property
    def node(self) -> "World":
        """The ranks that can share memory with this one."""
        if self.max(self.node_id) == self.min(self.node_id):
            return self
        return World(cast(MPI.Intracomm, self.comm.Split(self.node_id)), self)

    @cached_property
    def node_count(self) -> int:
        return round(self.sum(self.node.is_root))

    @cached_property
    def place_by_node(self) -> int:
        """This rank's number if the nodes came one after another. The root's is still 0."""
        if self.node is self:
            return self.rank
        with self.split(0, self.node.broadcast(self.rank)) as ordered:
            return ordered.rank

    @contextmanager
    def split(self, group: int, order: int = 0) -> "Iterator[World]":
        """The ranks that give the same number, sorted by `order` and then as they are here."""
        world = World(cast(MPI.Intracomm, self.comm.Split(group, order)), self)
        yield world
        world.free()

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

    def patient_barrier(self) -> None:
        self.wait_until(self.comm.Ibarrier().Test)

    def wait_until(self, is_over: Callable[[], bool]) -> None:
        """For long waits. MPI's own spin, which would take the cores of the ranks at work."""
        start = perf_counter()
        while not is_over():
            if (waited := perf_counter() - start) > SPIN_SECONDS:
                sleep(min(waited / 20, 0.01))
                if list(self._notes(HEARTBEAT_TAG)):
                    heartbeat.beat()
                    if self.is_root:
                        self._pass_on_heartbeat()

    def being_waited_for(self) -> AbstractContextManager[None]:
        """Pass on this rank's heartbeat, through the root, to others that wait patiently."""
        self._last_heartbeat = perf_counter()
        return heartbeat.listening(self._pass_on_heartbeat)

    def _pass_on_heartbeat(self) -> None:
        if perf_counter() - self._last_heartbeat > World.heartbeat_seconds:
            self._last_heartbeat = perf_counter()
            for rank in range(1, self.size) if self.is_root else [0]:
                self._send_note(0, rank, HEARTBEAT_TAG)

    def _send_note(self, number: int, rank: int, tag: int) -> None:
        self._unread += 1
        self.side_channel.Isend(NOTES[number : number + 1], rank, tag).Free()

    def _notes(self, tag: int) -> Iterator[int]:
        while message := self.side_channel.Improbe(tag=tag):
            self._unread -= 1
            message.Recv(note := bytearray(1))
            yield note[0]

    def alert(self, number: int) -> None:
        """Tell the root, which need not be listening."""
        self._send_note(number, 0, ALERT_TAG)

    def alerts(self) -> Iterator[int]:
        return self._notes(ALERT_TAG)

    def allgather(self, value: T) -> list[T]:
        return self.comm.allgather(value)

    def gather(self, value: T) -> list[T]:
        """Every rank's value on the root, and nothing elsewhere."""
        return self._objects.gather(value) or []

    def scatter(self, values: list[T] | None) -> T:
        self.patient_barrier()
        return cast(T, self._objects.scatter(values))

    def broadcast(self, value: T) -> T:
        self.patient_barrier()
        return cast(T, self._objects.bcast(value))

    def sums(self, *values: float) -> list[float]:
        return self._reduce(values, MPI.SUM)

    def sum(self, value: float) -> float:
        return self.sums(value)[0]

    def max(self, value: float) -> float:
        return self._reduce((value,), MPI.MAX)[0]

    def min(self, value: float) -> float:
        return -self.max(-value)

    def combine(self, value: T, merge: Callable[[T, T], T]) -> T:
        """All ranks' values, merged in pairs up a tree, so that no rank handles them all."""
        return cast(T, self.comm.allreduce(value, merge)) if self.size > 1 else value

    def _reduce(self, values: tuple[float, ...], operation: MPI.Op) -> list[float]:
        array = np.array(values, np.float64)
        if self.size > 1:
            self.comm.Allreduce(MPI.IN_PLACE, array, operation)
        return cast(list[float], array.tolist())

    def add_up(self, values: "Array") -> None:
        """Replace an array of training payload by its sum over the ranks."""
        with self.traffic.sending(2 * values.nbytes * (self.size - 1) / self.size):
            for start in range(0, values.size if self.size > 1 else 0, MOST_VALUES):
                self.comm.Allreduce(MPI.IN_PLACE, values.reshape(-1)[start : start + MOST_VALUES])

    def abort(self, status: int = 1) -> None:
        sleep(0.2)  # the launcher drops output that it has not forwarded yet
        MPI.COMM_WORLD.Abort(status)

    def on_each(self, work: Callable[[], T]) -> T:
        """This rank's result. If the work fails on any rank, it fails on all of them."""
        outcome = attempt(work)
        self.patient_barrier()
        first = self.min(self.rank if isinstance(outcome, Exception) else self.size)
        if first < self.size:
            shared = self._objects.bcast(outcome, int(first))
            raise cast(Exception, outcome if self.rank == first else shared)
        return cast(T, outcome)

    def on_root(self, work: Callable[[], T]) -> T:
        """Do the work once. Every rank gets its result, or raises its failure."""
        with self.being_waited_for() if self.is_root else nullcontext():
            outcome = attempt(work) if self.is_root else None
        shared = self.broadcast(outcome)
        if isinstance(shared, Exception):
            raise cast(Exception, outcome or shared)
        return cast(T, outcome if self.is_root else shared)

    def check_same(self, options: Mapping[str, object]) -> None:
        """Ranks that differ in their options would hang, or train a mixture of models."""
        first = self.broadcast(options)

        def compare() -> None:
            for name in sorted((first.keys() | options.keys()) - {"threads"}):
                if (own := options.get(name)) != first.get(name):
                    raise UserError(
                        f"all ranks need the same options, but {flag(name)} is {first.get(name)} "
                        f"on rank 0 and {own} on rank {self.rank}. In Python, "
                        "comm=MPI.COMM_SELF gives each rank its own model"
                    )

        self.on_each(compare)


@cache
def _whole_job() -> World:
    startup.check_launch()
    startup.unlink_shared_memory()
    return World(MPI.COMM_WORLD.Dup())


class LoneWorld(World):
    """One rank that never calls MPI, for a process or a thread that has no place in the job."""

    def __init__(self, ranks_on_node: int = 1) -> None:
        self.rank, self.size, self.is_root, self.ranks_on_node = 0, 1, True, ranks_on_node
        self.traffic, self.node, self.node_id = Traffic(), self, 0

    @contextmanager
    def split(self, group: int, order: int = 0) -> Iterator[World]:
        yield self

    @property
    def node_name(self) -> str:
        return os.uname().nodename

    def barrier(self) -> None:
        pass

    patient_barrier = barrier

    def allgather(self, value: T) -> list[T]:
        return [value]

    gather = allgather

    def scatter(self, values: list[T] | None) -> T:
        return cast(list[T], values)[0]

    def broadcast(self, value: T) -> T:
        return value

    def abort(self, status: int = 1) -> None:
        os._exit(status)

    def on_each(self, work: Callable[[], T]) -> T:
        return work()
