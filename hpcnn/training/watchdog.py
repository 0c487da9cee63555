"""Ends a job that has stalled, and names the ranks that the others were waiting for.

MPI is what has stalled, so the ranks tell each other through files that they are waiting.
"""

import os
import sys
import threading
import time
import traceback
from pathlib import Path

from hpcnn.parallel.world import World

ROLL_CALL_SECONDS = 3.0


class Watchdog:
    def __init__(self, world: World, folder: Path, seconds: float) -> None:
        self._world, self._roll, self._seconds = world, folder / ".waiting.partial", seconds
        self._watched, self._closed = threading.get_ident(), threading.Event()
        self.feed()
        threading.Thread(target=self._watch, daemon=True).start()

    def feed(self) -> None:
        self._deadline = time.monotonic() + self._seconds

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        # A suspended job is not a stalled one, so only time that this thread has seen counts.
        seen = time.monotonic()
        while not self._closed.wait(min(self._seconds / 4, 1)):
            gap, seen = time.monotonic() - seen, time.monotonic()
            if gap > 2 * ROLL_CALL_SECONDS:
                self.feed()
            elif seen > self._deadline:
                self._end_job()

    def _is_waiting(self) -> bool:
        """Whether the innermost of hpcnn's own frames is one that talks to other ranks."""
        frames = traceback.walk_stack(sys._current_frames()[self._watched])
        modules = (str(frame.f_globals.get("__name__")) for frame, _ in frames)
        return next(name for name in modules if name.startswith("hpcnn.")).startswith(
            "hpcnn.parallel"
        )

    def _end_job(self) -> None:
        rank, size = self._world.rank, self._world.size
        self._roll.mkdir(exist_ok=True)
        if self._is_waiting():
            (self._roll / str(rank)).touch()
        time.sleep(ROLL_CALL_SECONDS)
        waiting = {int(path.name) for path in self._roll.iterdir()}
        if rank != min(waiting, default=0):
            time.sleep(ROLL_CALL_SECONDS)
        late = ", ".join(str(other) for other in range(size) if other not in waiting)
        culprit = f"rank {late}" if late else "a message that never came"
        os.write(2, f"hpcnn: no progress for {self._seconds:g} s, waiting for {culprit}\n".encode())
        time.sleep(0.2)  # the launcher drops output that it has not forwarded yet
        self._world.abort()
