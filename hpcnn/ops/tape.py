"""One pass over one batch: its buffers, its random keys and its backward closures."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from hpcnn.kernels import Array, cpu
from hpcnn.kernels.workspace import Workspace
from hpcnn.ops.layer import Layer
from hpcnn.ops.parameters import Parameter, Parameters
from hpcnn.ops.sparse import RowGradient
from hpcnn.ops.tensor import Block, Tensor

if TYPE_CHECKING:
    from hpcnn.ops.layout import Layout

Result = TypeVar("Result", bound=Tensor)


@lru_cache(maxsize=64)
def _whole_rows(rows: range, width: int) -> Block:
    return Block(np.arange(rows.start, rows.stop), range(width), width)


class Tape:
    def __init__(self, parameters: Parameters, layout: "Layout", precision: str = "fp32") -> None:
        self.parameters, self.layout, self.precision = parameters, layout, precision
        self.kernels = parameters.kernels
        self.workspace = Workspace(self.kernels)
        # While this is above 0, batch norm adds up the statistics of so many passes.
        self.measured_batches = 0
        self.measured: dict[Parameter, Array] = {}
        self.counted: dict[str, Array] = {}  # for reports, over all passes
        self.divisor = 1  # of the summed loss, for operations that add a penalty to it
        self.layers: dict[object, Layer] = {}  # by their use, since finding one takes a while
        self.begin(range(0), 0)

    def begin(self, rows: range, batch_size: int, key: int | None = None) -> None:
        """Start on these places of a global batch. A pass trains if it has a random key."""
        self.rows, self.batch_size = rows, batch_size
        self.training = key is not None
        self._key = key or 0
        self.dither = self._key | 1  # the key with which gradients are rounded to fixed point
        self._buffers = 0
        self._closures: list[tuple[Tensor, Callable[[Array], None]]] = []
        self._written: set[Parameter] = set()
        self._table_rows: list[tuple[Array, Array]] = []

    def twin(self, layout: "Layout | None" = None) -> "Tape":
        """One in fp32 that takes turns with this one in the same memory."""
        twin = Tape(self.parameters, layout or self.layout)
        twin.workspace = self.workspace
        return twin

    def buffer(self, *shape: int) -> Array:
        """An uninitialised array that lasts until the next pass begins."""
        self._buffers += 1
        return self.workspace.array(self._buffers, shape)

    def zeros(self, *shape: int) -> Array:
        array = self.buffer(*shape)
        array.fill(0)
        return array

    def next_key(self) -> int:
        self._key = cpu.derive_key(self._key, 0)
        return self._key

    def block_of(self, x: Tensor) -> Block:
        return x.block or _whole_rows(self.rows, x.width)

    def record(self, result: Result, backward: Callable[[Array], None]) -> Result:
        """`backward` will get the gradient of `result`, and may overwrite it."""
        if self.training and result.needs_grad:
            self._closures.append((result, backward))
        return result

    def add_gradient(self, x: Tensor, gradient: Array, *, gated: bool = False) -> None:
        """Hand `gradient` over to x. `gated` says that it has already passed x's rectifier."""
        if x.slope is not None and not gated:
            self.kernels.activate("rectifier", x.slope, x.data, gradient, gradient)
        if x.grad is None:
            x.grad = gradient
        else:
            x.grad += gradient

    def add_rows(self, rows: Array, gradient: Array) -> None:
        """Hand over the gradient of some rows of the embedding table, which may repeat."""
        self._table_rows.append((rows, gradient))

    def claim(self, parameter: Parameter) -> bool:
        """Note a write to this gradient, and say whether it must add to an earlier one."""
        written = parameter in self._written
        self._written.add(parameter)
        return written

    def _joined_table_rows(self) -> tuple[Array, Array]:
        if len(self._table_rows) == 1:
            return self._table_rows[0]
        rows, parts = zip(*self._table_rows, strict=True)
        values = self.buffer(sum(map(len, rows)), parts[0].shape[1])
        return np.concatenate(rows), np.concatenate(parts, out=values)

    def backward(self) -> None:
        for result, backward in reversed(self._closures):
            if result.grad is not None:
                backward(result.grad)
        for parameter in self.parameters:
            if not (parameter in self._written or parameter.sparse):
                parameter.gradient.fill(0)
        if self._table_rows:
            rows, values = self._joined_table_rows()
            self.parameters.table_gradient = RowGradient(*self.kernels.sum_rows(rows, values))
