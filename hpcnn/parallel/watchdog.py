"""Ends a job that has stalled, and names the ranks that the others were waiting for.

MPI is what has stalled, so the ranks tell each other through files that they are waiting.
"""

import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hpcnn.parallel.world import World
from hpcnn.system import heartbeat

ROLL_CALL_SECONDS = 3.0
LEAST_PREPARING_SECONDS = 6.0  # since importing a library gives no heartbeat


class Watchdog(ExitStack):
    """Watches from its making until it is closed."""

    def __init__(self, world: World, seconds: float) -> None:
        super().__init__()
        self._world, self._limit = world, seconds
        self._seconds = max(seconds, LEAST_PREPARING_SECONDS)
        self._roll: Path | None = None
        self.suspects: Sequence[int] = range(world.size)
        self._watched, self._closed = threading.get_ident(), threading.Event()
        self._feed()
        World.heartbeat_seconds = seconds / 8
        self.enter_context(heartbeat.listening(self._feed))
        self.callback(self._closed.set)
        threading.Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def training(self, roll: Path) -> Iterator[None]:
        """`roll` is a name for a folder, the same on all ranks."""
        self._feed()
        before = self._roll, self._seconds
        self._roll, self._seconds = self._roll or roll, self._limit
        yield
        self._roll, self._seconds = before

    @contextmanager
    def within(self, group: World) -> Iterator[None]:
        """Only these ranks can keep each other waiting."""
        before, self.suspects = self.suspects, group.allgather(self._world.rank)
        try:
            yield
        finally:
            self.suspects = before

    @contextmanager
    def resting(self) -> Iterator[None]:
        """For a rank that waits for others' work. They can tell better what has stalled."""
        before, self._seconds = self._seconds, 1.25 * self._seconds + 2 * ROLL_CALL_SECONDS
        yield
        self._feed()
        self._seconds = before

    def _feed(self) -> None:
        self._fed = time.monotonic()

    def _watch(self) -> None:
        # A suspended job is not a stalled one, so only time that this thread has seen counts.
        seen, has_signed = time.monotonic(), False
        while not self._closed.wait(min(self._limit / 8, 1)):
            gap, seen = time.monotonic() - seen, time.monotonic()
            if gap > 2 * ROLL_CALL_SECONDS:
                self._feed()
            # Ranks do not all reach the limit at once, so they sign the roll well before it.
            is_idle = seen - self._fed > self._seconds / 2 and self._is_waiting()
            if is_idle != has_signed:
                self._sign(has_signed := is_idle)
            if seen - self._fed > self._seconds:
                self._end_job()
        if has_signed:
            self._sign(False)

    def _is_waiting(self) -> bool:
        """Whether the innermost of hpcnn's own frames is one that talks to other ranks."""
        frames = traceback.walk_stack(sys._current_frames()[self._watched])
        modules = (str(frame.f_globals.get("__name__")) for frame, _ in frames)
        own = next((name for name in modules if name.startswith("hpcnn.")), "")
        return own.startswith("hpcnn.parallel")

    def _sign(self, is_waiting: bool) -> None:
        with suppress(OSError):
            if (roll := self._roll) and is_waiting:
                roll.mkdir(exist_ok=True)
                (roll / str(self._world.rank)).touch()
            elif roll:
                (roll / str(self._world.rank)).unlink()
                roll.rmdir()

    def _waiting(self) -> set[int]:
        with suppress(OSError):
            return {int(path.name) for path in self._roll.iterdir()} if self._roll else set()
        return set()

    def _end_job(self) -> None:
        time.sleep(ROLL_CALL_SECONDS if self._roll else 0)
        waiting, rank = self._waiting(), self._world.rank
        if rank != min(waiting & set(self.suspects), default=0):  # so that it is told once
            time.sleep(ROLL_CALL_SECONDS + (0 if waiting else min(rank, 20) / 2))
        late = ", ".join(str(other) for other in self.suspects if other not in waiting)
        cause = f"waiting for rank {late}" if late else "waiting for a message that never came"
        if not self._roll:
            cause = f"on rank {rank}" + ", which waits for another" * self._is_waiting()
        os.write(2, f"hpcnn: no progress for {self._seconds:g} s, {cause}\n".encode())
        self._world.abort()
