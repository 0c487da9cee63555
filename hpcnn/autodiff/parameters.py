"""A model's parameters: named views of one flat buffer, and of another for their gradients."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np

from hpcnn.autodiff.operation import Declaration, Role
from hpcnn.autodiff.sparse import TableGradients
from hpcnn.kernels import Array, Backend
from hpcnn.kernels.streams import Stream
from hpcnn.system.arithmetic import as_slice, block_range, ceil_div

T = TypeVar("T")
CACHE_LINE = 16  # in values
SHARD_VALUES = 1 << 14  # in a message that is worth its latency


def padded(size: int, unit: int = CACHE_LINE) -> int:
    return ceil_div(size, unit) * unit


Cut = Callable[[range, int, int], range]
"""From a span of a flat buffer, a number of parts and one of them, to that part."""


def lines_of(span: range, parts: int, part: int) -> range:
    """One of so many nearly equal parts of a span, in whole cache lines."""
    lines = block_range(len(span) // CACHE_LINE, parts, part)
    return span[lines.start * CACHE_LINE : lines.stop * CACHE_LINE]


@dataclass(eq=False)
class Parameter:
    name: str
    shape: tuple[int, int]  # of the whole, of which this rank holds `rows` by `columns`
    role: Role
    bound: float
    centre: float
    rows: range
    columns: range
    is_sharded: bool
    start: int  # in the flat buffer
    values: Any = field(init=False)  # an array, or its packed form in inference
    gradient: Array = field(init=False)

    @property
    def size(self) -> int:
        return len(self.rows) * len(self.columns)

    def view(self, flat: Array, first: int = 0) -> Array:
        """Its part of a buffer that starts at place `first` of the parameters' own."""
        part = flat[self.start - first :][: self.size]
        return part.reshape(len(self.rows), len(self.columns))


class Parameters:
    """They take no memory until `place` gives them some.

    `values` holds the embedding tables, and then `dense`, which `gradient` matches. Each parameter
    starts on a cache line.
    """

    def __init__(
        self,
        kernels: Backend,
        declarations: Iterable[Declaration] = (),
        blocks: Mapping[str, tuple[range, range]] | None = None,
    ) -> None:
        """`blocks` has this rank's rows and columns of those that are sharded."""
        self.kernels, self.by_name, self.size, blocks = (
            kernels,
            dict[str, Parameter](),
            0,
            blocks or {},
        )
        for each in sorted(declarations, key=lambda each: each.role is not Role.TABLE):
            rows, columns = blocks.get(each.name) or map(range, each.shape)
            parameter = Parameter(*each, rows, columns, each.name in blocks, self.size)
            self.by_name[each.name], self.size = parameter, self.size + padded(parameter.size)
        self.tables = [p for p in self if p.role is Role.TABLE]
        self.dense_ones = [p for p in self if p.role is not Role.TABLE]
        self.table_size = sum(padded(table.size) for table in self.tables)
        self.dense_size = self.size - self.table_size
        self.values = self.dense = self.gradient = kernels.empty(0)
        self.table_gradients: TableGradients = {}
        self._derived: dict[str, Any] | None = None

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self.by_name.values())

    def __getitem__(self, name: str) -> Parameter:
        return self.by_name[name]

    def freeze(self) -> None:
        """Promise that the values will not change again."""
        self._derived = {}

    def derived(self, name: str, compute: Callable[[], T]) -> T:
        """A function of the values, such as a packed form, which is kept once they are frozen."""
        if self._derived is None:
            return compute()
        if name not in self._derived:
            self._derived[name] = compute()
        return cast(T, self._derived[name])

    @property
    def count(self) -> int:
        """Of the whole model, over all ranks."""
        return sum(parameter.shape[0] * parameter.shape[1] for parameter in self)

    def zeros(self, size: int) -> Array:
        array = self.kernels.empty(size)
        array.fill(0)
        return array

    def listed(self, dense_only: bool) -> list[Parameter]:
        return self.dense_ones if dense_only else list(self)

    def views(self, flat: Array, dense_only: bool = False) -> Iterator[tuple[Parameter, Array]]:
        first = self.table_size * dense_only
        return ((parameter, parameter.view(flat, first)) for parameter in self.listed(dense_only))

    def buckets(self, shards: int) -> list[range]:
        """Spans of `dense`, of whole parameters, each worth cutting into so many shards."""
        least, edges = shards * SHARD_VALUES, [self.dense_size]
        for parameter in reversed(self.dense_ones):
            start = parameter.start - self.table_size
            if edges[-1] - start >= least and start:
                edges.append(start)
        return [range(start, stop) for start, stop in pairwise([0, *reversed(edges)])]

    def whole_ones_of(self, span: range, parts: int, part: int) -> range:
        """As `lines_of`, but cut only where a parameter starts."""
        starts = (parameter.start - self.table_size for parameter in self.dense_ones)
        edges = [span.start, *(start for start in starts if start in span), span.stop]
        even = lines_of(span, parts, part)
        return range(*(min(edges, key=lambda e: abs(e - end)) for end in (even.start, even.stop)))

    def place(self, values: Array, gradient: Array | None = None) -> None:
        """Make the parameters views of this buffer."""
        self.values, self.dense = values, values[self.table_size :]
        self.gradient = self.zeros(self.dense.size) if gradient is None else gradient
        for parameter, view in self.views(values):
            parameter.values = view
        for parameter, view in self.views(self.gradient, dense_only=True):
            parameter.gradient = view

    def initialise(self, seed: int, parts: int = 1, part: int = 0) -> None:
        """A value depends on its name and place alone, however the ranks share the model."""
        for p in self:
            key = Stream.WEIGHTS.key(seed, zlib.crc32(p.name.encode()))
            own = as_slice(block_range(len(p.rows), parts, part))
            rows, bounds = p.rows[own], (p.centre - p.bound, p.centre + p.bound)
            places = np.arange(rows.start, rows.stop)
            self.kernels.uniform(key, places, p.columns.start, *bounds, p.values[own])
