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
    def mapped(stem: Path) -> "Side":
        starts, file = np.load(f"{stem}.starts.npy", mmap_mode="r"), Path(f"{stem}.words")
        words = np.memmap(file, np.int32, "r") if starts[-1] else np.empty(0, np.int32)
        return Side(np.asarray(words), np.asarray(starts))

    @property
    def lengths(self) -> Array:
        return np.diff(self.starts)

    def padded(self, indices: Array) -> Array:
        """A row for each of these sentences, ending in -1s."""
        starts, ends = self.starts[indices, None], self.starts[indices + 1, None]
        places = starts + np.arange((ends - starts).max(initial=1))
        return np.where(places < ends, self.words[np.minimum(places, ends - 1)], -1)


class Pairs:
    """Validation pairs also have their text as it was, to translate and to score against."""

    def __init__(self, source: Side, target: Side, texts: Sequence[Sequence[str]] = ()) -> None:
        self.source, self.target, self.texts = source, target, texts

    def __len__(self) -> int:
        return len(self.source.starts) - 1

    def take(self, indices: Array) -> Rows:
        return Rows(self.source.padded(indices), self.target.padded(indices))
