"""Batches of sentences of similar length, each with about the same number of target words."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from hpcnn.data.schedule import Schedule
from hpcnn.data.text.pairs import ByLength
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.streams import Stream
from hpcnn.system.arithmetic import block_range, ceil_div

MOST_BUCKETS = 8  # nothing is padded, so coarse ones keep the products tall and the batches mixed


@dataclass(frozen=True)
class Buckets(Schedule):
    """`full_batch` counts words. Each epoch shuffles the batches, and the rows in each bucket."""

    buckets: list[Array]
    firsts: list[int]  # the number of each bucket's first batch, and then the number of batches

    @cached_property
    def steps_per_epoch(self) -> int:
        return self.firsts[-1]

    def _batch(self, step: int) -> tuple[int, int, int, int]:
        """The epoch's key, the bucket, and the batch's first and last places there."""
        epoch, place = divmod(step, self.steps_per_epoch)
        key = Stream.ORDER.key(self.seed, epoch)
        number = int(cpu.shuffled(key, self.steps_per_epoch, place, place + 1)[0])
        bucket = bisect_right(self.firsts, number) - 1
        first, end = self.firsts[bucket : bucket + 2]
        places = block_range(len(self.buckets[bucket]), end - first, number - first)
        return key, bucket, places.start, places.stop

    def batch_size(self, step: int) -> int:
        _, _, start, stop = self._batch(step)
        return stop - start

    def indices(self, step: int, places: range) -> Array:
        key, bucket, start, _ = self._batch(step)
        rows, key = self.buckets[bucket], cpu.derive_key(key, bucket)
        return np.asarray(
            rows[cpu.shuffled(key, len(rows), start + places.start, start + places.stop)]
        )


def bucketed(sentences: ByLength, words: int, seed: int) -> Buckets:
    """With no steps yet. It looks at only a few of the sentences, however many there are."""
    order, words_before = sentences
    total = int(words_before[-1])
    count = min(max(total // (8 * words), 1), MOST_BUCKETS)
    shares = [ceil_div(total * number, count) for number in range(1, count)]
    edges = [0, *np.searchsorted(words_before[1:], shares).tolist(), len(order)]
    buckets = [order[start:stop] for start, stop in pairwise(edges)]
    batches = (
        min(ceil_div(int(words_before[stop] - words_before[start]), words), stop - start)
        for start, stop in pairwise(edges)
    )
    return Buckets(len(order), words, 0, seed, buckets, [0, *accumulate(batches)])
