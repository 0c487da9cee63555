"""safetensors files that name their format and version, and end in a checksum."""

import json
import math
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open

from hpcnn.errors import Failure, UserError
from hpcnn.kernels import Array

RETRY_SECONDS = (0.1, 1, 0)

Pieces = Iterator[bytes | memoryview]
Tensors = Iterable[tuple[str, tuple[int, ...], Iterable[Array]]]
"""Each float32 tensor's name, shape, and rows in strips."""


class Format(NamedTuple):
    name: str
    version: int

    def serialise(self, about: dict[str, str], tensors: Tensors, text: str) -> Pieces:
        """The file, piece by piece. The library's writer would need all of it on one rank."""
        checksum = 0
        for piece in self._unchecked(about, list(tensors), text.encode()):
            checksum = zlib.crc32(piece, checksum)
            yield piece
        yield checksum.to_bytes(4, "little")

    def _unchecked(self, about: dict[str, str], tensors: Tensors, text: bytes) -> Pieces:
        about = {"format": self.name, "version": str(self.version), **about}
        header: dict[str, object] = {"__metadata__": about}
        entries = [(name, "F32", 4, shape) for name, shape, _ in tensors]
        entries += [("json", "U8", 1, (len(text),)), ("checksum", "U8", 1, (4,))]
        start = 0
        for name, dtype, item_size, shape in entries:
            stop = start + item_size * math.prod(shape)
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, stop]}
            start = stop
        head = json.dumps(header).encode()
        head += b" " * (-len(head) % 8)
        yield len(head).to_bytes(8, "little") + head
        for _, _, strips in tensors:
            for strip in strips:
                yield np.ascontiguousarray(strip, "<f4").reshape(-1).data
        yield text

    @contextmanager
    def open(self, path: Path, verify: bool = True) -> Iterator[Any]:
        """Whatever goes wrong within is blamed on the file, unless the file system failed."""
        try:
            with _opened(path) as file:
                about = file.metadata() or {}
                if about.get("format") != self.name:
                    raise ValueError("it does not name that format")
                if int(about["version"]) > self.version:
                    raise UserError(
                        f"{path} has version {about['version']}, which needs a newer hpcnn"
                    )
                if verify:
                    content = np.memmap(path, np.uint8, "r")
                    if zlib.crc32(content[:-4].data) != int.from_bytes(
                        content[-4:].tobytes(), "little"
                    ):
                        raise ValueError("its checksum is wrong")
                yield file
        except UserError:
            raise
        except (SafetensorError, ValueError, KeyError, TypeError) as error:
            raise Damaged(f"{path} is damaged, or is not an {self.name} file: {error}") from error


class Damaged(UserError):
    pass


def _opened(path: Path) -> Any:
    """safetensors calls every failure to open a file FileNotFoundError, a passing one too."""
    for pause in RETRY_SECONDS:
        with suppress(OSError):
            return safe_open(path, "np")
        if path not in path.parent.iterdir():
            raise Damaged(f"{path} is missing")
        time.sleep(pause)
    path.open("rb").close()  # for the true cause
    raise Failure(f"{path} cannot be opened just now: try again")


def checksum_of(path: Path) -> int:
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        return int.from_bytes(file.read(), "little")


def text_of(file: Any) -> bytes:
    return bytes(file.get_tensor("json").tobytes())


def read_block(file: Any, name: str, rows: range, columns: range) -> Array:
    """Reads no more than the block, so that no rank needs room for a whole sharded tensor."""
    if not (rows and columns):
        return np.empty((len(rows), len(columns)), np.float32)
    return np.asarray(file.get_slice(name)[rows.start : rows.stop, columns.start : columns.stop])
