"""The rows of a table that its numbers are measured on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from hpcnn.data.table.cells import Cells
from hpcnn.kernels import Array

MOST_RARE_ROWS = 1000


class ColumnSample(NamedTuple):
    parts: Sequence[Cells]
    kept: Array  # which of their rows are for training


class Drawn(NamedTuple):
    """Some rows of a piece, each with its place there and a lot from 0 to 1."""

    cells: Cells
    places: Array
    lots: Array

    def under(self, share: float) -> "Drawn":
        kept = self.lots < share
        return Drawn(self.cells.select(kept), self.places[kept], self.lots[kept])


def _share_of(rows: int, most_rows: int) -> float:
    share = 1.0
    while rows * share > most_rows:
        share /= 2
    return share


def draw(cells: Cells, piece: int, earlier_rows: int, most_rows: int) -> Drawn:
    """Those that a sample may still want, after at least so many earlier rows."""
    places = np.arange(len(cells))
    # Even, in step with no cycle, and not the same places in every piece.
    lots = (places * 0.6180339887498949 + piece * 2**0.5) % 1
    return Drawn(cells, places, lots).under(_share_of(earlier_rows + len(cells), most_rows))


class Sample:
    """Rows from all over a stream, with their places. Only as the stream grows are some dropped."""

    def __init__(self, most_rows: int) -> None:
        self._most_rows, self._share, self.seen = most_rows, 1.0, 0
        self._parts: list[Drawn] = []

    def add(self, drawn: Drawn, rows: int) -> None:
        """From the next piece, which has so many rows."""
        drawn, self.seen = drawn._replace(places=self.seen + drawn.places), self.seen + rows
        if (share := _share_of(self.seen, self._most_rows)) < self._share:
            self._share, self._parts = share, [part.under(share) for part in self._parts]
        self._parts.append(drawn.under(share))

    @property
    def is_whole(self) -> bool:
        return self._share == 1

    @property
    def cells(self) -> list[Cells]:
        return [part.cells for part in self._parts]

    def of(self, names: Sequence[str], training: Array) -> dict[str, ColumnSample]:
        kept = np.concatenate([training[part.places] for part in self._parts])
        return {n: ColumnSample([cells.only([n]) for cells in self.cells], kept) for n in names}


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


def usual_values(samples: dict[str, ColumnSample]) -> dict[str, str]:
    """Of each column that seems constant or empty."""
    found = ((name, _only_value(name, sample)) for name, sample in samples.items())
    return {name: value for name, value in found if value is not None}


def rare_rows(usual: dict[str, str], cells: Cells) -> dict[str, Cells]:
    """Of each of those columns, the rows that hold another value."""
    found = {}
    for name, value in usual.items():
        texts, places = cells.texts(name)
        if (differs := np.asarray(pc.not_equal(texts, value))[places]).any():
            found[name] = cells.only([name]).select(differs)
    return found


def with_rare_rows(
    samples: dict[str, ColumnSample], found: Iterable[tuple[str, Cells]]
) -> dict[str, ColumnSample]:
    samples, added = dict(samples), Counter[str]()
    for name, cells in found:
        if added[name] < MOST_RARE_ROWS:
            parts, kept = samples[name]
            samples[name] = ColumnSample([*parts, cells], np.r_[kept, np.ones(len(cells), bool)])
            added[name] += len(cells)
    return samples
