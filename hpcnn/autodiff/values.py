"""The array that a tensor of a graph stands for in one pass, and where it lies."""

from dataclasses import dataclass

from hpcnn.kernels import Array


@dataclass(frozen=True, eq=False)
class Block:
    """The part of a matrix that one rank of a grid holds."""

    rows: Array  # places in the batch
    columns: range
    width: int  # of the whole matrix


@dataclass(slots=True, eq=False)
class Value:
    data: Array
    block: Block | None = None  # None: this rank's share of the rows, each of them whole
    needs_grad: bool = True
    # Set when a fused rectifier made `data`. `grad` is then taken before that rectifier, which
    # lets the next layer's backward product apply its derivative for free.
    slope: float | None = None
    grad: Array | None = None
