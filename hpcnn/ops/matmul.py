"""The product of two tensors, as NumPy's `@`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcnn.autodiff.layer import precision_of
from hpcnn.autodiff.operation import Cost, Operation, Product, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import OPERATORS, Tape, Tensor
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.ops.broadcasting import broadcast, unbroadcast
from hpcnn.ops.free import constant
from hpcnn.ops.shapes import reshape


def _matrix(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _by_one_matrix(run: Pass, a: Value, b: Value) -> Value:
    gemm, x, w = run.kernels.gemm, _matrix(a.data), b.data
    out, precision = (
        run.buffer(*a.data.shape[:-1], w.shape[1]),
        precision_of(w.shape, run.precision),
    )
    gemm(x, w, _matrix(out), precision=precision)

    def backward(dy: Array) -> None:
        if b.needs_grad:
            dw = run.buffer(*w.shape)
            gemm(x.T, _matrix(dy), dw, precision=precision, b_dither=run.dither, any_order=True)
            run.add_gradient(b, dw)
        if a.needs_grad:
            dx = run.buffer(*a.data.shape)
            gemm(_matrix(dy), w.T, _matrix(dx), precision=precision, a_dither=run.dither)
            run.add_gradient(a, dx)

    return run.record(Value(out, None, a.needs_grad or b.needs_grad), backward)


def _by_stacks(run: Pass, a: Value, b: Value) -> Value:
    def product(x: Array, y: Array) -> Array:
        stack = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
        return np.asarray(np.matmul(x, y, out=run.buffer(*stack, x.shape[-2], y.shape[-1])))

    def backward(dy: Array) -> None:
        if a.needs_grad:
            run.add_gradient(a, unbroadcast(run, product(dy, b.data.mT), a.data.shape))
        if b.needs_grad:
            run.add_gradient(b, unbroadcast(run, product(a.data.mT, dy), b.data.shape))

    return run.record(Value(product(a.data, b.data), None, a.needs_grad or b.needs_grad), backward)


@dataclass(frozen=True, eq=False)
class Matmul(Operation, stored_as="matmul"):
    def result(self, a: Spec, b: Spec) -> Spec:
        problem = f"cannot multiply the shapes {a.shape} @ {b.shape}"
        require(len(a.shape) > 1 and len(b.each) > 1 and a.shape[-1] == b.shape[-2], problem)
        if len(b.shape) == 2:
            return a.with_width(b.width)
        require(len(a.each) > 1, f"{problem}: the rows, -1, must line up")
        stack = broadcast(a.with_each(*a.each[:-2]), b.with_each(*b.each[:-2]))
        return stack.with_each(*stack.each, a.shape[-2], b.width)

    def cost(self, a: Spec, b: Spec) -> Cost:
        y = self.result(a, b)
        rows = y.rows_an_example * math.prod(y.each[:-1])
        return Cost((Product(a.width, b.width, rows),) if y.rows else ())

    def forward(self, run: Pass, a: Value, b: Value) -> Value:
        return (_by_one_matrix if b.data.ndim == 2 else _by_stacks)(run, a, b)


def matmul(tape: Tape, a: Any, b: Any) -> Tensor:
    """a @ b. The rows of examples must stay apart, so none of them is summed over."""
    a, b = constant(tape, a), constant(tape, b)
    if len(b.shape) == 1 and not b.spec.rows:
        return matmul(tape, a, reshape(tape, b, (b.width, 1)))[..., 0]
    if len(a.shape) == 1 and not a.spec.rows:
        return matmul(tape, reshape(tape, a, (1, a.width)), b)[..., 0, :]
    return tape.apply(Matmul(), a, b)


OPERATORS["@"] = matmul
