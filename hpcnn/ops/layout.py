"""Where tensors lie among the ranks. Operations that may have to communicate ask the layout."""

import numpy as np

from hpcnn.kernels import Array
from hpcnn.ops.layer import Layer
from hpcnn.ops.parameters import Parameter
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Block, Tensor


class Layout:
    """Each rank has whole rows and whole weights, so nothing travels."""

    def for_product(self, tape: Tape, x: Tensor, name: str) -> Tensor:
        """x, laid out as the product of the layer with this name needs it."""
        return x

    def whole_rows(self, tape: Tape, x: Tensor) -> Tensor:
        """x, as this rank's share of the rows with all their columns."""
        return x

    def fetch_rows(self, tape: Tape, table: Parameter, rows: Array) -> None:
        """Bring these rows of an embedding table up to date."""

    def batch_means(self, sums: Array, count: int) -> Array:
        """From this rank's sums of `count` terms, the means over the batch that it is part of."""
        return sums / max(count, 1)

    def batch_total(self, count: int) -> int:
        return count

    def batch_union(self, values: Array) -> Array:
        return np.unique(values)

    def weight_block(self, x: Tensor, width: int) -> tuple[range, range, bool]:
        """The rows and columns of the weights that this rank keeps, and whether it has the bias."""
        return range(x.width), range(width), True

    def product(self, tape: Tape, x: Tensor, layer: Layer) -> Tensor:
        """Apply the layer to x, and record the backward pass."""
        out = tape.buffer(len(x.data), layer.weight.shape[1])
        layer.multiply(tape, x.data, out)

        def backward(dy: Array) -> None:
            layer.add_gradients(tape, x.data, dy)
            if x.needs_grad:
                dx = tape.buffer(*x.data.shape)
                layer.multiply_back(tape, dy, dx, x.data, x.slope)
                tape.add_gradient(x, dx, gated=True)

        block = x.block and Block(x.block.rows, range(out.shape[1]), out.shape[1])
        return tape.record(Tensor(out, block, True, layer.slope), backward)
