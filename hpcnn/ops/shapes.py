"""Operations that only move values: reshape, transpose, slice and concatenate."""

import builtins
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcnn.autodiff.operation import ROWS, Cost, Operation, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import OPERATORS, Tape, Tensor
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.ops.free import whole, wholes

ALL = builtins.slice(None)


@dataclass(frozen=True, eq=False)
class Reshape(Operation, stored_as="reshape"):
    shape: tuple[int, ...]

    takes = ("values|ids",)

    def result(self, x: Spec) -> Spec:
        y = x._replace(shape=self.shape)
        keeps_rows = not x.rows or self.shape[:1] == (ROWS,)
        require(keeps_rows and y.size == x.size, f"cannot reshape {x.shape} to {self.shape}")
        return y

    def cost(self, x: Spec) -> Cost:
        return Cost()

    def forward(self, run: Pass, x: Value) -> Value:
        shape = (len(x.data), *self.shape[1:]) if self.shape[:1] == (ROWS,) else self.shape
        y = Value(x.data.reshape(shape), None, x.needs_grad)
        return run.record(y, lambda dy: run.add_gradient(x, dy.reshape(x.data.shape)))


def reshape(tape: Tape, x: Tensor, shape: int | Sequence[int]) -> Tensor:
    """The first -1 is the rows, if x has any. One more stands for whatever is left."""
    sides, has_rows = wholes(shape), bool(x.spec.rows)
    known = math.prod(side for side in sides[has_rows:] if side != -1)
    rest = x.spec.size // known if known and sides[has_rows:].count(-1) == 1 else -1
    each = (rest if side == -1 else side for side in sides[has_rows:])
    return tape.apply(Reshape((*sides[:has_rows], *each)), x)


@dataclass(frozen=True, eq=False)
class Transpose(Operation, stored_as="transpose"):
    first: int
    second: int

    def result(self, x: Spec) -> Spec:
        shape, first, second = list(x.shape), x.axis(self.first), x.axis(self.second)
        shape[first], shape[second] = shape[second], shape[first]
        return x._replace(shape=tuple(shape))

    def forward(self, run: Pass, x: Value) -> Value:
        def swapped(array: Array) -> Array:
            return run.copy(array.swapaxes(self.first, self.second))

        y = Value(swapped(x.data), None, x.needs_grad)
        return run.record(y, lambda dy: run.add_gradient(x, swapped(dy)))


def transpose(tape: Tape, x: Tensor, first: int = -2, second: int = -1) -> Tensor:
    """Swap two axes."""
    return tape.apply(Transpose(whole(first), whole(second)), x)


@dataclass(frozen=True, eq=False)
class Slice(Operation, stored_as="slice"):
    axis: int  # from 0
    start: int | None
    stop: int | None
    step: int

    takes = ("values|ids",)

    def places(self, x: Spec) -> range:
        return range(x.shape[x.axis(self.axis)])[self.start : self.stop : self.step]

    def result(self, x: Spec) -> Spec:
        require(self.axis >= 0 and self.step and self.places(x), f"a slice of {x.shape} is empty")
        shape = (*x.shape[: self.axis], len(self.places(x)), *x.shape[self.axis + 1 :])
        return x._replace(shape=shape)

    @cached_property
    def _index(self) -> tuple[Any, ...]:
        return (*[ALL] * self.axis, builtins.slice(self.start, self.stop, self.step))

    def is_replayable(self, x: Spec) -> bool:
        return x.kind == "values"

    def forward(self, run: Pass, x: Value) -> Value:
        part = x.data[self._index]
        y = Value(part.copy() if part.dtype.kind == "i" else run.copy(part), None, x.needs_grad)

        def backward(dy: Array) -> None:
            dx = run.zeros(*x.data.shape)
            run.do(np.copyto, dx[self._index], dy)
            run.add_gradient(x, dx)

        return run.record(y, backward)


def slice(
    tape: Tape, x: Tensor, start: int | None, stop: int | None, axis: int = -1, step: int = 1
) -> Tensor:
    """x[..., start:stop:step], along any axis but that of the rows."""
    start, stop = (None if end is None else whole(end) for end in (start, stop))
    return tape.apply(Slice(x.spec.axis(whole(axis)), start, stop, whole(step)), x)


def _index(tape: Tape, x: Tensor, index: Any) -> Tensor:
    """x[index], with slices, whole numbers, None and an ellipsis."""
    items = list(index) if isinstance(index, tuple) else [index]
    unnamed = len(x.shape) - sum(item is not None and item is not ... for item in items)
    require(unnamed >= 0, f"the shape {x.shape} has too few axes for this index")
    gap = next((place for place, item in enumerate(items) if item is ...), len(items))
    items[gap : gap + 1] = [ALL] * unnamed
    shape, axis = [], 0
    for item in items:
        if isinstance(item, builtins.slice):
            if item != ALL:
                x = slice(
                    tape, x, item.start, item.stop, axis, 1 if item.step is None else item.step
                )
            shape.append(x.shape[axis])
        elif item is None:
            shape.append(1)
        else:
            x = slice(tape, x, item, whole(item) + 1 or None, axis)
        axis += item is not None
    return x if tuple(shape) == x.shape else tape.apply(Reshape(tuple(shape)), x)


OPERATORS["[]"] = _index


@dataclass(frozen=True, eq=False)
class Concatenate(Operation, stored_as="concatenate"):
    axis: int

    def result(self, first: Spec, *others: Spec) -> Spec:
        axis, parts = first.axis(self.axis), (first, *others)
        around = {(x.rows, len(x.shape), x.shape[:axis], x.shape[axis + 1 :]) for x in parts}
        require(len(around) == 1, f"cannot concatenate the shapes {[x.shape for x in parts]}")
        total = sum(x.shape[axis] for x in parts)
        return first._replace(shape=(*first.shape[:axis], total, *first.shape[axis + 1 :]))

    def forward(self, run: Pass, *parts: Value) -> Value:
        ends, shape = np.cumsum([x.data.shape[self.axis] for x in parts]), [*parts[0].data.shape]
        shape[self.axis] = int(ends[-1])
        out = np.concatenate([x.data for x in parts], self.axis, out=run.buffer(*shape))

        def backward(dy: Array) -> None:
            for x, dx in zip(parts, np.split(dy, ends[:-1], self.axis), strict=True):
                if x.needs_grad:
                    run.add_gradient(x, run.copy(dx))

        return run.record(Value(out, None, any(x.needs_grad for x in parts)), backward)


def concatenate(tape: Tape, parts: Sequence[Tensor], axis: int = -1) -> Tensor:
    require(isinstance(parts, Sequence) and parts, "concatenate takes a list of tensors")
    return tape.apply(Concatenate(whole(axis)), *parts)
