"""A 3 x 3 convolution, its batch normalisation, a residual and a rectifier, as one operation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hpcnn.autodiff.operation import Cost, Declaration, Operation, Product, Role, Spec, require
from hpcnn.autodiff.parameters import Parameter
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.ops.filters import Filter, cost_of, filter_for
from hpcnn.ops.images import BORDERED, plane_of

EPSILON = 1e-5


class Parts(NamedTuple):
    """The mean and variance have no gradient. They are measured before the model is scored."""

    kernel: Parameter
    gain: Parameter
    shift: Parameter
    mean: Parameter
    variance: Parameter


def folded(
    kernel: Array, gain: Array, shift: Array, mean: Array, variance: Array
) -> tuple[Array, Array]:
    """The weights and bias of a plain convolution that also normalises."""
    scale = gain / np.sqrt(variance + EPSILON)
    return kernel * scale, shift - mean * scale


def _normalise(
    run: Pass, layer: Parts, z: Array, residual: Array | None, y: Array
) -> Callable[[Array], None]:
    """Returns the backward pass, which turns z into its own gradient."""
    kernels, (height, width, channels) = run.kernels, plane_of(z.shape)
    values, parts = len(z) * height * width, run.buffer(len(z), 2 * channels)
    mean, squares = run.layout.batch_means(kernels.channel_sums(z, parts), values)
    variance = np.maximum(squares - mean**2, 0)
    inverse_variance = 1 / (variance + EPSILON)
    scale, factors = layer.gain.values[0] * np.sqrt(inverse_variance), run.buffer(3, channels)
    factors[0], factors[1], factors[2] = scale, 1, layer.shift.values[0] - mean * scale
    kernels.channel_affine(z, residual, factors, True, y)
    if batches := run.measured_batches:
        run.measured[layer.mean] = run.measured.get(layer.mean, 0) + mean / batches
        run.measured[layer.variance] = run.measured.get(layer.variance, 0) + variance / batches

    def backward(dy: Array) -> None:
        sums = kernels.channel_sums(z, parts, dy, y)
        sums[1] -= mean * sums[0]
        run.add_to_parameter(layer.shift, sums[0])
        run.add_to_parameter(layer.gain, sums[1] * np.sqrt(inverse_variance))
        level, tilt = run.layout.batch_means(sums, values) * scale
        factors[...] = -tilt * inverse_variance, scale, tilt * inverse_variance * mean - level
        kernels.channel_affine(z, dy, factors, False, z)

    return backward


@dataclass(frozen=True, eq=False)
class NormalisedConvolution(Operation, stored_as="normalised_convolution"):
    """relu(normalised(x * kernel) + any residual). Each name may be used once in a graph."""

    name: str
    channels: int
    stride: int

    takes = (BORDERED,)
    beyond_cannon = "the convolutions of resnet20"
    inference_rows = 32

    def result(self, x: Spec, *residual: Spec) -> Spec:
        require(
            self.stride in (1, 2) and self.channels > 0, f"{self.name} needs a stride of 1 or 2"
        )
        y = x.with_each(
            *plane_of(x.shape).strided(self.stride, self.channels).bordered, kind=BORDERED
        )
        require(residual in ((), (y,)), f"the residual of {self.name} has another shape")
        return y

    def parameters(self, x: Spec, *residual: Spec) -> list[Declaration]:
        taps, row = 9 * x.width, (1, self.channels)
        return [
            Declaration(f"{self.name}.kernel", (taps, self.channels), Role.WEIGHTS, taps**-0.5),
            Declaration(f"{self.name}.gain", row, Role.VECTOR, centre=1.0),
            Declaration(f"{self.name}.shift", row, Role.VECTOR),
            Declaration(f"{self.name}.mean", row, Role.STATISTIC),
            Declaration(f"{self.name}.variance", row, Role.STATISTIC, centre=1.0),
        ]

    def cost(self, x: Spec, *residual: Spec) -> Cost:
        source, result = plane_of(x.shape), plane_of(self.result(x).shape)
        rows = result.height * result.width * cost_of(source, result, self.stride)
        return Cost((Product(9 * x.width, self.channels, rows),))

    @property
    def couples_rows(self) -> str:
        return "batch norm"

    def _parts(self, run: Pass) -> Parts:
        return Parts(*(run.parameters[f"{self.name}.{part}"] for part in Parts._fields))

    def _infer(self, run: Pass, x: Array, residual: Array | None) -> Value:
        def prepare() -> tuple[tuple[int, ...], Filter, Any, Array]:
            source = plane_of(x.shape)
            plane = source.strided(self.stride, self.channels)
            weights, bias = folded(*(part.values for part in self._parts(run)))
            method = filter_for(run, source, plane, self.stride)
            return plane.bordered, method, method.prepare(run, weights), bias

        shape, method, prepared, bias = run.parameters.derived(self.name, prepare)
        y = run.buffer(len(x), *shape)
        if len(x):
            method.apply_rectified(run, x, prepared, y, residual, bias)
        return Value(y)

    def forward(self, run: Pass, x: Value, residual: Value | None = None) -> Value:
        count, added = len(x.data), None if residual is None else residual.data
        if not (run.training or run.measured_batches):
            return self._infer(run, x.data, added)
        source, layer = plane_of(x.data.shape), self._parts(run)
        plane = source.strided(self.stride, self.channels)
        method, kernel = filter_for(run, source, plane, self.stride), layer.kernel
        y, z = Value(run.buffer(count, *plane.bordered)), run.buffer(count, *plane.bordered)
        method.apply(run, x.data, method.prepare(run, kernel.values), z)
        normalise_back = _normalise(run, layer, z, added, y.data)

        def backward(dy: Array) -> None:
            normalise_back(dy)
            run.must_accumulate(kernel)
            method.kernel_gradient(run, x.data, z, kernel.gradient)
            if residual:
                run.add_gradient(residual, dy)
            if x.needs_grad:
                accumulate = x.grad is not None
                if x.grad is None:  # y has had its last use, and is still in cache
                    x.grad = y.data if plane == source else run.buffer(*x.data.shape)
                method.pass_back(run, z, kernel.values, x.grad, accumulate)

        return run.record(y, backward)
