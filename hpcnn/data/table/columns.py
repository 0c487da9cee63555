"""The fitted encoding of each kind of column.

The cache holds a few values a column. A network expands the codes among them for each batch.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, count
from typing import TYPE_CHECKING

import mmh3
import numpy as np

from hpcnn.data.rows import Expansion, Rows
from hpcnn.kernels import Array, cpu

if TYPE_CHECKING:
    from hpcnn.data.table.cells import Cells

MOST_ONE_HOT = 64
Z_LIMIT = 6.0


@dataclass(frozen=True)
class Number:
    """A standardised asinh, which tames skew and outliers, and a place among some quantiles."""

    name: str
    median: float  # stands in for a missing value
    origin: float
    spread: float
    mean: float  # this and the scale are of the asinh
    scale: float
    knots: list[float]  # none in a small or wide table
    has_gaps: bool
    is_time: bool = False
    periods: tuple[float, ...] = ()  # in seconds, of the cycles that the times cover
    day_order: str | None = None
    edges: list[float] | None = None  # if it is embedded instead: the top of each bin but the last
    had_commas: bool = field(default=False, compare=False)  # as decimal marks, in training

    @property
    def plain_width(self) -> int:
        return 1 + self.has_gaps + 2 * len(self.periods) if self.edges is None else 0

    def read(self, cells: "Cells") -> Array:
        if self.is_time:
            return cells.times(self.name, self.day_order)
        return cells.numbers(self.name, self.had_commas)

    def bins(self, cells: "Cells") -> Array:
        """Numbered from 1, with 0 for none."""
        x = self.read(cells)
        return np.where(np.isnan(x), 0, np.searchsorted(self.edges or [], x) + 1).astype(np.int32)

    def cycles(self, x: Array) -> Array:
        """A sine and a cosine for each period."""
        angles = np.outer(np.nan_to_num(x, nan=self.median), 2 * np.pi / np.array(self.periods))
        return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(x), -1)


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

    @property
    def rows(self) -> int:
        return self.buckets or len(self.values) + 1

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {value: number for number, value in enumerate(self.values, 1)}

    def encode(self, cells: "Cells") -> Array:
        keys, places = cells.keys(self.name, self.exact_case)
        if self.buckets:
            hashes = np.fromiter(map(mmh3.hash, keys.to_pylist()), np.int32, len(keys))
            return np.asarray((hashes.view(np.uint32) % self.buckets).astype(np.int32)[places])
        known = self._numbers
        return np.array([known.get(key, 0) for key in keys.to_pylist()], np.int32)[places]


@dataclass(frozen=True)
class TableFeatures:
    layout: list[str]  # every column of the training data, in order
    numbers: list[Number]
    categories: list[Category]
    unused: list[tuple[str, str]]  # with the reason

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

    def encode_cells(self, cells: "Cells") -> Rows:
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
