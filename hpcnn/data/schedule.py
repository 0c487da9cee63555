"""Which rows each step trains on: a function of the seed and the step, whoever asks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcnn.data.rows import Rows
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.streams import Stream
from hpcnn.system.arithmetic import ceil_div


def held_out_count(rows: int, fraction: float) -> int:
    count = max(round(rows * fraction), 1) if fraction else 0
    if count >= rows:
        raise UserError(
            f"{'one sample leaves' if rows == 1 else f'{rows} rows leave'} none to train on"
        )
    return count


def held_out_rows(rows: int, fraction: float, seed: int) -> Array:
    """True for a seeded random share of the rows."""
    mask = np.zeros(rows, bool)
    mask[cpu.shuffled(Stream.SPLIT.key(seed), rows, 0, held_out_count(rows, fraction))] = True
    return mask


def split(chunks: Iterable[Rows], held_out: Array) -> Iterator[tuple[Rows, Rows]]:
    """The training rows and the held-out rows of each chunk."""
    for rows in chunks:
        mask, held_out = held_out[: rows.size], held_out[rows.size :]
        yield rows.select(~mask) if mask.any() else rows, rows.select(mask)


@dataclass(frozen=True)
class Schedule:
    rows: int
    full_batch: int
    total_steps: int
    seed: int

    @cached_property
    def steps_per_epoch(self) -> int:
        return ceil_div(self.rows, self.full_batch)

    def epoch_end(self, step: int) -> int:
        """The first step after the epoch that holds this one."""
        return min((step // self.steps_per_epoch + 1) * self.steps_per_epoch, self.total_steps)

    def batch_size(self, step: int) -> int:
        return min(self.full_batch, self.rows - step % self.steps_per_epoch * self.full_batch)

    def indices(self, step: int, places: range) -> Array:
        """The rows at these places of a step's batch."""
        epoch, batch = divmod(step, self.steps_per_epoch)
        key, start = Stream.ORDER.key(self.seed, epoch), batch * self.full_batch
        return cpu.shuffled(key, self.rows, start + places.start, start + places.stop)
