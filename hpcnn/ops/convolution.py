"""Convolution and pooling, on [rows, length, channels] or [rows, height, width, channels]."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hpcnn.autodiff.operation import Cost, Declaration, Operation, Product, Role, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import Tape, Tensor
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.ops import shapes
from hpcnn.ops.filters import CHANNEL_UNIT
from hpcnn.ops.free import whole, wholes
from hpcnn.ops.functions import activate
from hpcnn.ops.patches import Patches
from hpcnn.ops.reductions import mean

Sides = tuple[int, ...]


def _spatial(x: Spec) -> Sides:
    wanted = "[rows, length, channels] or [rows, height, width, channels]"
    require(x.rows and len(x.each) in (2, 3) and x.size, f"this needs {wanted}, not {x.shape}")
    return x.each[:-1]


def _for_each_axis(x: Tensor, given: int | Sequence[int]) -> Sides:
    sides = wholes(given)
    return sides * len(_spatial(x.spec)) if len(sides) == 1 else sides


@lru_cache(maxsize=64)
def _patches(shape: Sides, size: Sides, stride: int, channels: int) -> Patches:
    """For every window that lies wholly within an array of this shape."""
    steps = np.cumprod((1, *shape[:0:-1]))[::-1]

    def offsets(*ranges: range) -> Array:
        grids = np.ix_(*(np.array(each, np.int64) for each in ranges))
        return np.ravel(sum(grid * step for grid, step in zip(grids, steps, strict=False)))

    corners = (range(0, side - k + 1, stride) for side, k in zip(shape[1:], size, strict=False))
    pixels = offsets(range(shape[0]), *corners)
    taps = offsets(range(1), *map(range, size), range(shape[-1]))
    return Patches(pixels, taps, np.arange(len(pixels)) * channels)


def _spread(run: Pass, x: Array, sides: Sides, starts: Sides, step: int = 1) -> Array:
    """x within a larger array of zeros, from these places on and `step` apart."""
    out, own = run.zeros(len(x), *sides, x.shape[-1]), x.shape[1:-1]
    places = (slice(start, start + step * n, step) for start, n in zip(starts, own, strict=True))
    out[:, *places] = x
    return out


@dataclass(frozen=True, eq=False)
class Convolution(Operation, stored_as="convolution"):
    """Padded with size // 2 zeros at each end of an axis."""

    name: str
    channels: int
    size: tuple[int, ...]
    stride: int

    def result(self, x: Spec) -> Spec:
        sides = _spatial(x)
        is_sound = len(self.size) == len(sides) and all(k > 0 and k % 2 for k in self.size)
        require(is_sound, f"{self.name} needs an odd size for each axis, not {self.size}")
        require(min(self.channels, self.stride) > 0, f"{self.name} needs channels and a stride")
        return x.with_each(*((side - 1) // self.stride + 1 for side in sides), self.channels)

    def parameters(self, x: Spec) -> list[Declaration]:
        taps = math.prod(self.size) * x.width
        return [
            Declaration(f"{self.name}.kernel", (taps, self.channels), Role.WEIGHTS, taps**-0.5),
            Declaration(f"{self.name}.bias", (1, self.channels), Role.VECTOR, taps**-0.5),
        ]

    def cost(self, x: Spec) -> Cost:
        pixels = math.prod(self.result(x).each[:-1])
        return Cost((Product(*self.parameters(x)[0].shape, pixels * x.rows_an_example),))

    def forward(self, run: Pass, x: Value) -> Value:
        kernel, bias = (run.parameters[f"{self.name}.{part}"] for part in ("kernel", "bias"))
        (count, *sides, inputs), size, convolve = x.data.shape, self.size, run.kernels.convolve
        wider = tuple(side + k - 1 for side, k in zip(sides, size, strict=True))
        margins = tuple(k // 2 for k in size)
        padded = _spread(run, x.data, wider, margins)
        pixels, taps, places = _patches(padded.shape, size, self.stride, self.channels)
        out = run.buffer(count, *((side - 1) // self.stride + 1 for side in sides), self.channels)
        precision = "fp32" if inputs % CHANNEL_UNIT else run.precision
        packed = run.parameters.derived(
            kernel.name, lambda: run.kernels.pack(kernel.values, precision)
        )
        convolve(padded, pixels, taps, packed, out, places, bias=bias.values)

        def backward(dy: Array) -> None:
            dw, db = run.buffer(*kernel.shape), run.buffer(self.channels)
            run.kernels.convolve_weights(padded, pixels, taps, dy, places, dw)
            run.kernels.column_sums(dy.reshape(len(pixels), self.channels), db)
            run.add_to_parameter(kernel, dw)
            run.add_to_parameter(bias, db)
            if x.needs_grad:  # a convolution too: of dy with its gaps, by the mirrored kernel
                gapped, dx = (
                    _spread(run, dy, wider, margins, self.stride),
                    run.buffer(*x.data.shape),
                )
                mirrored = kernel.values.reshape(-1, inputs, self.channels)[::-1].swapaxes(1, 2)
                back = _patches(gapped.shape, size, 1, inputs)
                convolve(gapped, *back[:2], run.copy(mirrored).reshape(-1, inputs), dx, back.places)
                run.add_gradient(x, dx)

        return run.record(Value(out), backward)


def convolution(
    tape: Tape,
    x: Tensor,
    name: str,
    channels: int,
    size: int | Sequence[int] = 3,
    stride: int = 1,
    activation: str | None = None,
) -> Tensor:
    """With a bias, and padded with zeros so that a stride of 1 keeps the shape."""
    y = tape.apply(Convolution(name, whole(channels), _for_each_axis(x, size), whole(stride)), x)
    return activate(tape, y, activation) if activation else y


@dataclass(frozen=True, eq=False)
class Largest(Operation, stored_as="largest"):
    """Along one axis, which goes. Of equal values, the first gets the gradient."""

    axis: int

    def result(self, x: Spec) -> Spec:
        require(self.axis == x.axis(self.axis) and x.size, f"{x.shape} has no axis {self.axis}")
        return x._replace(shape=x.shape[: self.axis] + x.shape[self.axis + 1 :])

    def forward(self, run: Pass, x: Value) -> Value:
        parts = np.moveaxis(x.data, self.axis, 0)
        out = np.max(parts, 0, out=run.buffer(*parts.shape[1:]))

        def backward(dy: Array) -> None:
            dx = run.buffer(*x.data.shape)
            for part, gradient in zip(parts, np.moveaxis(dx, self.axis, 0), strict=True):
                np.multiply(dy, part == out, out=gradient)
                dy -= gradient
            run.add_gradient(x, dx)

        return run.record(Value(out, None, x.needs_grad), backward)


def _windows(tape: Tape, x: Tensor, size: int | Sequence[int]) -> tuple[Tensor, Sides]:
    """With an axis for the places within a window after each axis of windows, and those axes."""
    sizes, shape = _for_each_axis(x, size), [-1]
    require(len(sizes) == len(_spatial(x.spec)) and min(sizes) > 0, f"cannot pool by {size}")
    for axis, k in enumerate(sizes, 1):
        if rest := x.shape[axis] % k:
            x = shapes.slice(tape, x, 0, x.shape[axis] - rest, axis)
        shape += [x.shape[axis] // k, k]
    return shapes.reshape(tape, x, (*shape, x.width)), tuple(range(2, len(shape), 2))


def max_pool(tape: Tape, x: Tensor, size: int | Sequence[int] = 2) -> Tensor:
    """Over windows that do not overlap. What is left at the end of an axis is dropped."""
    x, axes = _windows(tape, x, size)
    for axis in reversed(axes):
        x = tape.apply(Largest(axis), x)
    return x


def average_pool(tape: Tape, x: Tensor, size: int | Sequence[int] = 2) -> Tensor:
    """As `max_pool`."""
    return mean(tape, *_windows(tape, x, size))
