"""Encoded rows on disk, written once and mapped by all."""

import hashlib
import json
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np

from hpcnn.data.folders import files_under
from hpcnn.data.rows import Rows
from hpcnn.errors import UserError
from hpcnn.system import heartbeat
from hpcnn.system.files import drafts_in, remove, scratch_folder, sweep

LAYOUT_VERSION = 8  # part of every key: raise it when the encoding of any file changes
UNUSED_SECONDS = 30 * 24 * 3600
ENTRY_NAME = re.compile(r"encoded-[0-9a-f]{32}(\.\w+)?")


class Folder(Protocol):
    """An entry, or a node's copy of one."""

    def __truediv__(self, name: str, /) -> Path: ...


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hpcnn"


def _files(paths: list[Path]) -> list[str]:
    roots = [path.resolve() for path in paths]
    files = (file for path in roots for file in (files_under(path) if path.is_dir() else [path]))
    return [str(file) for file in files if os.path.exists(file)]  # noqa: PTH110


def fingerprint(paths: list[Path]) -> list[object]:
    """Changes whenever a file does: no program can set its ctime back."""
    stats = ((name, os.stat(name)) for name in _files(paths))  # noqa: PTH116
    return [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]


def _crc(paths: Iterable[Path]) -> int:
    crc = 0
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(1 << 22):
                crc = zlib.crc32(block, crc)
                heartbeat.beat()
    return crc


def content_checksum(paths: list[Path]) -> int:
    return _crc(map(Path, _files(paths)))


def _drop_unused(folder: Path) -> None:
    for entry in folder.iterdir():
        with suppress(OSError):  # another job may be dropping it too
            if (
                ENTRY_NAME.fullmatch(entry.name)
                and time.time() - entry.stat().st_mtime > UNUSED_SECONDS
            ):
                shutil.rmtree(entry)


def place_of(folder: Path, key: object) -> Path:
    digest = hashlib.sha256(repr((LAYOUT_VERSION, key)).encode()).hexdigest()
    return folder.absolute() / f"encoded-{digest[:32]}"


def entry_for(folder: Path, key: object, fill: Callable[[Path], None]) -> Path:
    """The folder that holds what `key` describes. `fill` writes it if it is not there yet."""
    entry = place_of(folder, key)
    if not entry.exists():
        _drop_unused(folder)
        with scratch_folder(entry) as draft:
            try:
                fill(draft)
                draft.rename(entry)
            except (OSError, UserError):
                if not entry.exists():  # or else another job has just written the same
                    raise
        for other in drafts_in(folder):  # of this entry, from jobs on any node
            if other.name.startswith(f".{entry.name}."):
                remove(other)
    sweep(folder)
    with suppress(OSError):  # the cache may be another user's
        os.utime(entry)
    return entry


class PartWriter(ExitStack):
    """Appends rows to the files of one part of an entry, such as "train"."""

    def __init__(self, entry: Path, part: str) -> None:
        super().__init__()
        self._stem = entry / part
        self._files: dict[str, BinaryIO] = {}
        self._layout: dict[str, tuple[str, tuple[int, ...]]] = {}
        self.rows = 0
        self.callback(self._finish)

    def append(self, rows: Rows) -> None:
        for name, array in rows._asdict().items():
            if array is not None:
                if name not in self._files:
                    self._files[name] = self.enter_context(
                        self._stem.with_suffix(f".{name}").open("wb")
                    )
                    self._layout[name] = array.dtype.str, array.shape[1:]
                self._files[name].write(np.ascontiguousarray(array).data)
        self.rows += rows.size
        heartbeat.beat()

    def _finish(self) -> None:
        self._stem.with_suffix(".json").write_text(json.dumps([self.rows, self._layout]))


def map_part(entry: Folder, part: str) -> Rows:
    count, layout = json.loads((entry / f"{part}.json").read_text())
    arrays = {"x": np.empty((0, 0), np.float32)}
    for name, (dtype, row_shape) in layout.items():
        shape = (count, *row_shape)
        stored = (
            np.memmap(entry / f"{part}.{name}", dtype, "r", shape=shape) if all(shape) else None
        )
        arrays[name] = np.empty(shape, dtype) if stored is None else np.asarray(stored)
    return Rows(**arrays)


def array_files(entry: Path) -> list[Path]:
    """Those that are mapped, and then read a row at a time."""
    return sorted(path for path in entry.iterdir() if path.suffix != ".json" and path.is_file())


def checksum(entry: Path) -> int:
    """Of the labels, ids, weights and words, which unlike inputs are the same on any processor."""
    suffixes = (".y", ".ids", ".weights", ".words")
    return _crc(path for path in sorted(entry.iterdir()) if path.suffix in suffixes)
