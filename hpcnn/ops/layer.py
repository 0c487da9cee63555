"""The three products of a dense layer, on whatever panel of rows a layout hands it."""

from typing import TYPE_CHECKING, NamedTuple

from hpcnn.kernels import Array
from hpcnn.ops.parameters import Parameter

if TYPE_CHECKING:
    from hpcnn.ops.tape import Tape

THIN = 32


def precision_of(weight: Parameter | Array, wanted: str) -> str:
    """A thin layer, such as most last ones, costs more to convert than it saves, and stays fp32."""
    return wanted if min(weight.shape) >= THIN else "fp32"


class Layer(NamedTuple):
    """A sum over several panels is `begun` after the first, and `complete` with the last."""

    weight: Parameter
    bias: Parameter
    slope: float | None  # of its fused rectifier
    precision: str

    def multiply(
        self, tape: "Tape", x: Array, out: Array, begun: bool = False, complete: bool = True
    ) -> None:
        weight, bias, slope, precision = self
        offsets, slope = bias.values if bias.rows else None, slope if complete else None
        tape.kernels.gemm(x, weight.values, out, begun, offsets, slope, None, precision)

    def multiply_back(
        self,
        tape: "Tape",
        dy: Array,
        dx: Array,
        x: Array,
        x_slope: float | None,
        begun: bool = False,
    ) -> None:
        """With a slope, dx also passes back through the rectifier that made x."""
        w, gate, precision = self.weight.values.T, None if x_slope is None else x, self.precision
        tape.kernels.gemm(dy, w, dx, begun, None, x_slope, gate, precision, a_dither=tape.dither)

    def add_gradients(self, tape: "Tape", x: Array, dy: Array) -> None:
        weight, bias, _, precision = self
        dw, begun = weight.gradient, tape.claim(weight)
        tape.kernels.gemm(
            x.T, dy, dw, begun, precision=precision, b_dither=tape.dither, any_order=True
        )
        begun = tape.claim(bias)
        if bias.rows:
            tape.kernels.column_sums(dy, bias.gradient, begun)
