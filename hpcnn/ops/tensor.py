"""A matrix with one row for each example of a batch."""

from dataclasses import dataclass

from hpcnn.kernels import Array


@dataclass(frozen=True, eq=False)
class Block:
    """The part of a tensor that one rank holds."""

    rows: Array  # places in the global batch
    columns: range
    width: int  # of the whole tensor


@dataclass(slots=True, eq=False)
class Tensor:
    data: Array
    block: Block | None = None  # None: this rank's share of the rows, each of them whole
    needs_grad: bool = True
    # Set when a fused rectifier made `data`. `grad` is then taken before that rectifier, which
    # lets the next layer's backward product apply its derivative for free.
    slope: float | None = None
    grad: Array | None = None

    @property
    def width(self) -> int:
        return self.block.width if self.block else int(self.data.shape[1])
