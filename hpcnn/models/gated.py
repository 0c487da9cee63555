"""A layer that multiplies its inputs together, as physical laws and prices do."""

from hpcnn import ops
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.dense import Dense

CAP = 16  # a soft one on each layer, or it would square an outlier, and the next would again


def gated(
    tape: Tape, x: Tensor, name: str, width: int, activation: str | None, start: float
) -> Tensor:
    """With a small `start`, a network begins linear, and bends only as the data asks."""
    gate = ops.dense(tape, x, f"gate{name}", width, activation)
    product = gate * tape.apply(Dense(f"hidden{name}", width, None, True, start), x)
    return CAP * ops.tanh(tape, product * (1 / CAP))
