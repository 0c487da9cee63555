"""Reasons to stop early: signals, the user's time limit, and SLURM's."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hpcnn.parallel.world import World
from hpcnn.system import launcher

SIGNALS = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)
SLURM_MARGIN_SECONDS = 60


def slurm_seconds_left() -> float | None:
    if not (job := launcher.slurm_job()):
        return None
    with suppress(OSError, subprocess.SubprocessError):
        command = ["squeue", "--noheader", "--jobs", job, "--format", "%L"]
        answer = subprocess.run(command, capture_output=True, text=True, timeout=10).stdout
        if left := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", answer.strip()):
            return sum(
                int(n or 0) * unit
                for n, unit in zip(left.groups(), (86400, 3600, 60, 1), strict=True)
            )
    end = os.environ.get("SLURM_JOB_END_TIME")  # for a container that has no squeue
    return float(end) - time.time() if end else None


class Stopper:
    def __init__(self, world: World, time_limit: float | None, resumable: bool = True) -> None:
        """A run that nobody could resume has no checkpoints, and stops as if it had finished."""
        self.resumable, self._rests = resumable, False
        self._launched: World | None = None
        self._signal, now = 0, time.monotonic()
        self._deadlines = {"the time limit": now + time_limit} if time_limit else {}
        if left := world.on_root(slurm_seconds_left):
            self._deadlines["SLURM's time limit"] = now + left - min(SLURM_MARGIN_SECONDS, left / 5)

    def listen(self, *signals: int) -> None:
        for number in signals:
            signal.signal(number, lambda number, frame: self._hear(number))

    def _hear(self, number: int) -> None:
        self._signal = number
        if number and self._launched and self._rests:
            self._launched.alert(number)

    @contextmanager
    def among(self, launched: World, rests: bool) -> Iterator[None]:
        """A rank at rest has no vote, so it passes a signal on to the root."""
        self._launched, self._rests = launched, rests
        self._hear(self._signal)
        try:
            yield
        finally:
            self._launched = None

    def reason(self, world: World, seconds_needed: float) -> str | None:
        """The same on every rank. `seconds_needed` is for one more round and a checkpoint."""
        if self._launched:
            self._signal = max(self._launched.alerts(), default=self._signal)
        reasons = [*(s.name for s in SIGNALS), *self._deadlines]
        then = time.monotonic() + seconds_needed
        mine = [self._signal == s for s in SIGNALS] + [
            then > end for end in self._deadlines.values()
        ]
        votes = world.sums(*mine)
        return next((reason for reason, vote in zip(reasons, votes, strict=True) if vote), None)
