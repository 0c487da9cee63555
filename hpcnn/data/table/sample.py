"""The rows of a table that its numbers are measured on."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from hpcnn.data.table.cells import Cells
from hpcnn.kernels import Array

MOST_RARE_ROWS = 1000


class ColumnSample(NamedTuple):
    parts: Sequence[Cells]
    kept: Array  # which of their rows are for training


class Sample:
    """Rows from all over a stream, with their places. Only as the stream grows are some dropped."""

    def __init__(self, most_rows: int) -> None:
        self._most, self._share, self.seen = most_rows, 1.0, 0
        self._parts: list[tuple[Cells, Array]] = []

    def _thinned(self, cells: Cells, places: Array) -> tuple[Cells, Array]:
        kept = places * 0.6180339887498949 % 1 < self._share  # even, and in step with no cycle
        return cells.select(kept), places[kept]

    def add(self, cells: Cells) -> None:
        self._parts.append(self._thinned(cells, np.arange(self.seen, self.seen + len(cells))))
        self.seen += len(cells)
        while self.seen * self._share > self._most:
            self._share /= 2
            self._parts = [self._thinned(*part) for part in self._parts]

    @property
    def is_whole(self) -> bool:
        return self._share == 1

    @property
    def cells(self) -> list[Cells]:
        return [cells for cells, _ in self._parts]

    def of(self, training: Array) -> ColumnSample:
        return ColumnSample(self.cells, np.concatenate([training[p] for _, p in self._parts]))


def _only_value(name: str, sample: ColumnSample) -> str | None:
    """The text of a column's training cells, if they are all the same."""
    if len(set(map(str, sample.parts[0].columns[name][:8].to_pylist()))) > 3:
        return None
    found, kept = set[str](), sample.kept
    for cells in sample.parts:
        texts, places = cells.texts(name)
        used = np.flatnonzero(np.bincount(places[kept[: len(cells)]]))
        found, kept = found | set(texts.take(used[:8]).to_pylist()), kept[len(cells) :]
        if len(found) > 1:
            return None
    return min(found, default=None)


def with_rare_values(
    samples: dict[str, ColumnSample], training_rows: Callable[[list[str]], Iterable[Cells]]
) -> dict[str, ColumnSample]:
    """For each column that seems constant or empty, a sample with the rows in which it is not."""
    found = ((name, _only_value(name, sample)) for name, sample in samples.items())
    usual = {name: value for name, value in found if value is not None}
    rare: dict[str, list[Cells]] = {name: [] for name in usual}
    for cells in training_rows(list(usual)) if usual else ():
        for name, parts in rare.items():
            if sum(map(len, parts)) < MOST_RARE_ROWS:
                texts, places = cells.texts(name)
                if (differs := np.asarray(pc.not_equal(texts, usual[name]))[places]).any():
                    parts.append(cells.only([name]).select(differs))
    return {
        name: ColumnSample(
            [*samples[name].parts, *parts],
            np.r_[samples[name].kept, np.ones(sum(map(len, parts)), bool)],
        )
        for name, parts in rare.items()
    }
