"""Sentences of unequal length as the rows of one matrix, with no padding."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hpcnn.kernels import Array
from hpcnn.ops.elementwise import dropout
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Block, Tensor


class Groups(NamedTuple):
    """The rows of sentence i are rows[starts[i] : starts[i + 1]]."""

    rows: Array
    starts: Array


@dataclass(frozen=True)
class Sequences:
    """Rows go by time, and within a time step from the longest sentence to the shortest.

    So the sentences that are still going are always the first rows of the step before.
    """

    padded: Array  # a row of words for each sentence, ending in -1s

    @cached_property
    def lengths(self) -> Array:
        return np.asarray((self.padded >= 0).sum(axis=1))

    @cached_property
    def order(self) -> Array:
        """The sentence of each row of the first step."""
        return np.argsort(-self.lengths, kind="stable")

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """Each row's time and sentence."""
        times, ranks = np.nonzero(self.padded[self.order].T >= 0)
        return times, self.order[ranks]

    @cached_property
    def _row_at(self) -> Array:
        rows = np.zeros(self.padded.shape, np.int64)
        rows[self._places[::-1]] = np.arange(len(self._places[0]))
        return rows

    @cached_property
    def steps(self) -> list[slice]:
        ends = np.bincount(self._places[0]).cumsum().tolist()
        return [slice(*pair) for pair in pairwise([0, *ends])]

    @cached_property
    def words(self) -> Array:
        return np.asarray(self.padded[self._places[::-1]], np.int64)

    @cached_property
    def firsts(self) -> Array:
        """The first row of each sentence."""
        return np.argsort(self.order)

    @cached_property
    def before(self) -> Array:
        """Each row's predecessor, among rows that start with one for each sentence at time -1."""
        times, sentences = self._places
        return np.where(
            times, self._row_at[sentences, times - 1] + len(self.padded), self.firsts[sentences]
        )

    @cached_property
    def mirrored(self) -> Array:
        """The rows that reverse each sentence. Taking them twice changes nothing."""
        times, sentences = self._places
        return np.asarray(self._row_at[sentences, self.lengths[sentences] - 1 - times])

    @cached_property
    def groups(self) -> Groups:
        return Groups(self._row_at[self.padded >= 0], np.append(0, self.lengths.cumsum()))

    def dropout(self, tape: Tape, x: Tensor, rate: float) -> Tensor:
        """A word's mask depends on its sentence's place in the global batch, and on its time."""
        if tape.training:
            times, sentences = self._places
            x.block = Block((sentences + tape.rows.start) << 20 | times, range(x.width), x.width)
        return dropout(tape, x, rate)
