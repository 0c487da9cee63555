"""Encoded sentence pairs: a flat array of words for each side, and where each sentence starts."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcnn.data.rows import Rows
from hpcnn.kernels import Array


class Side(NamedTuple):
    words: Array
    starts: Array

    @staticmethod
    def of(sentences: Sequence[Sequence[int]]) -> "Side":
        words = np.array([word for sentence in sentences for word in sentence], np.int32)
        return Side(words, np.cumsum([0, *map(len, sentences)]))

    @staticmethod
    def mapped(words_file: Path, starts_file: Path) -> "Side":
        starts = np.load(starts_file, mmap_mode="r")
        words = np.memmap(words_file, np.int32, "r") if starts[-1] else np.empty(0, np.int32)
        return Side(np.asarray(words), np.asarray(starts))

    @property
    def lengths(self) -> Array:
        return np.diff(self.starts)

    def padded(self, indices: Array) -> Array:
        """A row for each of these sentences, ending in -1s."""
        starts, ends = self.starts[indices, None], self.starts[indices + 1, None]
        places = starts + np.arange((ends - starts).max(initial=1))
        return np.where(places < ends, self.words[np.minimum(places, ends - 1)], -1)


class ByLength(NamedTuple):
    order: Array  # of the sentences, from the shortest
    words_before: Array  # each place in that order, and its end

    @staticmethod
    def of(lengths: Array) -> "ByLength":
        order = np.argsort(lengths, kind="stable")
        return ByLength(order, np.r_[0, lengths[order].cumsum()])


class Pairs:
    """Validation pairs also have their text as it was, to translate and to score against."""

    def __init__(
        self,
        source: Side,
        target: Side,
        texts: Sequence[Sequence[str]] = (),
        by_length: ByLength | None = None,
    ) -> None:
        self.source, self.target, self.texts, self._by_length = source, target, texts, by_length

    @property
    def by_length(self) -> ByLength:
        """Of the targets. A cache holds it, so that no rank need sort them."""
        return self._by_length or ByLength.of(self.target.lengths)

    def __len__(self) -> int:
        return len(self.source.starts) - 1

    def select(self, indices: Array) -> "Pairs":
        """For validation pairs, which are few."""
        source, target = (
            Side.of([side.words[side.starts[n] : side.starts[n + 1]].tolist() for n in indices])
            for side in (self.source, self.target)
        )
        return Pairs(source, target, [self.texts[n] for n in indices])

    def take(self, indices: Array) -> Rows:
        return Rows(self.source.padded(indices), self.target.padded(indices))
