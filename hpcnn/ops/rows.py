"""Choosing among a rank's rows, for operations on experts and on sequences."""

from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array


def take_rows(run: Pass, x: Value, rows: Array) -> Value:
    """No row may be taken twice."""
    y = Value(run.buffer(len(rows), x.data.shape[1]), None, x.needs_grad)
    run.kernels.gather_rows(x.data, rows, y.data)

    def backward(dy: Array) -> None:
        dx = run.zeros(*x.data.shape)
        dx[rows] = dy
        run.add_gradient(x, dx)

    return run.record(y, backward)
