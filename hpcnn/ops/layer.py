"""The three products of a dense layer, on whatever panel of rows a layout hands it."""

from typing import NamedTuple

from hpcnn.kernels import Array
from hpcnn.ops.parameters import Parameter
from hpcnn.ops.tape import Tape

THIN = 32


def precision_of(weight: Parameter | Array, wanted: str) -> str:
    """A thin layer, such as most last ones, costs more to convert than it saves, and stays fp32."""
    return wanted if min(weight.shape) >= THIN else "fp32"


class Layer(NamedTuple):
    """A sum over several panels is `begun` after the first, and `complete` with the last."""

    tape: Tape
    weight: Parameter
    bias: Parameter
    slope: float | None  # of its fused rectifier
    precision: str

    def multiply(self, x: Array, out: Array, begun: bool = False, complete: bool = True) -> None:
        tape, weight, bias, slope, precision = self
        offsets = bias.values if bias.rows else None
        slope = slope if complete else None
        tape.kernels.gemm(x, weight.values, out, begun, offsets, slope, precision=precision)

    def multiply_back(
        self, dy: Array, dx: Array, x: Array, x_slope: float | None, begun: bool = False
    ) -> None:
        """With a slope, dx also passes back through the rectifier that made x."""
        tape, gate = self.tape, None if x_slope is None else x
        tape.kernels.gemm(
            dy,
            self.weight.values.T,
            dx,
            begun,
            slope=x_slope,
            gate=gate,
            precision=self.precision,
            a_dither=tape.dither,
        )

    def add_gradients(self, x: Array, dy: Array) -> None:
        tape, weight, bias, _, precision = self
        begun = tape.claim(weight)
        tape.kernels.gemm(
            x.T, dy, weight.gradient, begun, precision=precision, b_dither=tape.dither
        )
        begun = tape.claim(bias)
        if bias.rows:
            tape.kernels.column_sums(dy, bias.gradient, begun)
