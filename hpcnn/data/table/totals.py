"""The row of totals that a spreadsheet may have under its table."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.data.table import numbers
from hpcnn.data.table.dates import Dates
from hpcnn.kernels import Array

T = TypeVar("T")

LABEL = (
    r"(?i)^\W*(grand |overall )?"
    r"(tota+l(s|e|es|t)?|sum(s|me|ma|a)?|somme|gesamt\w*|insgesamt|all|итого|всего|合計|合计|总计)"
    r"([ :(*].*)?$"
)
FEWEST_ROWS = 2  # above the totals
MOST_COLUMNS = 100
TOLERANCE = 1e-3  # the cells may be rounded, and their total that of the exact values
ENOUGH_TERMS = 8  # fewer small numbers may add up by chance
TAIL_ROWS = 1000


def some_of(columns: Sequence[T]) -> list[T]:
    """Enough to judge by, from both ends of a wide table."""
    half = MOST_COLUMNS // 2
    return list(columns) if len(columns) <= MOST_COLUMNS else [*columns[:half], *columns[-half:]]


def _values(column: pa.Array) -> tuple[Array, Array | None]:
    """Its numbers, with NaN for any other cell; and, in text, which cells say "Total"."""
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    is_text = isinstance(column, pa.StringArray)
    if is_text or isinstance(column, pa.IntegerArray | pa.FloatingPointArray | pa.Decimal128Array):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.float64(), safe=False).to_numpy(False), None
    if not is_text:
        return np.full(len(column), np.nan), None
    coded = column.fill_null("").dictionary_encode()
    texts, places = pc.utf8_trim_whitespace(coded.dictionary), np.asarray(coded.indices)
    figures = numbers.undecorated(texts)
    values = numbers.parse(figures, numbers.evident_mark(figures) or ".")
    return values[places], np.asarray(pc.match_substring_regex(texts, LABEL))[places]


def ends_in_label(columns: Sequence[pa.Array]) -> bool:
    texts = (c for c in some_of(columns) if isinstance(c, pa.StringArray | pa.DictionaryArray))
    return any(re.match(LABEL, str(column[-1].as_py())) for column in texts)


def leaps(batches: Sequence[Sequence[pa.Array]]) -> bool:
    """Whether the last row dwarfs those just above it, which makes it worth adding them all up."""
    for pieces in zip(*map(some_of, batches), strict=True):
        tail = pa.concat_arrays([piece[-TAIL_ROWS:] for piece in pieces])
        sizes = np.nan_to_num(np.abs(_values(tail)[0]))
        if sizes[-1] / 2 > sizes[:-1].max(initial=0):
            return True
    return False


class _Tally:
    """Of one column, in each file: its last cell, and what the cells above that come to."""

    def __init__(self, files: int) -> None:
        self.last, self.sum, self.largest, self.count, self.terms = np.zeros((5, files))
        self.labels, self.is_labelled = np.zeros(files), np.zeros(files, bool)

    def add(self, column: pa.Array, files: Array, is_last: Array) -> None:
        values, labels = _values(column)
        is_number = np.isfinite(values)
        self.last[files[is_last]] = np.where(is_number, values, 0)[is_last]
        above = np.where(is_number & ~is_last, values, 0)
        sums = {"sum": above, "count": is_number & ~is_last, "terms": above != 0, "labels": labels}
        for name, terms in sums.items():
            if terms is not None:
                getattr(self, name)[:] += np.bincount(files, terms, len(self.sum))
        np.maximum.at(self.largest, files, np.abs(above))
        if labels is not None:
            self.is_labelled[files[is_last]] = labels[is_last]

    def ends_in(self, value: Array) -> Array:
        is_close = np.abs(value - self.last) < TOLERANCE * np.abs(self.last)
        return np.asarray(is_close & (self.terms >= FEWEST_ROWS))


def find(batches: Iterable[Sequence[pa.Array]], starts: Sequence[int]) -> list[int]:
    """The rows that end a file and are the sum of its others, counted from the end as -1 is."""
    tallies, top, ends = list[_Tally](), 0, np.array([*starts, -1])
    with np.errstate(all="ignore"):
        for columns, following in pairwise(chain(batches, [None])):
            assert columns
            rows = np.arange(top, top := top + len(columns[0]))
            ends[-1] = -1 if following else top
            files = np.searchsorted(ends[:-1], rows, "right")
            tallies = tallies or [_Tally(len(ends)) for _ in columns]
            for tally, column in zip(tallies, columns, strict=True):
                tally.add(column, files, rows == ends[files] - 1)
        # Each is (columns, files).
        sums = np.array([t.ends_in(t.sum) for t in tallies])
        means = np.array([t.ends_in(t.sum / t.count) for t in tallies])
        terms = np.array([t.terms * (np.abs(t.last) > 2 * t.largest) for t in tallies])
    filled = np.array([t.last != 0 for t in tallies])
    # A word that other rows have too is a category, and says nothing about this one.
    is_labelled = np.any([t.is_labelled & (t.labels == 1) for t in tallies], axis=0)
    mostly_adds_up = 2 * (sums | means).sum(0) >= filled.sum(0)
    is_beyond_chance = mostly_adds_up & ((sums * terms).sum(0) >= ENOUGH_TERMS)
    return [int(end) - 1 - top for end in ends[(is_labelled & sums.any(0)) | is_beyond_chance]]


def without_label(column: pa.Array, is_total: Array) -> pa.Array:
    """Among numbers or dates, the word "Total" would be refused as a stray."""
    values, labels = _values(column)
    if labels is None or not isinstance(column, pa.StringArray) or not (labels & is_total).any():
        return column
    dates = Dates(pc.utf8_lower(pc.utf8_trim_whitespace(column.fill_null(""))))
    if (np.isfinite(values) | np.isfinite(dates.seconds(dates.evident_order()))).mean() < 0.5:
        return column
    return pc.if_else(labels & is_total, None, column)
