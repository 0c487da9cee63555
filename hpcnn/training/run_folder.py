"""The folder that a run leaves behind, and the lock that keeps two jobs out of one."""

import fcntl
import json
import os
import re
import shutil
import time
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from hpcnn.errors import UserError
from hpcnn.files import replacing
from hpcnn.parallel.world import World
from hpcnn.tensor_file import Pieces
from hpcnn.training import curves

HISTORY, SUMMARY, LOCK = "history.jsonl", "summary.json", ".lock"


def of_job(command: str) -> Path | None:
    """A requeued job finds its folder again, and the other commands of a job get their own."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return None
    name = f"{os.environ.get('SLURM_JOB_NAME', 'job')}-{job}-{zlib.crc32(command.encode()):08x}"
    return Path("runs", re.sub(r"[^\w-]", "_", name))


def _new_path() -> Path:
    name = time.strftime("%Y-%m-%d-%H%M%S")
    for number in count(1):
        path = Path("runs", name if number == 1 else f"{name}.{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return path


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """A POSIX lock: shared file systems honour it, and it ends with its process."""
    with (path / LOCK).open("a") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise UserError(f"another job is training in {path}: give another --out") from None
        except OSError as error:
            raise UserError(f"cannot lock {path} ({error.strerror}): give another --out") from error
        yield


def check_idle(path: Path | None) -> None:
    """Fail before the data is read, rather than after."""
    if path and (path / LOCK).exists():
        with _locked(path):
            pass


class RunFolder(ExitStack):
    """All ranks call each method, and the root does the writing."""

    def __init__(self, world: World, path: Path | None) -> None:
        super().__init__()
        self._world = world
        self.path = world.on_root(lambda: self._claim(path or _new_path()))

    def _claim(self, path: Path) -> Path:
        path.mkdir(parents=True, exist_ok=True)
        self.enter_context(_locked(path))
        for draft in path.glob(".*.partial"):  # from a job that was killed while it saved
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink()
        return path

    def write(self, name: str | Path, pieces: Pieces) -> None:
        """Making the pieces may take all ranks, so all of them go through the pieces."""

        def write() -> None:
            try:
                with replacing(self.path / name) as file:
                    file.writelines(pieces)
            finally:
                deque(pieces, maxlen=0)

        if not self._world.is_root:
            deque(pieces, maxlen=0)
        self._world.on_root(write)

    def write_history(self, history: list[dict[str, object]]) -> None:
        self.write(HISTORY, (f"{json.dumps(record)}\n".encode() for record in history))

    def read_history(self) -> list[dict[str, object]]:
        return list(
            map(json.loads, self._world.on_root((self.path / HISTORY).read_text).splitlines())
        )

    def add_history(self, record: dict[str, object]) -> None:
        def append() -> None:
            with (self.path / HISTORY).open("a") as file:
                file.write(json.dumps(record) + "\n")

        self._world.on_root(append)

    def write_summary(self, summary: dict[str, object]) -> None:
        self.write(SUMMARY, iter([json.dumps(summary, indent=2).encode(), b"\n"]))

    def write_curves(self, history: list[dict[str, object]], best_epoch: int) -> None:
        picture = curves.draw(history, best_epoch) if self._world.is_root else ""
        self.write(curves.NAME, iter([picture.encode()]))
