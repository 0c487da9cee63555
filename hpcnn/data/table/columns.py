"""The fitted encoding of each kind of column.

The cache holds a few values a column. A network expands the codes among them for each batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, count
from typing import TYPE_CHECKING

import mmh3
import numpy as np

from hpcnn.data.rows import Expansion, Rows
from hpcnn.data.scaling import Z_LIMIT
from hpcnn.data.spellings import NA_CODES, Lookup
from hpcnn.kernels import Array, cpu

if TYPE_CHECKING:
    import pyarrow as pa

    from hpcnn.data.table.cells import Cells

MOST_ONE_HOT = 64
DAY = 86400.0


@dataclass(frozen=True)
class Number:
    """The fields of a Taming, and some quantiles to find a place among."""

    name: str
    median: float
    origin: float
    spread: float
    mean: float
    scale: float
    knots: list[float]  # none in a small or wide table
    has_gaps: bool
    is_time: bool = False
    periods: tuple[float, ...] = ()  # in seconds, of the cycles that the times cover
    day_order: str | None = None
    edges: list[float] | None = None  # if it is embedded instead: the top of each bin but the last
    had_commas: bool = field(default=False, compare=False)  # as decimal marks, in training
    is_flag: bool = False  # only ever 1 or 0
    limits: Sequence[float] = ()  # of its tamed value, where they are narrower than usual

    @property
    def z_range(self) -> Sequence[float]:
        return self.limits or (-Z_LIMIT, Z_LIMIT)

    @property
    def plain_width(self) -> int:
        return 1 + self.has_gaps + 2 * len(self.periods) if self.edges is None else 0

    def read(self, cells: "Cells") -> Array:
        if self.is_time:
            return cells.times(self.name, self.day_order)
        return cells.numbers(self.name, self.had_commas, self.is_flag)

    def bins(self, cells: "Cells") -> Array:
        """Numbered from 1, with 0 for none."""
        x = self.read(cells)
        return np.where(np.isnan(x), 0, np.searchsorted(self.edges or [], x) + 1).astype(np.int32)

    def cycles(self, x: Array) -> Array:
        """A sine and a cosine for each period."""
        times = np.nan_to_num(x, nan=self.median)
        if DAY in self.periods:
            return self._waves(times)
        days, places = np.unique(times, return_inverse=True)  # dates with no hours come often
        return self._waves(days).take(places, axis=0)

    def _waves(self, times: Array) -> Array:
        angles = np.outer(times, 2 * np.pi / np.array(self.periods))
        return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(times), -1)


class _NumberEncoder:
    """Writes the inputs of all the numbers that are not binned, and then their ramps' codes."""

    def __init__(self, numbers: list[Number], width: int) -> None:
        self._numbers, self._slots = numbers, np.full((len(numbers), 3), width)
        self._fits = np.array(
            [(n.median, n.origin, n.spread, n.mean, n.scale, Z_LIMIT) for n in numbers], float
        )
        self._knots = np.array([knot for number in numbers for knot in number.knots], float)
        self._knot_starts = np.cumsum([0, *(len(number.knots) for number in numbers)])
        self._ends = list(accumulate(number.plain_width for number in numbers))
        codes = count(sum(number.plain_width for number in numbers))
        for slots, number, end in zip(self._slots, numbers, self._ends, strict=True):
            slots[0] = end - number.plain_width
            slots[1] = slots[0] + 1 if number.has_gaps else width
            slots[2] = next(codes) if number.knots else width

    def write(self, cells: "Cells", x: Array) -> None:
        columns = [number.read(cells) for number in self._numbers]
        cpu.encode_numbers(columns, self._fits, self._knots, self._knot_starts, self._slots, x)
        for number, values, end in zip(self._numbers, columns, self._ends, strict=True):
            if number.limits:
                z = x[:, end - number.plain_width]
                z.clip(*number.limits, out=z)
            if number.periods and len(x):
                x[:, end - 2 * len(number.periods) : end] = number.cycles(values)


