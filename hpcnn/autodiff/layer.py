"""The three products of a dense layer, on whatever panel of rows a layout hands it."""

from typing import NamedTuple

from hpcnn.autodiff.parameters import Parameter
from hpcnn.autodiff.passes import Pass
from hpcnn.kernels import Array

THIN = 32


def precision_of(shape: tuple[int, ...], wanted: str) -> str:
    """A thin layer, such as most last ones, costs more to convert than it saves, and stays fp32."""
    return wanted if min(shape) >= THIN else "fp32"


class Layer(NamedTuple):
    """A sum over several panels must `accumulate` after the first, and is `complete` last."""

    weight: Parameter
    bias: Parameter | None  # None where it has none, or another rank keeps it
    slope: float | None  # of its fused rectifier
    precision: str

    def multiply(
        self,
        run: Pass,
        x: Array,
        out: Array,
        accumulate: bool = False,
        complete: bool = True,
        function: str | None = None,
        derivative: Array | None = None,
    ) -> None:
        weight, bias, slope, precision = self
        offsets, slope = bias.values if bias else None, slope if complete else None
        run.kernels.gemm(
            x,
            weight.values,
            out,
            accumulate,
            offsets,
            slope,
            None,
            precision,
            0,
            0,
            False,
            function,
            derivative,
        )

    def multiply_back(
        self,
        run: Pass,
        dy: Array,
        dx: Array,
        x: Array,
        x_slope: float | None,
        accumulate: bool = False,
    ) -> None:
        """With a slope, dx also passes back through the rectifier that made x."""
        w, gate = self.weight.values.T, None if x_slope is None else x
        run.kernels.gemm(dy, w, dx, accumulate, None, x_slope, gate, self.precision, run.dither)

    def add_gradients(self, run: Pass, x: Array, dy: Array) -> None:
        weight, bias, _, precision = self
        dw, accumulate = weight.gradient, run.must_accumulate(weight)
        left, right = x.T, dy
        if dw.shape[1] == 1:  # as one row, it needs no packing
            left, right, dw = dy.reshape(1, len(dy)), x, dw.reshape(1, len(dw))
        run.kernels.gemm(
            left, right, dw, accumulate, None, None, None, precision, 0, run.dither, True
        )
        if bias:
            run.kernels.column_sums(dy, bias.gradient, run.must_accumulate(bias))
