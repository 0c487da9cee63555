"""Training on a cache that a node cannot copy, and so must read in long runs."""

from collections import OrderedDict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from hpcnn.data.rows import Rows, StoredRows
from hpcnn.data.schedule import Schedule
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.streams import Stream
from hpcnn.system.arithmetic import ceil_div

BLOCK_BYTES = 1 << 20
MOST_LANES = 64
MIXED_BLOCKS = 256  # that a batch is drawn from


def rows_in_a_block(rows: Rows) -> int:
    return ceil_div(BLOCK_BYTES, sum(array[:1].nbytes for array in rows if array is not None))


@lru_cache(maxsize=6)  # an epoch needs three
def _permutation(key: int, size: int) -> Array:
    return cpu.shuffled(key, size, 0, size) if size else np.empty(0, np.int64)


@dataclass(frozen=True)
class BlockSchedule(Schedule):
    """Each epoch shuffles the blocks, and then the rows within windows of a few blocks.

    The places of a batch are divided into lanes, and each lane works through its own stretch of
    that order. A rank has neighbouring places, so it reads only the blocks of its own lanes.
    """

    block_rows: int

    def indices(self, step: int, places: range) -> Array:
        epoch, batch = divmod(step, self.steps_per_epoch)
        size, lanes = self.full_batch, min(MOST_LANES, self.full_batch)
        place = np.arange(places.start, places.stop)
        lane = place * lanes // size
        left, right = (-(-edge * size // lanes) for edge in (lane, lane + 1))
        full_steps, last_batch = divmod(self.rows, size)
        stretch = full_steps * left + np.minimum(last_batch, left)  # where the lane's starts
        order = stretch + batch * (right - left) + place - left
        key = Stream.ORDER.key(self.seed, epoch)
        window = ceil_div(MIXED_BLOCKS, lanes) * self.block_rows
        return self._among_blocks(key, self._within_windows(key, window, order))

    def _within_windows(self, key: int, window: int, order: Array) -> Array:
        offset, rest = order % window, self.rows % window
        is_in_rest, shuffled = order >= self.rows - rest, order - offset
        for size, which in (min(window, self.rows), ~is_in_rest), (rest, is_in_rest):
            shuffled[which] += _permutation(cpu.derive_key(key, size), size)[offset[which]]
        return np.asarray(shuffled)

    def _among_blocks(self, key: int, order: Array) -> Array:
        """A short last block stays where it is."""
        (block, offset), full = np.divmod(order, self.block_rows), self.rows // self.block_rows
        block[block < full] = _permutation(key, full)[block[block < full]]
        return np.asarray(block * self.block_rows + offset)


class RowsInBlocks(StoredRows):
    """Reads a whole block into the node's page cache before it takes the first row from it."""

    def __init__(self, rows: Rows, stem: Path, block_rows: int) -> None:
        super().__init__(rows)
        self._block_rows, self._recent = block_rows, OrderedDict[int, None]()
        arrays = ((name, array) for name, array in rows._asdict().items() if array is not None)
        self._row_bytes = {stem.with_suffix(f".{name}"): array[:1].nbytes for name, array in arrays}

    def _read(self, block: int) -> None:
        for path, row_bytes in self._row_bytes.items():
            with path.open("rb", buffering=0) as file:
                file.seek(block * self._block_rows * row_bytes)
                file.read(self._block_rows * row_bytes)

    def take(self, indices: Array) -> Rows:
        for block in np.unique(indices // self._block_rows).tolist():
            if block not in self._recent:
                self._read(block)
            self._recent[block] = None
            self._recent.move_to_end(block)
        while len(self._recent) > 4 * MIXED_BLOCKS:
            self._recent.popitem(last=False)
        return super().take(indices)
