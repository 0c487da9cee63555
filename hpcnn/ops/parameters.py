"""A model's parameters: named views of one flat buffer, and of another for their gradients."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np

from hpcnn.arithmetic import ceil_div
from hpcnn.errors import UserError
from hpcnn.kernels import Array, Kernels
from hpcnn.kernels.streams import Stream
from hpcnn.ops.sparse import RowGradient

T = TypeVar("T")
CACHE_LINE = 16  # in values


def padded(size: int, unit: int = CACHE_LINE) -> int:
    return ceil_div(size, unit) * unit


@dataclass(eq=False)
class Parameter:
    name: str
    shape: tuple[int, int]  # of the whole, of which this rank holds `rows` by `columns`
    rows: range
    columns: range
    bound: float  # starts uniform within plus and minus this, about the centre
    centre: float = 0.0
    uses: float = 0  # the rows that one example multiplies by it
    sparse: bool = False  # an embedding table, whose gradient comes as a few rows
    values: Any = field(init=False)  # an array, or its packed form in inference
    gradient: Array = field(init=False)

    @property
    def local_shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def size(self) -> int:
        return len(self.rows) * len(self.columns)


class Parameters:
    """Operations declare these during a first pass over no rows. Then `place` gives them memory.

    `values` holds the embedding table, if there is one, and then `dense`, which `gradient` matches.
    """

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels
        self.by_name: dict[str, Parameter] = {}
        self.closed = False
        self.values: Array = kernels.empty(0)
        self.dense: Array = self.values
        self.gradient: Array = kernels.empty(0)
        self.table: Parameter | None = None
        self.table_gradient: RowGradient | None = None
        self._derived: dict[str, Any] | None = None

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self.by_name.values())

    def declare(self, parameter: Parameter) -> Parameter:
        if self.closed:
            raise UserError(f"{parameter.name} is new: forward must use all layers in every call")
        # Address space only: a pass over no rows never touches it.
        parameter.values = self.kernels.empty(parameter.size).reshape(parameter.local_shape)
        self.by_name[parameter.name] = parameter
        if parameter.sparse:
            self.table = parameter
        return parameter

    def whole(self, name: str, rows: int, columns: int, bound: float = 0, **more: Any) -> Parameter:
        """The parameter of this name, which is declared if it is new, whole on each rank."""
        return self.by_name.get(name) or self.declare(
            Parameter(name, (rows, columns), range(rows), range(columns), bound, **more)
        )

    def freeze(self) -> None:
        """Promise that the values will not change again."""
        self.closed, self._derived = True, {}

    def derived(self, name: str, compute: Callable[[], T]) -> T:
        """A function of the values, such as a packed form, which is kept once they are frozen."""
        if self._derived is None:
            return compute()
        if name not in self._derived:
            self._derived[name] = compute()
        return cast(T, self._derived[name])

    @property
    def size(self) -> int:
        """Of the flat buffers, in which each parameter starts on a cache line."""
        return sum(padded(parameter.size) for parameter in self)

    @property
    def table_size(self) -> int:
        return padded(self.table.size) if self.table else 0

    @property
    def dense_size(self) -> int:
        return self.size - self.table_size

    @property
    def count(self) -> int:
        """Of the whole model, over all ranks."""
        return sum(parameter.shape[0] * parameter.shape[1] for parameter in self)

    def zeros(self, size: int) -> Array:
        array: Array = self.kernels.empty(size)
        array.fill(0)
        return array

    def listed(self, dense_only: bool) -> list[Parameter]:
        return [p for p in self if not (dense_only and p.sparse)]

    def views(self, flat: Array, dense_only: bool = False) -> Iterator[tuple[Parameter, Array]]:
        start = 0
        for parameter in self.listed(dense_only):
            yield parameter, flat[start : start + parameter.size].reshape(parameter.local_shape)
            start += padded(parameter.size)

    def place(self, values: Array) -> None:
        """Make the parameters views of this buffer, which may be longer than `size`."""
        self.closed, self.values, self.dense = True, values, values[self.table_size :]
        self.gradient = self.zeros(self.dense.size)
        for parameter, view in self.views(values):
            parameter.values = view
        for parameter, view in self.views(self.gradient, dense_only=True):
            parameter.gradient = view

    def initialise(self, seed: int) -> None:
        """A value depends on its name and place alone, however the ranks share the model."""
        for p in self:
            key = Stream.WEIGHTS.key(seed, zlib.crc32(p.name.encode()))
            rows = np.arange(p.rows.start, p.rows.stop)
            self.kernels.uniform(
                key, rows, p.columns.start, p.centre - p.bound, p.centre + p.bound, p.values
            )
