"""Taking some of the rows that arrive in blocks. Where the blocks end makes no difference."""

from collections.abc import Iterable, Iterator

import numpy as np

from hpcnn.kernels import Array
from hpcnn.system.arithmetic import ceil_div

SAMPLE_VALUES, LEAST_SAMPLE_ROWS = 1 << 20, 256


def rows_where(chosen: Array, blocks: Iterable[Array]) -> Iterator[Array]:
    """Blocks that would be empty are left out."""
    for block in blocks:
        kept, chosen = chosen[: len(block)], chosen[len(block) :]
        if kept.any():
            yield block if kept.all() else block[kept]


class EvenSample:
    """Of so many rows of that width. The stride is odd, and so seldom in step with a cycle."""

    def __init__(self, rows: int, width: int) -> None:
        self._stride = ceil_div(rows, max(SAMPLE_VALUES // width, LEAST_SAMPLE_ROWS)) | 1
        self._parts: list[Array] = []

    def drawn_from(self, blocks: Iterable[Array]) -> Iterator[Array]:
        """The same blocks, which are sampled as they pass."""
        top = 0
        for block in blocks:
            self._parts.append(block[-top % self._stride :: self._stride].copy())
            top += len(block)
            yield block

    @property
    def rows(self) -> Array:
        return np.concatenate(self._parts)
