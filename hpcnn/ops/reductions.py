"""Sums, means and softmax, within each row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcnn.autodiff.operation import Operation, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import Tape, Tensor
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.ops.broadcasting import combine
from hpcnn.ops.free import wholes
from hpcnn.ops.shapes import transpose


@dataclass(frozen=True, eq=False)
class Sum(Operation, stored_as="sum"):
    axes: tuple[int, ...]
    keepdims: bool

    def result(self, x: Spec) -> Spec:
        axes = set(map(x.axis, self.axes))
        require(axes and axes == set(self.axes), f"cannot sum {x.shape} over the axes {self.axes}")
        sides = (1 if axis in axes else side for axis, side in enumerate(x.shape))
        kept = (side for axis, side in enumerate(sides) if self.keepdims or axis not in axes)
        return x._replace(shape=tuple(kept))

    def forward(self, run: Pass, x: Value) -> Value:
        kept = [1 if axis in self.axes else side for axis, side in enumerate(x.data.shape)]
        out = x.data.sum(self.axes, keepdims=True, out=run.buffer(*kept))

        def backward(dy: Array) -> None:
            run.add_gradient(x, run.copy(np.broadcast_to(dy.reshape(kept), x.data.shape)))

        y = Value(out if self.keepdims else out.squeeze(self.axes), None, x.needs_grad)
        return run.record(y, backward)


Axes = int | Sequence[int] | None


def sum(tape: Tape, x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Over some axes, or by default over all but that of the rows."""
    axes = (
        range(bool(x.spec.rows), len(x.shape)) if axis is None else map(x.spec.axis, wholes(axis))
    )
    distinct = tuple(sorted(set(axes)))
    return tape.apply(Sum(distinct, bool(keepdims)), x) if distinct else x


def mean(tape: Tape, x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """As `sum`."""
    total = sum(tape, x, axis, keepdims)
    return total * (total.spec.size / max(x.spec.size, 1))


@dataclass(frozen=True, eq=False)
class Softmax(Operation, stored_as="softmax"):
    """Along the last axis."""

    is_log: bool

    def result(self, x: Spec) -> Spec:
        require(x.width, "softmax needs at least one value")
        return x

    def forward(self, run: Pass, x: Value) -> Value:
        logits = x.data.reshape(math.prod(x.data.shape[:-1]), x.data.shape[-1])
        out = probabilities = run.buffer(*logits.shape)
        run.kernels.softmax(logits, probabilities)
        if self.is_log:  # from the largest probability, which cannot have underflowed
            offset = logits.max(1, keepdims=True) - np.log(probabilities.max(1, keepdims=True))
            combine(run, "subtract", logits, offset, out := run.buffer(*logits.shape))

        def backward(dy: Array) -> None:
            rows, term = dy.reshape(logits.shape), run.buffer(*logits.shape)
            if not self.is_log:
                combine(run, "multiply", rows, probabilities, rows)
            combine(run, "multiply", probabilities, rows.sum(1, keepdims=True), term)
            combine(run, "subtract", rows, term, rows)
            run.add_gradient(x, dy)

        return run.record(Value(out.reshape(x.data.shape), None, x.needs_grad), backward)


def _along(tape: Tape, operation: Softmax, x: Tensor, axis: int) -> Tensor:
    if x.spec.axis(axis) == len(x.shape) - 1:
        return tape.apply(operation, x)
    return transpose(tape, tape.apply(operation, transpose(tape, x, axis)), axis)


def softmax(tape: Tape, x: Tensor, axis: int = -1) -> Tensor:
    return _along(tape, Softmax(is_log=False), x, axis)


def log_softmax(tape: Tape, x: Tensor, axis: int = -1) -> Tensor:
    return _along(tape, Softmax(is_log=True), x, axis)
