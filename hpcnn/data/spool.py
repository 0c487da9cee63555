"""An array that arrives in blocks of rows, kept on disk so that it can be gone through again."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hpcnn.kernels import Array
from hpcnn.system import heartbeat


class Spool:
    """Its file has no name, and so cannot outlast the process. Blocks may differ in type."""

    def __init__(self, folder: Path | None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._blocks: list[tuple[int, tuple[int, ...], np.dtype]] = []

    def close(self) -> None:
        self._file.close()

    def append(self, block: Array) -> None:
        self._blocks.append((self._file.tell(), block.shape, block.dtype))
        self._file.write(as_bytes(block))

    @property
    def shape(self) -> tuple[int, ...]:
        return sum(shape[0] for _, shape, _ in self._blocks), *self._blocks[0][1][1:]

    @property
    def dtype(self) -> np.dtype:
        """One that holds every block."""
        kinds = {dtype for *_, dtype in self._blocks}
        return kinds.pop() if len(kinds) == 1 else np.result_type(*kinds)

    def __iter__(self) -> Iterator[Array]:
        """Read, not mapped, so that the process does not seem to grow with the data."""
        common = self.dtype
        for start, shape, dtype in self._blocks:
            heartbeat.beat()
            block = np.empty(shape, dtype)
            self._file.seek(start)
            self._file.readinto(as_bytes(block))
            yield block.astype(common, copy=False)


def as_bytes(values: Array) -> memoryview:
    return np.ascontiguousarray(values).ravel().view(np.uint8).data
