"""The fitted encoding of each kind of column.

The cache holds a few values a column. A network expands the codes among them for each batch.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import mmh3
import numpy as np

from hpcnn.data.rows import Expansion, Rows
from hpcnn.kernels import Array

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

    @property
    def plain_width(self) -> int:
        return 1 + self.has_gaps + 2 * len(self.periods) if self.edges is None else 0

    def encode(self, cells: "Cells") -> tuple[list[Array], Array | None]:
        """The plain inputs, and the place among the knots or else the bin, which is 0 for none."""
        x = cells.times(self.name, self.day_order) if self.is_time else cells.numbers(self.name)
        missing = np.isnan(x)
        if self.edges is not None:
            return [], np.where(missing, 0, np.searchsorted(self.edges, x) + 1).astype(np.int32)
        x = np.where(missing, self.median, x)
        tamed = np.arcsinh(((x - self.origin) / self.spread).clip(-1e30, 1e30).astype(np.float32))
        plain = [((tamed - self.mean) / self.scale).clip(-Z_LIMIT, Z_LIMIT)]
        plain += [missing] * self.has_gaps
        plain += [
            np.sin(x * (2 * np.pi / t) + turn) for t in self.periods for turn in (0, np.pi / 2)
        ]
        return plain, np.interp(x, self.knots, range(len(self.knots))) if self.knots else None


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

    def encode_cells(self, cells: "Cells") -> Rows:
        encoded = [number.encode(cells) for number in self.numbers]
        inputs = [column for plain, _ in encoded for column in plain]
        places = [
            (n, place)
            for n, (_, place) in zip(self.numbers, encoded, strict=True)
            if place is not None
        ]
        inputs += [place for number, place in places if number.knots]
        inputs += [category.encode(cells) for category in self.categories_where(embedded=False)]
        x = np.array(inputs, np.float32).reshape(len(inputs), len(cells)).T.copy()
        if not self.vocabularies:
            return Rows(x)
        fields = [category.encode(cells) for category in self.categories_where(embedded=True)]
        ids = np.stack(fields + [place for number, place in places if not number.knots], axis=1)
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
