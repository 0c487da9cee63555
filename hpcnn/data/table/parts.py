"""A part of a table: a file, many small files as one, or a data frame."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.data.table import totals
from hpcnn.data.table.cells import QUOTED_NA
from hpcnn.kernels import Array

FEW_ROWS = 10_000  # to look for totals among so few costs less than to wonder whether to


def batch_rows(columns: int) -> int:
    return max(min((1 << 21) // max(columns, 1), 1 << 17), 1024)


class Batch(NamedTuple):
    columns: list[pa.Array]
    empty: Array | None = None  # which rows are bare separators

    @property
    def rows(self) -> int:
        return len(self.columns[0])


def replaced(column: pa.Array, old: str, new: str) -> pa.Array:
    if isinstance(column, pa.DictionaryArray):
        return pa.DictionaryArray.from_arrays(column.indices, replaced(column.dictionary, old, new))
    if isinstance(column, pa.StringArray):
        return pc.if_else(pc.equal(column, old), new, column)
    return column


class Part(ABC):
    name: str
    names: list[str]
    has_header = True
    usual_mark: str | None = "."
    nested_names: Sequence[str] = ()  # of structs and lists whose members are in `names`
    room = 0  # how many bytes of its columns may be kept in memory

    _remembered: Sequence[Batch] = ()
    _remembered_names: Sequence[str] = ()
    _totals: list[int] | None = (
        None  # the numbers of the rows that hold totals, once they are known
    )

    @property
    def is_sparse(self) -> bool:
        """Whether its rows leave out what they have no value for, so that a column may not show."""
        return False

    @abstractmethod
    def _batches(self, names: Sequence[str]) -> Iterator[Batch]: ...

    def _with_na(self, column: pa.Array, is_label: bool) -> pa.Array:
        """A typed source has its own mark for what is missing, so NA is a word like any other."""
        return replaced(column, "NA", QUOTED_NA) if is_label else column

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """All the rows. A small part is parsed only once."""
        places = {name: place for place, name in enumerate(self._remembered_names)}
        if all(name in places for name in names):
            for columns, empty in self._remembered:
                yield Batch([columns[places[name]] for name in names], empty)
            return
        seen, size = list[Batch](), 0
        for batch in self._batches(names):
            if batch.rows:
                yield batch
                if size < self.room:
                    size += sum(column.get_total_buffer_size() for column in batch.columns)
                    seen = [*seen, batch] if size < self.room else []
        if size < self.room and len(names) >= len(places):
            self._remembered, self._remembered_names = seen, names

    def find_totals(self, batches: Iterable[Sequence[pa.Array]], ends: Array) -> None:
        """`ends` has the number of rows up to the end of each file."""
        self._totals = totals.find(map(totals.some_of, batches), ends)

    def _look_for_totals(self, tail: list[list[pa.Array]], rows: int, every_row: bool) -> None:
        """To add up a large part takes another pass, so its last rows must give a reason."""
        is_suspect = totals.ends_in_label(tail[-1])
        if is_suspect or not (every_row or (rows > FEW_ROWS and not totals.leaps(tail))):
            batches = self.batches(totals.some_of(self.names))
            self.find_totals((batch.columns for batch in batches), np.array([rows]))
        elif not every_row:
            self._totals = []

    def _with_totals(
        self, names: Sequence[str], every_row: bool
    ) -> Iterator[tuple[Batch, list[int]]]:
        """Each batch, with the places in it of any totals."""
        tail, top = list[list[pa.Array]](), 0
        for batch, following in pairwise(chain(self.batches(names), [None])):
            assert batch
            tail, end = [*tail[-1:], batch.columns], top + batch.rows
            if not following and self._totals is None and end > totals.FEWEST_ROWS:
                self._look_for_totals(tail, end, every_row)
            yield batch, [row - top for row in self._totals or () if top <= row < end]
            top = end

    def cells(
        self, names: Sequence[str], labels: Sequence[str], every_row: bool
    ) -> Iterator[list[pa.Array]]:
        """Rows that are empty or hold totals are no examples, and come only with `every_row`."""
        for (found, empty), summing in self._with_totals(names, every_row):
            columns = [self._with_na(c, n in labels) for n, c in zip(names, found, strict=True)]
            if not summing and (every_row or empty is None):
                yield columns
                continue
            is_total = np.isin(np.arange(len(found[0])), summing)
            if every_row:
                yield [totals.without_label(column, is_total) for column in columns]
            elif (kept := ~(is_total if empty is None else is_total | empty)).any():
                yield pa.RecordBatch.from_arrays(columns, names).filter(kept).columns
