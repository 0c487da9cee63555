"""Making sure that every rank sees the file that rank 0 sees.

A network file system may trust what it last knew of a name for a minute.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from hpcnn.errors import UserError
from hpcnn.parallel.world import World
from hpcnn.system import heartbeat
from hpcnn.system.files import draft_of, remove

CACHED_SECONDS, TAIL_BYTES = 70, 256
LOCAL_KINDS = {"tmpfs", "ramfs", "overlay", "ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs"}


def _ending(path: Path) -> tuple[int, bytes]:
    """Our files end in their checksums."""
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - TAIL_BYTES, 0))
        return size, file.read()


def file_system_of(path: Path) -> str:
    kinds = dict(line.split()[1:3] for line in Path("/proc/self/mounts").read_text().splitlines())
    places = map(str, (path.resolve(), *path.resolve().parents))
    return next((kinds[place] for place in places if place in kinds), "")


def is_on_a_local_disk(path: Path) -> bool:
    return file_system_of(path) in LOCAL_KINDS


def await_file(world: World, path: Path, shown: Path, option: str) -> None:
    """A failure names `shown`, and the option that chooses it."""
    expected = world.on_root(lambda: _ending(path)) if world.size > 1 else None

    def look() -> None:
        deadline = time.monotonic() + CACHED_SECONDS
        while not world.is_root:
            with suppress(OSError):
                if _ending(path) == expected:
                    return
            if time.monotonic() > deadline or is_on_a_local_disk(path):
                raise UserError(
                    f"rank {world.rank} on {world.node_name} cannot see {shown}: "
                    f"give {option} a place that all nodes share"
                )
            for folder in reversed(path.parents):  # opening a folder makes NFS ask the server
                with suppress(OSError):
                    os.close(os.open(folder, os.O_RDONLY))
            heartbeat.beat()
            time.sleep(0.5)

    with world.being_waited_for():
        world.on_each(look)


def check_shared(world: World, folder: Path, option: str) -> None:
    if world.size == 1:
        return

    def write_probe() -> str:
        (probe := draft_of(folder / "probe")).write_text(probe.name)
        return probe.name

    probe = folder / world.on_root(write_probe)
    try:
        await_file(world, probe, folder, option)
    finally:
        if world.is_root:
            remove(probe)
