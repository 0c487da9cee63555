"""A 3 x 3 convolution, its batch normalisation, a residual and a rectifier, as one operation."""

from typing import Any, NamedTuple

import numpy as np

from hpcnn.kernels import Array
from hpcnn.ops.images import Images, Plane, image_buffer
from hpcnn.ops.parameters import Parameter
from hpcnn.ops.patches import backward_patches, forward_patches
from hpcnn.ops.tape import Tape

EPSILON = 1e-5
NARROW_CHANNELS = 16  # narrow formats need a multiple of this


class Convolution(NamedTuple):
    """The mean and variance have no gradient. They are measured before the model is scored."""

    kernel: Parameter
    gain: Parameter
    shift: Parameter
    mean: Parameter
    variance: Parameter


def _declare(tape: Tape, name: str, source: Plane, result: Plane) -> Convolution:
    inputs, width, use = 9 * source.channels, result.channels, tape.parameters.whole
    return Convolution(
        use(f"{name}.kernel", inputs, width, inputs**-0.5, uses=result.height * result.width),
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


def _precision(tape: Tape, source: Plane) -> str:
    return "fp32" if source.channels % NARROW_CHANNELS else tape.precision


def _infer(
    tape: Tape, x: Images, layer: Convolution, stride: int, out: Array, residual: Images | None
) -> None:
    def prepare() -> tuple[Any, Array]:
        weights, bias = folded(*(parameter.values for parameter in layer))
        return tape.kernels.Packed(weights, _precision(tape, x.plane)), bias

    weights, bias = tape.parameters.derived(layer.kernel.name, prepare)
    pixels, taps, places = forward_patches(len(out), x.plane, Images(out).plane, stride)
    out[...] = residual.data if residual else 0
    tape.kernels.convolve(x.data, pixels, taps, weights, out, places, bool(residual), bias, 0.0)


def _sums(tape: Tape, z: Array, *gradient_and_gate: Array) -> Array:
    """Each channel's two sums over this rank's images."""
    parts = tape.buffer(len(z), 2 * z.shape[-1])
    tape.kernels.channel_sums(z, parts, *gradient_and_gate)
    return np.asarray(parts.sum(axis=0, dtype=np.float64).reshape(2, -1))


def _pass_back(tape: Tape, x: Images, kernel: Array, stride: int, dz: Array) -> None:
    begun, result = x.grad is not None, Images(dz).plane
    x.grad = image_buffer(tape, len(dz), x.plane) if x.grad is None else x.grad
    for part, (pixels, taps, places) in backward_patches(len(dz), x.plane, result, stride):
        turned = (
            kernel.reshape(3, 3, x.plane.channels, -1)[part].swapaxes(2, 3).reshape(len(taps), -1)
        )
        how = begun, None, None, _precision(tape, result), tape.dither
        tape.kernels.convolve(dz, pixels, taps, turned, x.grad, places, *how)


def convolution(
    tape: Tape, x: Images, name: str, channels: int, stride: int = 1, residual: Images | None = None
) -> Images:
    """relu(normalised(x * kernel) + residual). Each name may be used once in a pass."""
    count, plane, kernels = len(x.data), x.plane.strided(stride, channels), tape.kernels
    layer, y = _declare(tape, name, x.plane, plane), Images(image_buffer(tape, count, plane))
    if not (tape.training or tape.measured_batches):
        if count:
            _infer(tape, x, layer, stride, y.data, residual)
        return y
    z = image_buffer(tape, count, plane)
    pixels, taps, places = forward_patches(count, x.plane, plane, stride)
    how = False, None, None, _precision(tape, x.plane)
    kernels.convolve(x.data, pixels, taps, layer.kernel.values, z, places, *how)
    values = count * plane.height * plane.width
    mean, squares = tape.layout.batch_means(_sums(tape, z), values)
    variance = np.maximum(squares - mean**2, 0)
    precision = 1 / (variance + EPSILON)
    scale, factors = layer.gain.values[0] * np.sqrt(precision), tape.buffer(3, channels)
    factors[0], factors[1], factors[2] = scale, 1, layer.shift.values[0] - mean * scale
    kernels.channel_affine(z, residual and residual.data, factors, True, y.data)
    if batches := tape.measured_batches:
        tape.measured[layer.mean] = tape.measured.get(layer.mean, 0) + mean / batches
        tape.measured[layer.variance] = tape.measured.get(layer.variance, 0) + variance / batches

    def backward(dy: Array) -> None:
        sums = _sums(tape, z, dy, y.data)
        sums[1] -= mean * sums[0]
        layer.shift.gradient[0], layer.gain.gradient[0] = sums[0], sums[1] * np.sqrt(precision)
        level, tilt = tape.layout.batch_means(sums, values) * scale
        factors[0] = -tilt * precision
        factors[1] = scale
        factors[2] = tilt * precision * mean - level
        kernels.channel_affine(z, dy, factors, False, z)
        kernels.convolve_weights(x.data, pixels, taps, z, places, layer.kernel.gradient)
        for parameter in layer[:3]:
            tape.claim(parameter)
        if residual:
            tape.add_gradient(residual, dy)
        if x.needs_grad:
            _pass_back(tape, x, layer.kernel.values, stride, z)

    return tape.record(y, backward)
