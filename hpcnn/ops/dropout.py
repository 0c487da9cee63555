"""Dropout, whose mask is a function of the step, and of a value's row and column."""

import math
from dataclasses import dataclass
from functools import partial

from hpcnn.autodiff.operation import Cost, Operation, Placement, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import Tape, Tensor
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array


@dataclass(frozen=True, eq=False)
class Dropout(Operation, stored_as="dropout"):
    rate: float
    rows: str | None  # the kind that its input has, whose ids key the mask

    def result(self, x: Spec) -> Spec:
        require(0 <= self.rate < 1, f"dropout needs a rate from 0 to under 1, not {self.rate}")
        require(x.rows and x.rows == self.rows, "dropout needs a tensor that has rows")
        return x

    def placement(self, x: Spec) -> Placement:
        return Placement.ANY if len(x.shape) == 2 else Placement.ROWS

    def cost(self, x: Spec) -> Cost:
        return Cost(values=x.size * x.rows_an_example / 2)

    def is_replayable(self, x: Spec) -> bool:
        return self.rows == "examples"

    def forward(self, run: Pass, x: Value) -> Value:
        if not run.training:
            return x
        if x.block:
            rows, first_column = x.block.rows + run.batch.start, x.block.columns.start
        else:
            rows, first_column = run.row_ids(str(self.rows)), 0
        # A mask commutes with a rectifier, so y can take over the derivative of x's.
        y = Value(run.buffer(*x.data.shape), x.block, x.needs_grad, x.slope)
        shape = len(rows), math.prod(x.data.shape[1:])
        mask = partial(run.kernels.dropout, run.next_key(), rows, first_column, self.rate)
        mask(x.data, y.data.reshape(shape))

        def backward(dy: Array) -> None:
            mask(dy, dy.reshape(shape))
            run.add_gradient(x, dy, gated=True)

        return run.record(y, backward)


def dropout(tape: Tape, x: Tensor, rate: float) -> Tensor:
    """In training, zero a random share of the values and scale up the rest."""
    return tape.apply(Dropout(float(rate), x.spec.rows), x) if rate else x
