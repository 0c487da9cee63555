"""Sentences of unequal length as the rows of one matrix, with no padding."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hpcnn.autodiff.operation import Cost, Operation, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.ops.rows import take_rows

SOURCE, TARGET = SIDES = (
    "source",
    "target",
)  # the kinds of rows, and their names in a pass's context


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

    @property
    def count(self) -> int:
        return len(self.padded)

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

    @cached_property
    def previous_words(self) -> Array:
        """The word before each one. The end marker also starts a sentence."""
        return np.asarray(np.append(np.zeros(self.count, np.int64), self.words)[self.before])

    def row_ids(self, first: int) -> Array:
        """From its sentence's place in the global batch, and its time."""
        times, sentences = self._places
        return np.asarray((sentences + first) << 20 | times)

    def groups_in(self, source: "Sequences") -> Groups:
        """The rows of the source that go with each of `groups`."""
        return source.groups

    def first_state(self, layer: str, start: Array | None) -> tuple[Array | int, Array | int]:
        """A recurrent layer's h and c, for each row of the first step."""
        return 0 if start is None else start[self.order], 0

    def keep_state(self, layer: str, h: Array, c: Array) -> None:
        """Whole sentences have no later pass to keep it for."""


def _check_tokens(x: Spec, side: str) -> None:
    require(
        x.rows == side in SIDES and len(x.each) == 1,
        f"this needs a row for each token of the {side}",
    )


@dataclass(frozen=True, eq=False)
class Reverse(Operation, stored_as="reverse"):
    """Each sentence."""

    side: str

    def result(self, x: Spec) -> Spec:
        _check_tokens(x, self.side)
        return x

    def cost(self, x: Spec) -> Cost:
        return Cost()

    def forward(self, run: Pass, x: Value) -> Value:
        return take_rows(run, x, run.context[self.side].mirrored)


@dataclass(frozen=True, eq=False)
class FirstTokens(Operation, stored_as="first_tokens"):
    side: str

    def result(self, x: Spec) -> Spec:
        _check_tokens(x, self.side)
        return Spec(x.shape, "examples")

    def forward(self, run: Pass, x: Value) -> Value:
        return take_rows(run, x, run.context[self.side].firsts)
