"""Arithmetic on two tensors, or on a tensor and numbers. It broadcasts as in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcnn.autodiff.operation import Operation, Placement, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import OPERATORS, Tape, Tensor
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.ops.broadcasting import broadcast, combine, unbroadcast
from hpcnn.ops.free import constant

ONE, MINUS_ONE = np.ones((), np.float32), np.full((), -1, np.float32)
EXTREMES = {"maximum": np.maximum, "minimum": np.minimum}


def pass_back(
    run: Pass, x: Value, dy: Array, factor: Array, is_last: bool, kind: str = "multiply"
) -> None:
    """Add dy times the factor to x's gradient. The last to use dy may overwrite it."""
    if x.grad is not None and x.slope is None and x.grad.shape == dy.shape:
        combine(run, kind, dy, factor, x.grad, accumulate=True)
        return
    term = dy if is_last else run.buffer(*dy.shape)
    if not (is_last and factor is ONE):
        combine(run, kind, dy, factor, term)
    run.add_gradient(
        x, term if term.shape == x.data.shape else unbroadcast(run, term, x.data.shape)
    )


@dataclass(frozen=True, eq=False)
class Arithmetic(Operation, stored_as="arithmetic"):
    kind: str

    def result(self, a: Spec, b: Spec) -> Spec:
        kinds = ("add", "subtract", "multiply", "divide", *EXTREMES)
        require(self.kind in kinds, f"there is no arithmetic {self.kind!r}")
        return broadcast(a, b)

    def placement(self, a: Spec, b: Spec) -> Placement:
        result = self.result(a, b)
        fits = (x.shape == result.shape if x.rows else x.size == 1 for x in (a, b))
        return Placement.ANY if all(fits) else Placement.ROWS

    def _derivatives(self, run: Pass, x: Array, y: Array, out: Array) -> tuple[Array, Array]:
        """By each operand. For a quotient, the first is a divisor."""
        match self.kind:
            case "add":
                return ONE, ONE
            case "subtract":
                return ONE, MINUS_ONE
            case "multiply":
                return y, x
            case "divide":
                combine(run, "divide", out, y, by_y := run.buffer(*out.shape))
                return y, np.negative(by_y, out=by_y)
        by_x = np.subtract(x == out, y == out, out=run.buffer(*out.shape), dtype=np.float32)
        by_x += 1
        by_x /= 2  # a tie is shared
        return by_x, np.subtract(1, by_x, out=run.buffer(*out.shape))

    def is_replayable(self, a: Spec, b: Spec) -> bool:
        return self.kind in ("add", "subtract", "multiply")

    def forward(self, run: Pass, a: Value, b: Value) -> Value:
        x, y, kind = a.data, b.data, self.kind
        shape = x.shape if x.shape == y.shape or not y.ndim else np.broadcast(x, y).shape
        out = run.buffer(*shape)
        if kind in EXTREMES:
            EXTREMES[kind](x, y, out=out)
        else:
            combine(run, kind, x, y, out)

        def backward(dy: Array) -> None:
            by_a, by_b = self._derivatives(run, x, y, out)
            if b.needs_grad:
                pass_back(run, b, dy, by_b, not a.needs_grad)
            if a.needs_grad:
                pass_back(run, a, dy, by_a, True, "divide" if kind == "divide" else "multiply")

        return run.record(Value(out, a.block or b.block, a.needs_grad or b.needs_grad), backward)


def _function(kind: str) -> Callable[[Tape, Any, Any], Tensor]:
    def function(tape: Tape, a: Any, b: Any) -> Tensor:
        return tape.apply(Arithmetic(kind), constant(tape, a), constant(tape, b))

    function.__name__ = function.__qualname__ = kind
    return function


add, subtract, multiply, divide = map(_function, ("add", "subtract", "multiply", "divide"))
maximum, minimum = map(_function, EXTREMES)
OPERATORS.update({"+": add, "-": subtract, "*": multiply, "/": divide})
