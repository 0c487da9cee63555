"""Taking and joining rows and columns, where each rank has whole rows."""

from hpcnn.kernels import Array
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Tensor


def last_columns(tape: Tape, x: Tensor, count: int) -> Tensor:
    y = Tensor(tape.buffer(len(x.data), count))
    y.data[...] = x.data[:, -count:]

    def backward(dy: Array) -> None:
        dx = tape.zeros(*x.data.shape)
        dx[:, -count:] = dy
        tape.add_gradient(x, dx)

    return tape.record(y, backward)


def add_to_last(tape: Tape, x: Tensor, terms: Tensor) -> Tensor:
    """x, with the sum of each row of `terms` added to its last column."""
    y = Tensor(tape.buffer(*x.data.shape))
    y.data[...] = x.data
    y.data[:, -1] += terms.data.sum(axis=1)

    def backward(dy: Array) -> None:
        spread = tape.buffer(*terms.data.shape)
        spread[...] = dy[:, -1:]
        tape.add_gradient(terms, spread)
        tape.add_gradient(x, dy)

    return tape.record(y, backward)


def side_by_side(tape: Tape, left: Tensor, right: Tensor) -> Tensor:
    y = Tensor(tape.buffer(len(left.data), left.width + right.width))
    parts = (left, slice(left.width)), (right, slice(left.width, None))
    for x, columns in parts:
        y.data[:, columns] = x.data

    def backward(dy: Array) -> None:
        for x, columns in parts:
            dx = tape.buffer(*x.data.shape)
            dx[...] = dy[:, columns]
            tape.add_gradient(x, dx)

    return tape.record(y, backward)


def take_rows(tape: Tape, x: Tensor, rows: Array) -> Tensor:
    """No row may be taken twice."""
    y = Tensor(tape.buffer(len(rows), x.width), None, x.needs_grad)
    tape.kernels.gather_rows(x.data, rows, y.data)

    def backward(dy: Array) -> None:
        dx = tape.zeros(*x.data.shape)
        dx[rows] = dy
        tape.add_gradient(x, dx)

    return tape.record(y, backward)
