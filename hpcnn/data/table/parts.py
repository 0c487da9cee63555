"""A part of a table: a file, many small files as one, or a data frame."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.data.table import totals
from hpcnn.data.table.cells import QUOTED_NA
from hpcnn.data.workers import Resident, Workers
from hpcnn.kernels import Array

FEW_ROWS = 10_000  # to look for totals among so few costs less than to wonder whether to
REMEMBERED_BYTES = 1 << 27

Span = range
"""Some rows that a rank can read by itself: bytes of text, or groups of rows in Parquet."""


def batch_rows(columns: int) -> int:
    return max(min((1 << 21) // max(columns, 1), 1 << 17), 1024)


class Batch(NamedTuple):
    columns: list[pa.Array]
    empty: Array | None = None  # which rows are bare separators

    @property
    def rows(self) -> int:
        return len(self.columns[0])

    @staticmethod
    def joined(batches: "Sequence[Batch]") -> "Batch":
        columns, empties = zip(*batches, strict=True)
        return Batch(
            [pa.concat_arrays(pieces) for pieces in zip(*columns, strict=True)],
            None if empties[0] is None else np.concatenate(empties),
        )


class Memory(Resident):
    """What a rank has parsed of a table, as far as there is room, for the next pass over it."""

    def __init__(self, key: Hashable) -> None:
        super().__init__(key)
        self._room = REMEMBERED_BYTES
        self._held: dict[Hashable, tuple[Sequence[str], list[Batch]]] = {}

    def through(
        self, key: Hashable, names: Sequence[str], parsed: Iterable[Batch], keeps: bool
    ) -> Iterator[Batch]:
        """The batches of these columns, which are parsed only if they are not held."""
        held_names, held = self._held.get(key, ((), []))
        places = {name: place for place, name in enumerate(held_names)}
        if all(name in places for name in names):
            for columns, empty in held:
                yield Batch([columns[places[name]] for name in names], empty)
            return
        seen, size = list[Batch](), 0 if keeps else self._room
        for batch in parsed:
            yield batch
            if size < self._room:
                size += sum(column.get_total_buffer_size() for column in batch.columns)
                seen = [*seen, batch] if size < self._room else []
        if size < self._room and len(names) >= len(places):
            self._held[key], self._room = (names, seen), self._room - size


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
    spans: Sequence[Span] = ()  # none, if it can only be read from its start to its end
    memory: Memory | None = None
    totals: list[int] | None = None  # the rows that hold them, counted from the end, once known

    @property
    def is_sparse(self) -> bool:
        """Whether its rows leave out what they have no value for, so that a column may not show."""
        return False

    def cut(self, workers: Workers) -> "Part":
        """Itself, with its `spans` found. This comes before any reading."""
        return self

    @abstractmethod
    def _batches(self, names: Sequence[str], span: Span | None) -> Iterator[Batch]:
        """Of a span, or else of all rows, in batches whose sizes do not depend on the names."""

    def _batch_rows(self, span: Span | None) -> int:
        return batch_rows(len(self.names)) * (1 if span is None else 4)

    def _with_na(self, column: pa.Array, is_label: bool) -> pa.Array:
        """A typed source has its own mark for what is missing, so NA is a word like any other."""
        return replaced(column, "NA", QUOTED_NA) if is_label else column

    def _parsed(self, names: Sequence[str], span: Span | None) -> Iterator[Batch]:
        batches = (batch for batch in self._batches(names, span) if batch.rows)
        if span is None:
            yield from batches
        elif found := list(batches):
            yield Batch.joined(found) if found[1:] else found[0]

    def batches(
        self, names: Sequence[str], span: Span | None = None, keeps: bool = True
    ) -> Iterator[Batch]:
        """A span is one batch, unless it has no rows. `keeps` says that another pass may follow."""
        if span is None and self.spans:
            return chain.from_iterable(self.batches(names, each, keeps) for each in self.spans)
        parsed = self._parsed(names, span)
        return (
            self.memory.through((self.name, span), names, parsed, keeps) if self.memory else parsed
        )

    def find_totals(
        self, batches: Iterable[Sequence[pa.Array]], starts: Sequence[int] = ()
    ) -> None:
        """`starts` has the first row of each file but the first."""
        self.totals = totals.find(map(totals.some_of, batches), starts)

    def _look_for_totals(self, tail: list[list[pa.Array]], is_long: bool, every_row: bool) -> None:
        """To add up a long part takes another pass, so its last rows must give a reason."""
        is_suspect = totals.ends_in_label(tail[-1])
        if is_suspect or not (every_row or (is_long and not totals.leaps(tail))):
            self.find_totals(batch.columns for batch in self.batches(totals.some_of(self.names)))
        elif not every_row:
            self.totals = []

    def _with_totals(
        self, names: Sequence[str], every_row: bool, span: Span | None
    ) -> Iterator[tuple[Batch, list[int]]]:
        """Each batch, with the places in it of any totals. Only the part's last can have some."""
        tail, rows, is_cut = list[list[pa.Array]](), 0, len(self.spans) > 1
        batches = self.batches(names, span, keeps=not every_row)
        for batch, following in pairwise(chain(batches, [None])):
            assert batch
            tail, rows = [*tail[-1:], batch.columns], rows + batch.rows
            is_last = not following and (span is None or span == self.spans[-1])
            if is_last and self.totals is None and (is_cut or rows > totals.FEWEST_ROWS):
                self._look_for_totals(tail, is_cut or rows > FEW_ROWS, every_row)
            yield batch, [batch.rows + row for row in self.totals or () if is_last]

    def cells(
        self, names: Sequence[str], labels: Sequence[str], every_row: bool, span: Span | None
    ) -> Iterator[list[pa.Array]]:
        """Rows that are empty or hold totals are no examples, and come only with `every_row`."""
        for (found, empty), summing in self._with_totals(names, every_row, span):
            columns = [self._with_na(c, n in labels) for n, c in zip(names, found, strict=True)]
            if not summing and (every_row or empty is None):
                yield columns
                continue
            is_total = np.isin(np.arange(len(found[0])), summing)
            if every_row:
                yield [totals.without_label(column, is_total) for column in columns]
            elif (kept := ~(is_total if empty is None else is_total | empty)).any():
                yield pa.RecordBatch.from_arrays(columns, names).filter(kept).columns
