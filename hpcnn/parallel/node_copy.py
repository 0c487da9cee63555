"""A node's own copy of a cache entry, since a shared file system is slow at reading single rows.

The files of a copy lose their names before they get their content, so they end with the job.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from hpcnn.parallel import visibility
from hpcnn.parallel.memory import memory_of_a_rank
from hpcnn.parallel.world import LoneWorld, World
from hpcnn.system import heartbeat, launcher
from hpcnn.system.files import draft_of, remove, sweep

SHARED_MEMORY = Path("/dev/shm")
IN_MEMORY = ("tmpfs", "ramfs")
RUN_BYTES = 1 << 23


class Copy:
    def __init__(self, entry: Path, files: dict[str, BinaryIO]) -> None:
        self._entry, self._files = entry, files

    def __truediv__(self, name: str) -> Path:
        file = self._files.get(name)
        return Path(f"/proc/self/fd/{file.fileno()}") if file else self._entry / name


def _node_memory() -> int:
    return memory_of_a_rank(LoneWorld())


def _least_node_memory() -> int:
    """Where SLURM grants memory by the core, a node has more of it the more ranks it has."""
    megabytes = int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * (launcher.thread_limit() or 1)
    return min(_node_memory(), megabytes << 20 or _node_memory())


def _places_for(size: int, memory: int) -> list[Path]:
    """The node's own that have room. Half of its memory is left for training."""
    places = []
    for place in SHARED_MEMORY, None:
        with suppress(OSError):
            place = place or Path(tempfile.gettempdir())
            room = shutil.disk_usage(place).free
            if visibility.file_system_of(place) in IN_MEMORY:
                room = min(room, memory // 2)
            if size <= room and visibility.is_on_a_local_disk(place):
                places.append(place)
    return places


def _size_of(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def fits_every_node(world: World, paths: list[Path]) -> bool:
    """Or need not. The answer is the same however many ranks a node has."""

    def fits() -> bool:
        is_wanted = world.node.is_root and not visibility.is_on_a_local_disk(paths[0])
        return not is_wanted or bool(_places_for(_size_of(paths), _least_node_memory()))

    return not world.max(not world.on_each(fits))


def _nameless_files(
    node: World, place: Path, names: list[str], opened: ExitStack
) -> dict[str, BinaryIO]:
    """Empty ones, which all the node's ranks have open."""

    def create() -> Path:
        sweep(place)
        (folder := draft_of(place / "cache")).mkdir(0o700)
        return folder

    folder = node.on_root(create)
    try:
        return node.on_each(
            lambda: {n: opened.enter_context((folder / n).open("ab")) for n in names}
        )
    finally:
        if node.is_root:
            remove(folder)


def _fill(files: dict[str, BinaryIO], paths: list[Path]) -> None:
    for path in paths:
        with path.open("rb", buffering=0) as original:
            while run := original.read(RUN_BYTES):
                files[path.name].write(run)
                heartbeat.beat()
        files[path.name].flush()


@contextmanager
def node_copy(world: World, paths: list[Path]) -> Iterator[Copy | None]:
    """Of some files of one folder, or None if they are local or do not fit. Maps outlast it."""
    node = world.node

    def places() -> list[Path]:
        is_local = visibility.is_on_a_local_disk(paths[0])
        return [] if is_local else _places_for(_size_of(paths), _node_memory())

    def copy_to_some_place(opened: ExitStack) -> Copy | None:
        for place in node.on_root(places):
            with suppress(OSError), ExitStack() as attempt:  # others may have taken the room
                files = _nameless_files(node, place, [path.name for path in paths], attempt)
                with world.being_waited_for() if node.is_root else nullcontext():
                    node.on_root(partial(_fill, files, paths))
                opened.push(attempt.pop_all())
                return Copy(paths[0].parent, files)
        return None

    with ExitStack() as opened:
        yield world.on_each(lambda: copy_to_some_place(opened))
