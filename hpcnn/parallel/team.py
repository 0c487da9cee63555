"""The ranks of a node as one team: memory that all of them map, and barriers within it.

The memory is an anonymous file. Unlike an MPI window it needs no room in /dev/shm, and the kernel
takes it back however the job ends.
"""

import math
import mmap
import os
from contextlib import ExitStack, suppress
from itertools import accumulate
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from hpcnn.autodiff.parameters import padded
from hpcnn.kernels import Array, cpu
from hpcnn.parallel.world import LoneWorld, World

LINE_BYTES = 64


def _map_together(world: World, size: int) -> mmap.mmap | None:
    """So many zero bytes, or None on every rank if any could not map them."""
    name, memory = None, None
    with ExitStack() as cleanup:
        with suppress(OSError):
            if world.is_root:
                cleanup.callback(os.close, file := os.memfd_create("hpcnn"))
                os.ftruncate(file, size)
                name = Path(f"/proc/{os.getpid()}/fd/{file}"), os.fstat(file)
        name = world.comm.bcast(name)
        with suppress(OSError):
            # In another container, that path may be some other process's file.
            if name and os.path.samestat(name[0].stat(), name[1]):
                with name[0].open("r+b") as opened:
                    memory = mmap.mmap(opened.fileno(), size)
        return memory if world.min(memory is not None) else None


class Team:
    """All its ranks make the same calls, in the same order."""

    def __init__(self, world: World | None = None) -> None:
        """By default this rank is alone."""
        self.world = world or LoneWorld()
        self.rank, self.size, self.is_leader = self.world.rank, self.world.size, self.world.is_root
        self._counter, self._arrivals = self.zeros(2, dtype=np.uint32), 0

    @staticmethod
    def on_node(world: World, room: int = 0) -> "Team":
        """Ranks stay alone where containers, or a limit, keep them from sharing `room` bytes."""
        node = world.node
        can_share = node.size > 1 and _map_together(node, max(room, 1)) is not None
        return Team(node if can_share else None)

    def zeros(self, *shape: int, dtype: Any = np.float32) -> Array:
        """The same array on all ranks. It starts on a cache line, and is free until used."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if self.size == 1:
            memory: Any = np.zeros(size + LINE_BYTES, np.uint8)
            memory = memory[-memory.ctypes.data % LINE_BYTES :]
        elif (memory := _map_together(self.world, max(size, 1))) is None:
            raise MemoryError(f"the ranks of a node cannot share {size:,} more bytes")
        return np.ndarray(shape, dtype, memory)

    def empty(self, size: int) -> Array:
        return self.zeros(size)

    def barrier(self) -> None:
        """What any rank wrote before it, all can read after it."""
        if self.size > 1:
            start, self._arrivals = perf_counter(), self._arrivals + self.size
            cpu.arrive(self._counter, self._arrivals)
            while not cpu.await_count(self._counter, self._arrivals):
                self.world.comm.Iprobe()  # a late rank may need a message that is still queued here
            self.world.traffic.seconds += perf_counter() - start


class Mailbox:
    """Hands arrays of changing lengths from each rank of a team to each other."""

    def __init__(self, team: Team) -> None:
        self._team = team
        self._edges = team.zeros(team.size, team.size + 1, dtype=np.int64)  # in bytes
        self._rooms: Array = np.empty((team.size, 0), np.uint8)

    def exchange(self, parts: list[Array]) -> Array:
        """From a part for each rank, to those that the ranks had for this one, end to end."""
        team, like = self._team, parts[0]
        if team.size == 1:
            return like

        def typed(raw: Array) -> Array:
            return raw.view(like.dtype).reshape(-1, *like.shape[1:])

        self._edges[team.rank] = edges = [0, *accumulate(part.nbytes for part in parts)]
        team.barrier()
        mine, most = self._edges[:, team.rank : team.rank + 2].tolist(), self._edges[:, -1].max()
        if most > self._rooms.shape[1]:
            self._rooms = team.zeros(team.size, padded(2 * int(most)), dtype=np.uint8)
        np.concatenate(parts, out=typed(self._rooms[team.rank, : edges[-1]]))
        team.barrier()
        rooms = zip(self._rooms, mine, strict=True)
        return typed(np.concatenate([room[start:stop] for room, (start, stop) in rooms]))
