"""One pass over one batch: its buffers, its random keys and its backward closures."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from hpcnn.autodiff.parameters import Parameter, Parameters
from hpcnn.autodiff.sparse import RowGradient, summed
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.workspace import Workspace

if TYPE_CHECKING:
    from hpcnn.autodiff.layout import Layout

Backward = Callable[[Array], None]


class Buckets(Protocol):
    """Spans of the dense parameters, in order, which travel while a training pass goes on."""

    spans: list[range]

    def before_use(self, bucket: int) -> None:
        """The forward pass is about to read its values."""

    def on_complete(self, bucket: int) -> None:
        """The backward pass has finished with its values and its gradient."""


@lru_cache(maxsize=64)
def _places(rows: range) -> Array:
    return np.arange(rows.start, rows.stop)


class Pass:
    def __init__(self, parameters: Parameters, layout: "Layout", precision: str = "fp32") -> None:
        self.parameters, self.layout, self.precision = parameters, layout, precision
        self.kernels = parameters.kernels
        self.do: Callable[..., Any] = operator.call  # for other work that a replay must repeat
        self.workspace = Workspace(self.kernels)
        # While this is above 0, batch norm adds up the statistics of so many passes.
        self.measured_batches = 0
        self.measured: dict[Parameter, Array] = {}
        self.counted: dict[str, Array] = {}  # for reports, over all passes
        self.divisor = 1  # of the summed loss, for operations that add a penalty to it
        self.kept: dict[object, Any] = {}  # what operations have looked up once and for all
        self.buckets: Buckets | None = None
        # The key with which gradients are rounded to fixed point. A replay reads it here.
        self.dither: Any = np.zeros((), np.uint64)
        self._keys: list[Any] = []  # likewise, those of the operations
        self.begin(range(0), 0)

    def begin(self, rows: range, batch_size: int, key: int | None = None) -> None:
        """Start on these places of a global batch. A pass trains if it has a random key."""
        self._written: set[Parameter] = set()
        self._table_rows: dict[str, list[RowGradient]] = {}
        self.go_on(rows, range(batch_size), key)

    def go_on(self, rows: range, batch: range, key: int | None, is_last: bool = True) -> None:
        """Start on a part of the batch, whose gradient adds to that of the parts before it."""
        self.rows, self.batch, self.is_last = rows, batch, is_last
        self.training = key is not None
        self._start_keys(key or 0)
        self._buffers = 0
        self._recycled: defaultdict[int, list[Array]] = defaultdict(list)  # by size
        self._closures: list[tuple[Value, Backward]] = []
        self.context: dict[str, Any] = {}  # by the name of a kind of rows: what they are

    def twin(self, layout: "Layout | None" = None) -> "Pass":
        """One in fp32 that takes turns with this one in the same memory."""
        twin = Pass(self.parameters, layout or self.layout)
        twin.workspace = self.workspace
        return twin

    def buffer(self, *shape: int) -> Array:
        """An uninitialised array that lasts until the next pass begins."""
        if self._recycled and (spare := self._recycled[math.prod(shape)]):
            return spare.pop().reshape(shape)
        self._buffers += 1
        return self.workspace.array(self._buffers, shape)

    def recycle(self, array: Array) -> None:
        """Nothing will read it again. It is still in cache, so it makes the best next buffer."""
        self._recycled[array.size].append(array)

    def zeros(self, *shape: int) -> Array:
        array = self.buffer(*shape)
        self.do(array.fill, 0)
        return array

    def constant(self, value: float) -> Array:
        """1 x 1. It is no buffer, which a later pass could overwrite before a replay."""
        array = self.kernels.empty(1).reshape(1, 1)
        array.fill(value)
        return array

    def copy(self, array: Array) -> Array:
        copy = self.buffer(*array.shape)
        self.do(np.copyto, copy, array)
        return copy

    def _start_keys(self, key: int) -> None:
        self._key, self._keys_used, self.dither[()] = key, 0, key | 1

    def next_key(self) -> Any:
        """The key of an independent stream of random numbers, in an array that kernels take."""
        if self._keys_used == len(self._keys):
            self._keys.append(np.zeros((), np.uint64))
        place, self._keys_used = self._keys[self._keys_used], self._keys_used + 1
        place[()] = self._key = cpu.derive_key(self._key, 0)
        return place

    def renew_keys(self, key: int) -> None:
        """For a replay: all the keys that a pass with this one would have."""
        self._start_keys(key)
        for _ in self._keys:
            self.next_key()

    def row_ids(self, rows: str) -> Array:
        """The same for a row on any rank, so that its random numbers are too."""
        if rows == "examples":
            return _places(self.rows)
        return np.asarray(self.context[rows].row_ids(self.rows.start))

    def record(self, result: Value, backward: Backward) -> Value:
        """`backward` will get the gradient of `result`, and may overwrite it."""
        if self.training and result.needs_grad:
            self._closures.append((result, backward))
        return result

    def add_gradient(self, x: Value, gradient: Array, *, gated: bool = False) -> None:
        """Hand a finished `gradient` over to x. `gated` says that it has passed x's rectifier."""
        if x.slope is not None and not gated:
            self.kernels.activate("rectifier", x.slope, x.data, gradient, gradient)
        if x.grad is None:
            x.grad = gradient
        else:
            self.kernels.combine("add", x.grad, gradient, x.grad)
            self.recycle(gradient)

    def add_rows(self, table: Parameter, rows: Array, gradient: Array) -> None:
        """Hand over the finished gradient of some rows of a table, which may repeat."""
        self._table_rows.setdefault(table.name, []).append(RowGradient(rows, gradient))

    def must_accumulate(self, parameter: Parameter) -> bool:
        """Note a write to this gradient, and say whether it must add to an earlier one."""
        written = parameter in self._written
        self._written.add(parameter)
        return written

    def add_to_parameter(self, parameter: Parameter, gradient: Array) -> None:
        total, term = parameter.gradient, gradient.reshape(parameter.shape)
        self.do(operator.iadd if self.must_accumulate(parameter) else np.copyto, total, term)

    def _zero_unused(self, parameters: list[Parameter]) -> None:
        for parameter in parameters:
            if not self.must_accumulate(parameter):
                self.do(parameter.gradient.fill, 0)

    def mark_bucket(self, buckets: Buckets, number: int, parameters: list[Parameter]) -> None:
        """No operation so far has used these, so going backward they are complete here."""

        def complete(_: Array) -> None:
            self._zero_unused(parameters)
            self.do(buckets.on_complete, number)

        self.do(buckets.before_use, number)
        if self.is_last:
            nothing = self.parameters.gradient[:0]
            self.record(Value(nothing, grad=nothing), complete)

    def backward(self) -> None:
        for result, backward in reversed(self._closures):
            if result.grad is not None:
                backward(result.grad)
        if len(self._written) < len(self.parameters.dense_ones):
            self._zero_unused(self.parameters.dense_ones)
        if self._table_rows:  # summed now, since the next part will reuse the buffers
            found = {name: summed(self.kernels, parts) for name, parts in self._table_rows.items()}
            self.parameters.table_gradients = found
            self._table_rows = {name: [gradient] for name, gradient in found.items()}
