"""The folder that a run leaves behind."""

import json
import re
from collections import deque
from contextlib import ExitStack
from pathlib import Path

from hpcnn.formats import model_file
from hpcnn.formats.tensor_file import Pieces
from hpcnn.parallel.visibility import check_shared
from hpcnn.parallel.world import World
from hpcnn.system.files import draft_of, drafts_in, refuse_others, remove, replacing
from hpcnn.training import curves, lock, naming

HISTORY, SUMMARY, STATE = "history.jsonl", naming.SUMMARY, "state.safetensors"
TUNING = "tuning.json"  # what a search was asked for


def _named_as_checkpoints(run: Path) -> list[Path]:
    return [path for path in run.glob("*") if re.fullmatch(r"checkpoint-\d+", path.name)]


def checkpoints_in(run: Path) -> list[Path]:
    """The newest first. A folder that only has such a name is someone else's."""
    found = _named_as_checkpoints(run)
    own = (path for path in found if path.is_dir() and path / STATE in path.iterdir())
    return sorted(own, key=lambda path: -int(path.name.partition("-")[2]))


def holds_a_run(path: Path) -> bool:
    return any(map(checkpoints_in, (path, *path.glob("member-*/"))))


def check_free(path: Path) -> None:
    """That no other job is in it, and that a run would write over nothing but an earlier run."""
    lock.check_idle(path)
    if not (holds_a_run(path) or (path / TUNING).exists()):
        numbered = (found.name for found in _named_as_checkpoints(path))
        refuse_others(path, (model_file.NAME, HISTORY, SUMMARY, curves.NAME, *numbered))


class RunFolder(ExitStack):
    """All ranks call each method, and the root does the writing."""

    def __init__(self, world: World, path: Path | None) -> None:
        super().__init__()
        self.world = world
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.path = world.on_root(lambda: self._take(path or naming.new_folder()))
            check_shared(world, self.path, "--out")
            on_failure.pop_all()
        self.roll = self.draft("waiting")  # for the watchdog

    def _take(self, path: Path) -> Path:
        path.mkdir(parents=True, exist_ok=True)
        check_free(path)
        self.enter_context(lock.locked(path))
        for draft in drafts_in(path):  # from a job that was killed while it saved
            remove(draft)
        return path

    def draft(self, name: str) -> Path:
        """A new name each time, since other nodes may still take an old one for the old folder."""
        return self.path / self.world.broadcast(draft_of(Path(name)))

    def write(self, name: str | Path, pieces: Pieces) -> None:
        """Making the pieces may take all ranks, so all of them go through the pieces."""

        def write() -> None:
            try:
                with replacing(self.path / name) as file:
                    file.writelines(pieces)
            finally:
                deque(pieces, maxlen=0)

        if not self.world.is_root:
            deque(pieces, maxlen=0)
        self.world.on_root(write)

    def write_history(self, history: list[dict[str, object]]) -> None:
        self.write(HISTORY, (f"{json.dumps(record)}\n".encode() for record in history))

    def read_history(self) -> list[dict[str, object]]:
        return list(
            map(json.loads, self.world.on_root((self.path / HISTORY).read_text).splitlines())
        )

    def add_history(self, record: dict[str, object]) -> None:
        def append() -> None:
            with (self.path / HISTORY).open("a") as file:
                file.write(json.dumps(record) + "\n")

        self.world.on_root(append)

    def write_summary(self, summary: dict[str, object]) -> None:
        self.write(SUMMARY, iter([json.dumps(summary, indent=2).encode(), b"\n"]))

    def write_curves(self, history: list[dict[str, object]], best_epoch: int) -> None:
        picture = curves.draw(history, best_epoch) if self.world.is_root else ""
        self.write(curves.NAME, iter([picture.encode()]))
