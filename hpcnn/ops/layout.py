"""Where tensors lie among the ranks. Operations that may have to communicate ask the layout."""

from typing import NamedTuple

from hpcnn.kernels import Array, Kernels
from hpcnn.ops.parameters import Parameter
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Tensor


class Layer(NamedTuple):
    weight: Parameter
    bias: Parameter
    slope: float | None  # of its fused rectifier

    def add_gradients(self, kernels: Kernels, x: Array, dy: Array, accumulate: bool) -> None:
        kernels.gemm(x.T, dy, self.weight.gradient, accumulate)
        if self.bias.rows:
            kernels.column_sums(dy, self.bias.gradient, accumulate)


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

    def weight_block(self, x: Tensor, width: int) -> tuple[range, range, bool]:
        """The rows and columns of the weights that this rank keeps, and whether it has the bias."""
        return range(x.width), range(width), True

    def product(self, tape: Tape, x: Tensor, layer: Layer) -> Tensor:
        """Apply the layer to x, and record the backward pass."""
        kernels, (weight, bias, slope) = tape.kernels, layer
        out = tape.buffer(len(x.data), weight.shape[1])
        kernels.gemm(x.data, weight.values, out, False, bias.values, slope)

        def backward(dy: Array) -> None:
            tape.claim(bias)
            layer.add_gradients(kernels, x.data, dy, tape.claim(weight))
            if x.needs_grad:
                dx, gate = tape.buffer(*x.data.shape), None if x.slope is None else x.data
                kernels.gemm(dy, weight.values.T, dx, False, None, x.slope, gate)
                tape.add_gradient(x, dx, gated=True)

        return tape.record(Tensor(out, None, True, slope), backward)