@dataclass(frozen=True)
class Category:
    """Numbered from 1. Any other value is 0, which has no one-hot input, and a shared embedding."""

    name: str
    values: list[str]
    exact_case: bool
    embedded: bool
    buckets: int = 0  # if it has too many values to list: their hashes are taken modulo this
    aliases: Sequence[Sequence[str]] = ()  # another spelling in the training data, and its value
    joins_twins: bool = False  # whether an unseen spelling counts as a value that is spelt alike
    is_closed: bool = False  # whether new data should hold mostly these values

    @property
    def rows(self) -> int:
        return self.buckets or len(self.values) + 1

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.values, self.aliases)

    @cached_property
    def _na_codes(self) -> Sequence[str]:
        return NA_CODES if self._lookup.places.keys() & NA_CODES else ()

    def keys(self, cells: "Cells") -> "tuple[pa.Array, Array]":
        return cells.keys(self.name, self.exact_case, self._na_codes)

    def numbers(self, keys: "pa.Array") -> Array:
        if self.buckets:
            hashes = np.fromiter(map(mmh3.hash, keys.to_pylist()), np.int32, len(keys))
            return (hashes.view(np.uint32) % self.buckets).astype(np.int32)
        find = self._lookup.place if self.joins_twins else self._lookup.places.get
        places = map(find, keys.to_pylist())
        return np.array([0 if place is None else place + 1 for place in places], np.int32)

    def encode(self, cells: "Cells") -> Array:
        keys, places = self.keys(cells)
        return np.asarray(self.numbers(keys)[places])


@dataclass(frozen=True)
class TableFeatures:
    layout: list[str]  # every column of the training data, in order
    numbers: list[Number]
    categories: list[Category]
    unused: list[tuple[str, str]]  # with the reason
    missing: Sequence[str] = ()
    durations_in_seconds: bool = False  # rather than in the unit of their source

    @property
    def names(self) -> list[str]:
        return [n.name for n in self.numbers] + [c.name for c in self.categories]

    def categories_where(self, *, embedded: bool) -> list[Category]:
        return [category for category in self.categories if category.embedded == embedded]

    @cached_property
    def expansion(self) -> Expansion:
        ramps = [len(number.knots) - 1 for number in self.numbers if number.knots]
        one_hots = [len(category.values) for category in self.categories_where(embedded=False)]
        return Expansion(sum(n.plain_width for n in self.numbers), tuple(ramps), tuple(one_hots))

    @cached_property
    def vocabularies(self) -> list[int]:
        bins = [len(number.edges) + 2 for number in self.numbers if number.edges is not None]
        return [category.rows for category in self.categories_where(embedded=True)] + bins

    @property
    def origins(self) -> tuple[list[str], list[str]]:
        """The raw column behind each column of x, and of the ids."""
        x = [number.name for number in self.numbers for _ in range(number.plain_width)]
        x += [number.name for number in self.numbers if number.knots]
        x += [category.name for category in self.categories_where(embedded=False)]
        ids = [category.name for category in self.categories_where(embedded=True)]
        return x, ids + [number.name for number in self.numbers if number.edges is not None]

    @cached_property
    def _number_encoder(self) -> _NumberEncoder:
        return _NumberEncoder([n for n in self.numbers if n.edges is None], self.expansion.columns)

    @property
    def closed_categories(self) -> list[Category]:
        return [category for category in self.categories if category.is_closed]

    def as_trained(self, cells: "Cells") -> "Cells":
        cells = cells.with_gaps(self.missing)
        return cells if self.durations_in_seconds else cells.with_durations_as_ticks()

    def encode_cells(self, cells: "Cells") -> Rows:
        cells = self.as_trained(cells)
        x = np.empty((len(cells), self.expansion.columns), np.float32)
        self._number_encoder.write(cells, x)
        one_hots = self.categories_where(embedded=False)
        for column, category in enumerate(one_hots, -len(one_hots)):
            x[:, column] = category.encode(cells)
        if not self.vocabularies:
            return Rows(x)
        fields = [category.encode(cells) for category in self.categories_where(embedded=True)]
        fields += [number.bins(cells) for number in self.numbers if number.edges is not None]
        ids = np.stack(fields, axis=1)
        ids += np.cumsum([0, *self.vocabularies[:-1]], dtype=np.int32)
        return Rows(x, ids=ids)

    def describe(self) -> list[str]:
        groups = {
            "numbers": [n.name for n in self.numbers if not n.is_time],
            "dates": [
                n.name + f" ({n.day_order})" * bool(n.day_order) for n in self.numbers if n.is_time
            ],
            "categories": [
                f"{c.name} ({len(c.values)})" for c in self.categories if not c.embedded
            ],
            "embedded": [
                f"{c.name} ({'hashed' if c.buckets else f'{len(c.values):,}'})"
                for c in self.categories
                if c.embedded
            ],
            "not used": [f"{name} ({reason})" for name, reason in self.unused],
        }
        return [
            f"{kind}: {', '.join(names[:40])}"
            + f" and {len(names) - 40:,} more" * (len(names) > 40)
            for kind, names in groups.items()
            if names
        ]
