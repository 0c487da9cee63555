"""NumPy's .npy and .npz files. Nothing in them is unpickled."""

import io
import math
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from hpcnn.data.array_files.groups import Fields, Part, Variable, naming_damage, variable_or_fields
from hpcnn.kernels import Array
from hpcnn.system import heartbeat

Stream = IO[bytes] | io.BufferedIOBase
SMALL_BYTES = 1 << 24


def unpack(stream: Stream, scratch: Path) -> Array:
    """The rest of its bytes, mapped from a file with no name, which cannot outlast the process."""
    with tempfile.TemporaryFile(dir=scratch) as copy:
        while block := stream.read(1 << 20):
            copy.write(block)
            heartbeat.beat()
        copy.flush()
        return np.asarray(np.memmap(copy, np.uint8, "r"))


class _Npy:
    """Rows that are read in order cost one pass, even if the stream is compressed."""

    def __init__(self, name: object, stream: Stream, scratch: Path) -> None:
        self._name, self._stream, self._scratch = name, stream, scratch
        with naming_damage(name):
            is_short = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
            self.shape, self._is_fortran, self.dtype = read_header(stream)
        self._start = stream.tell()

    @cached_property
    def _whole(self) -> Array:
        """For an array with no rows, or in Fortran's order, where each is spread through it."""
        if math.prod(self.shape) * self.dtype.itemsize <= SMALL_BYTES:
            raw = np.frombuffer(self._stream.read(), np.uint8)
        else:
            raw = unpack(self._stream, self._scratch)
        return np.ndarray(self.shape, self.dtype, raw.data, order="F")

    def read(self, part: Part) -> Array:
        with naming_damage(self._name):
            if self.dtype.hasobject:
                raise ValueError("it holds pickled objects, which are never opened")
            if self._is_fortran or not self.shape:
                return self._whole[part]
            rows = range(self.shape[0])[part if isinstance(part, slice) else slice(None)]
            row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
            self._stream.seek(self._start + rows.start * row_bytes)
            if len(raw := self._stream.read(len(rows) * row_bytes)) < len(rows) * row_bytes:
                raise EOFError("it ends too soon")
            return np.ndarray((len(rows), *self.shape[1:]), self.dtype, raw)


class NumpyGroup:
    def __init__(
        self,
        streams: Mapping[str, tuple[Path, Callable[[], Stream]]],
        scratch: Path,
        cleanup: ExitStack,
    ) -> None:
        self._streams, self._scratch, self._cleanup = streams, scratch, cleanup

    def members(self) -> Iterable[str]:
        return self._streams

    def _variable(self, name: str) -> Variable:
        path, open_stream = self._streams[name]
        self._cleanup.callback((stream := open_stream()).close)
        array = _Npy(path, stream, self._scratch)
        return Variable(array.shape, array.dtype, array.read)

    def get(self, name: str) -> Variable | Fields | None:
        return variable_or_fields(partial(self._variable, name)) if name in self._streams else None


def open_npz(path: Path, scratch: Path, cleanup: ExitStack) -> NumpyGroup:
    archive = cleanup.enter_context(zipfile.ZipFile(path))
    streams = {
        name.removesuffix(".npy"): (path, partial(archive.open, name))
        for name in archive.namelist()
        if name.endswith(".npy") and not name.startswith("__MACOSX")
    }
    return NumpyGroup(streams, scratch, cleanup)


def _opened(path: Path) -> Stream:
    return path.open("rb")


def open_npy(paths: Mapping[str, Path], scratch: Path, cleanup: ExitStack) -> NumpyGroup:
    """Several files, by the names of their arrays."""
    streams = {name: (path, partial(_opened, path)) for name, path in paths.items()}
    return NumpyGroup(streams, scratch, cleanup)
