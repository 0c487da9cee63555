"""Operations on each value alone, which work wherever a tensor lies."""

import numpy as np

from hpcnn.errors import UserError, suggestion
from hpcnn.kernels import Array
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Tensor

RECTIFIER_SLOPES: dict[str | None, float] = {"relu": 0.0, "leaky-relu": 0.01}
FUNCTIONS = {"relu": "rectifier", "leaky-relu": "rectifier", "tanh": "tanh", "sigmoid": "sigmoid"}


def _like(tape: Tape, x: Tensor) -> Tensor:
    return Tensor(tape.buffer(*x.data.shape), x.block, x.needs_grad)


def activate(tape: Tape, x: Tensor, name: str) -> Tensor:
    """Apply relu, leaky-relu, tanh or sigmoid."""
    if name not in FUNCTIONS:
        raise UserError(f"there is no activation {name!r}{suggestion(name, FUNCTIONS)}")
    function, slope, y = FUNCTIONS[name], RECTIFIER_SLOPES.get(name, 0.0), _like(tape, x)
    tape.kernels.activate(function, slope, x.data, y.data)

    def backward(dy: Array) -> None:
        tape.kernels.activate(function, slope, y.data, dy, dy)
        tape.add_gradient(x, dy)

    return tape.record(y, backward)


def dropout(tape: Tape, x: Tensor, rate: float) -> Tensor:
    """In training, zero a random share of the values and scale up the rest."""
    if not (tape.training and rate):
        return x
    block, y = tape.block_of(x), _like(tape, x)
    mask = (tape.next_key(), block.rows, block.columns.start, rate)
    tape.kernels.dropout(*mask, x.data, y.data)
    # A mask commutes with a rectifier, so y can take over the derivative of x's.
    y.slope = x.slope

    def backward(dy: Array) -> None:
        tape.kernels.dropout(*mask, dy, dy)
        tape.add_gradient(x, dy, gated=True)

    return tape.record(y, backward)


def add(tape: Tape, a: Tensor, b: Tensor) -> Tensor:
    """a + b, as in a residual connection."""
    a, b = tape.layout.whole_rows(tape, a), tape.layout.whole_rows(tape, b)
    if a.width != b.width:
        raise UserError(f"cannot add tensors of widths {a.width} and {b.width}")
    y = Tensor(np.add(a.data, b.data, out=tape.buffer(*a.data.shape)))

    def backward(dy: Array) -> None:
        copy = tape.buffer(*dy.shape)
        copy[...] = dy
        tape.add_gradient(a, copy)
        tape.add_gradient(b, dy)

    return tape.record(y, backward)
