"""A 3 x 3 convolution, its batch normalisation, a residual and a rectifier, as one operation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hpcnn.kernels import Array
from hpcnn.ops.filters import Filter, cost_of, filter_for
from hpcnn.ops.images import Images, Plane
from hpcnn.ops.parameters import Parameter
from hpcnn.ops.tape import Tape

EPSILON = 1e-5


class Convolution(NamedTuple):
    """The mean and variance have no gradient. They are measured before the model is scored."""

    kernel: Parameter
    gain: Parameter
    shift: Parameter
    mean: Parameter
    variance: Parameter


def _declare(tape: Tape, name: str, source: Plane, result: Plane, stride: int) -> Convolution:
    inputs, width, use = 9 * source.channels, result.channels, tape.parameters.whole
    uses = result.height * result.width * cost_of(source, result, stride)
    return Convolution(
        use(f"{name}.kernel", inputs, width, inputs**-0.5, uses=uses),
        *(
            use(f"{name}.{part}", 1, width, centre=float(part in ("gain", "variance")))
            for part in Convolution._fields[1:]
        ),
    )


def folded(
    kernel: Array, gain: Array, shift: Array, mean: Array, variance: Array
) -> tuple[Array, Array]:
    """The weights and bias of a plain convolution that also normalises."""
    scale = gain / np.sqrt(variance + EPSILON)
    return kernel * scale, shift - mean * scale


def _infer(
    tape: Tape, x: Images, name: str, channels: int, stride: int, residual: Array | None
) -> Images:
    def prepare() -> tuple[Plane, Filter, Any, Array]:
        plane = x.plane.strided(stride, channels)
        weights, bias = folded(
            *(part.values for part in _declare(tape, name, x.plane, plane, stride))
        )
        method = filter_for(tape, x.plane, plane, stride)
        return plane, method, method.prepare(tape, weights), bias

    plane, method, prepared, bias = tape.parameters.derived(name, prepare)
    y = tape.buffer(len(x.data), *plane.bordered)
    method.apply_rectified(tape, x.data, prepared, y, residual, bias)
    return Images(y)


def _normalise(
    tape: Tape, layer: Convolution, z: Array, residual: Array | None, y: Array
) -> Callable[[Array], None]:
    """Returns the backward pass, which turns z into its own gradient."""
    kernels, (height, width, channels) = tape.kernels, Images(z).plane
    values, parts = len(z) * height * width, tape.buffer(len(z), 2 * channels)
    mean, squares = tape.layout.batch_means(kernels.channel_sums(z, parts), values)
    variance = np.maximum(squares - mean**2, 0)
    precision = 1 / (variance + EPSILON)
    scale, factors = layer.gain.values[0] * np.sqrt(precision), tape.buffer(3, channels)
    factors[0], factors[1], factors[2] = scale, 1, layer.shift.values[0] - mean * scale
    kernels.channel_affine(z, residual, factors, True, y)
    if batches := tape.measured_batches:
        tape.measured[layer.mean] = tape.measured.get(layer.mean, 0) + mean / batches
        tape.measured[layer.variance] = tape.measured.get(layer.variance, 0) + variance / batches

    def backward(dy: Array) -> None:
        sums = kernels.channel_sums(z, parts, dy, y)
        sums[1] -= mean * sums[0]
        layer.shift.gradient[0], layer.gain.gradient[0] = sums[0], sums[1] * np.sqrt(precision)
        level, tilt = tape.layout.batch_means(sums, values) * scale
        factors[...] = -tilt * precision, scale, tilt * precision * mean - level
        kernels.channel_affine(z, dy, factors, False, z)

    return backward


def convolution(
    tape: Tape, x: Images, name: str, channels: int, stride: int = 1, residual: Images | None = None
) -> Images:
    """relu(normalised(x * kernel) + residual). Each name may be used once in a pass."""
    count, added = len(x.data), None if residual is None else residual.data
    is_learning = tape.training or tape.measured_batches
    if count and not is_learning:
        return _infer(tape, x, name, channels, stride, added)
    plane = x.plane.strided(stride, channels)
    layer = _declare(tape, name, x.plane, plane, stride)
    y = Images(tape.buffer(count, *plane.bordered))
    if not is_learning:
        return y
    method, kernel = filter_for(tape, x.plane, plane, stride), layer.kernel
    z = tape.buffer(count, *plane.bordered)
    method.apply(tape, x.data, method.prepare(tape, kernel.values), z)
    normalise_back = _normalise(tape, layer, z, added, y.data)

    def backward(dy: Array) -> None:
        normalise_back(dy)
        method.kernel_gradient(tape, x.data, z, kernel.gradient)
        for parameter in layer[:3]:
            tape.claim(parameter)
        if residual:
            tape.add_gradient(residual, dy)
        if x.needs_grad:
            begun = x.grad is not None
            if x.grad is None:  # y has had its last use, and is still in cache
                x.grad = y.data if plane == x.plane else tape.buffer(count, *x.plane.bordered)
            method.pass_back(tape, z, kernel.values, x.grad, begun)

    return tape.record(y, backward)
