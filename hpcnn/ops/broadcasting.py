"""NumPy's rules for operands of different shapes, with the rows kept apart."""

import math

import numpy as np

from hpcnn.autodiff.operation import Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.errors import UserError
from hpcnn.kernels import Array


def broadcast(a: Spec, b: Spec) -> Spec:
    problem, axes = (
        f"the shapes {a.shape} and {b.shape} do not broadcast",
        max(len(a.shape), len(b.shape)),
    )
    first = a if a.rows else b
    if first.rows:
        sides = [(1,) * (axes - len(x.shape)) + x.shape for x in (a, b)]
        is_aligned = all(
            side[0] == (-1 if x.rows else 1) for x, side in zip((a, b), sides, strict=True)
        )
        require(is_aligned, f"{problem}: the rows, -1, must line up. Try keepdims=True, or reshape")
        require({a.rows, b.rows} <= {first.rows, None}, f"{problem}: they have different rows")
        a, b = (Spec(side[1:]) for side in sides)
    try:
        return first.with_each(*np.broadcast_shapes(a.shape, b.shape))
    except ValueError:
        raise UserError(problem) from None


def _as_row_or_column(x: Array, shape: tuple[int, ...]) -> tuple[Array, int] | None:
    """With the width of the matrix that it then repeats over."""
    own = (1,) * (len(shape) - x.ndim) + x.shape
    for split in range(1, len(shape)):
        if own[split:] == shape[split:] and x.size == math.prod(shape[split:]):
            return x.reshape(1, -1), x.size
        if own[:split] == shape[:split] and x.size == math.prod(shape[:split]):
            return x.reshape(-1, 1), math.prod(shape[split:])
    return None


def combine(run: Pass, kind: str, a: Array, b: Array, out: Array, accumulate: bool = False) -> None:
    """The kernel of that name, for any operands that broadcast to `out`."""
    size = out.size
    if size and not (a.size in (1, size) and b.size in (1, size)):
        operands, width = [], None
        for x in (a, b):
            if x.size not in (1, size):
                found = _as_row_or_column(x, out.shape)
                if found and width in (None, found[1]):
                    x, width = found
                else:
                    x = run.copy(np.broadcast_to(x, out.shape))
            operands.append(x)
        (a, b), out = operands, out.reshape(-1, width or size)
    run.kernels.combine(kind, a, b, out, accumulate)


def unbroadcast(run: Pass, gradient: Array, shape: tuple[int, ...]) -> Array:
    """The gradient of an operand of this shape: the sum over all that it was repeated for."""
    if gradient.size == math.prod(shape):
        return gradient.reshape(shape)
    out, own = run.buffer(*shape), (1,) * (gradient.ndim - len(shape)) + shape
    if out.size > 1 and own[-1] == out.size == gradient.shape[-1]:
        run.kernels.column_sums(gradient.reshape(-1, out.size), out)
    else:
        axes = tuple(axis for axis, side in enumerate(own) if side == 1)
        run.do(gradient.sum, axes, keepdims=True, out=out.reshape(own))
    return out
