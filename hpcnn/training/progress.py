"""What a run prints: a bar on a terminal, and plain lines in a log."""

import os
import sys
import time
from pathlib import Path

from hpcnn.errors import silence
from hpcnn.inference.metrics import Scores

LOG_SECONDS = 60  # between lines within a long epoch


def describe(scores: Scores) -> str:
    return "  ".join(f"{name} {value:.5g}" for name, value in scores.items())


def _reaches_terminal() -> bool:
    """mpiexec gives a rank a pipe, so look at where the launcher's own output goes."""
    if sys.stdout and sys.stdout.isatty():
        return True
    if "PMI_RANK" not in os.environ or "SLURM_STEP_ID" in os.environ:
        return False
    try:
        stat = Path(f"/proc/{os.getppid()}/stat").read_text()
        launcher = Path("/proc", stat.rpartition(")")[2].split()[1])
        is_mpiexec = (launcher / "comm").read_text().startswith("mpi")
        return is_mpiexec and str((launcher / "fd/1").readlink()).startswith("/dev/pts/")
    except OSError:
        return False


class Progress:
    def __init__(self, total_steps: int, speaks: bool, has_bar: bool = True) -> None:
        self._speaks, self._total, self._last_line = speaks, total_steps, time.monotonic()
        self._bar = None
        if speaks and has_bar and _reaches_terminal():
            from tqdm import tqdm

            self._bar = tqdm(total=total_steps, unit="step", leave=False, file=sys.stdout)

    def say(self, line: str) -> None:
        self._last_line = time.monotonic()
        try:
            if self._bar is not None:
                self._bar.write(line, sys.stdout)
            elif self._speaks:
                print(line, flush=True)
        except OSError:  # the run matters more than its log
            silence(sys.stdout)

    def advance(self, step: int, loss: float) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(f"loss {loss:.5g}", refresh=False)
            self._bar.update(step - self._bar.n)
        elif time.monotonic() - self._last_line > LOG_SECONDS:
            self.say(f"step {step:,} of {self._total:,}  train loss {loss:.5g}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
