"""Batches of sentences of similar length, each with about the same number of target words."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from hpcnn.data.schedule import Schedule
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.streams import Stream
from hpcnn.system.arithmetic import ceil_div

MOST_BUCKETS = 8  # nothing is padded, so coarse ones keep the products tall and the batches mixed


@dataclass(frozen=True)
class Buckets(Schedule):
    """`full_batch` counts words. Each epoch shuffles the batches, and the rows in each bucket."""

    buckets: list[Array]
    batches: list[tuple[int, int, int]]  # each one's bucket, and its first and last places there

    @cached_property
    def steps_per_epoch(self) -> int:
        return len(self.batches)

    def _batch(self, step: int) -> tuple[int, int, int, int]:
        epoch, place = divmod(step, self.steps_per_epoch)
        key = Stream.ORDER.key(self.seed, epoch)
        return key, *self.batches[int(cpu.shuffled(key, self.steps_per_epoch, place, place + 1)[0])]

    def batch_size(self, step: int) -> int:
        _, _, start, stop = self._batch(step)
        return stop - start

    def indices(self, step: int, places: range) -> Array:
        key, bucket, start, _ = self._batch(step)
        rows, key = self.buckets[bucket], cpu.derive_key(key, bucket)
        return np.asarray(
            rows[cpu.shuffled(key, len(rows), start + places.start, start + places.stop)]
        )


def bucketed(lengths: Array, words: int, seed: int) -> Buckets:
    """With no steps yet."""
    order = np.argsort(lengths, kind="stable")
    so_far = lengths[order].cumsum()
    count = min(max(int(so_far[-1]) // (8 * words), 1), MOST_BUCKETS)
    buckets = np.split(order, np.searchsorted(so_far, so_far[-1] * np.arange(1, count) / count))
    batches = []
    for number, rows in enumerate(buckets):
        parts = min(ceil_div(int(lengths[rows].sum()), words), len(rows))
        edges = [len(rows) * part // max(parts, 1) for part in range(parts + 1)]
        batches += [(number, *pair) for pair in pairwise(edges)]
    return Buckets(len(lengths), words, 0, seed, buckets, batches)
