"""The ways to apply a 3 x 3 kernel to images, each with its two gradients."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from hpcnn.autodiff.passes import Pass
from hpcnn.kernels import Array
from hpcnn.ops.images import Plane
from hpcnn.ops.patches import backward_patches, forward_patches

CHANNEL_UNIT = 16  # Winograd's method and the narrow formats need a multiple of this
MOST_SLIDING_CHANNELS = 112  # so that a kernel is one block of int8, with one scale an output
MOST_SLIDING_WIDTH = 1 << 15  # so that the products of a row of pixels fit an int32
ALL_TAPS = (slice(None, None, -1),) * 2


class PatchProduct(NamedTuple):
    """A plain product whose rows are the patches."""

    source: Plane
    result: Plane
    stride: int

    def prepare(self, run: Pass, kernel: Array) -> Any:
        return run.kernels.pack(kernel, _precision(run, self.source))

    def apply(self, run: Pass, x: Array, prepared: Any, out: Array) -> None:
        pixels, taps, places = forward_patches(len(x), *self)
        run.kernels.convolve(x, pixels, taps, prepared, out, places)

    def apply_rectified(
        self, run: Pass, x: Array, prepared: Any, out: Array, residual: Array | None, bias: Array
    ) -> None:
        pixels, taps, places = forward_patches(len(x), *self)
        out[...] = 0 if residual is None else residual
        run.kernels.convolve(
            x, pixels, taps, prepared, out, places, residual is not None, bias, 0.0
        )

    def kernel_gradient(self, run: Pass, x: Array, dz: Array, out: Array) -> None:
        pixels, taps, places = forward_patches(len(x), *self)
        run.kernels.convolve_weights(x, pixels, taps, dz, places, out)

    def pass_back(self, run: Pass, dz: Array, kernel: Array, dx: Array, accumulate: bool) -> None:
        precision = _precision(run, self.result)
        for part, (pixels, taps, places) in backward_patches(len(dz), *self):
            transposed = _transposed(kernel, part)
            run.kernels.convolve(
                dz,
                pixels,
                taps,
                transposed,
                dx,
                places,
                accumulate,
                precision=precision,
                dither=run.dither,
            )


class UnitStride(ABC):
    """With a stride of 1, the input's gradient is the same convolution by the transposed kernel."""

    @abstractmethod
    def prepare(self, run: Pass, kernel: Array) -> Any: ...

    @abstractmethod
    def kernel_gradient(self, run: Pass, x: Array, dz: Array, out: Array) -> None: ...

    @abstractmethod
    def _forward(self, run: Pass, dither: int = 0) -> Callable[..., None]: ...

    def apply(self, run: Pass, x: Array, prepared: Any, out: Array) -> None:
        self._forward(run)(x, prepared, out)

    def apply_rectified(
        self, run: Pass, x: Array, prepared: Any, out: Array, residual: Array | None, bias: Array
    ) -> None:
        self._forward(run)(x, prepared, out, residual, bias)

    def pass_back(self, run: Pass, dz: Array, kernel: Array, dx: Array, accumulate: bool) -> None:
        transposed = self.prepare(run, _transposed(kernel, ALL_TAPS))
        self._forward(run, run.dither)(dz, transposed, dx, dx if accumulate else None)


class Winograd(UnitStride):
    """A quarter of the multiplications. It stays in fp32, as its transforms magnify errors."""

    def prepare(self, run: Pass, kernel: Array) -> Any:
        return run.kernels.winograd_prepare(kernel)

    def kernel_gradient(self, run: Pass, x: Array, dz: Array, out: Array) -> None:
        run.kernels.winograd_kernel(x, dz, out)

    def _forward(self, run: Pass, dither: int = 0) -> Any:
        return run.kernels.winograd


class Sliding(UnitStride):
    """All three products in int8. With few channels, that beats Winograd's many transforms."""

    def prepare(self, run: Pass, kernel: Array) -> Any:
        return run.kernels.pack(kernel, "int8")

    def kernel_gradient(self, run: Pass, x: Array, dz: Array, out: Array) -> None:
        run.kernels.slide_kernel(x, dz, out, run.dither)

    def _forward(self, run: Pass, dither: int = 0) -> Any:
        return partial(run.kernels.slide, dither=dither)


Filter = PatchProduct | UnitStride


def _precision(run: Pass, plane: Plane) -> str:
    return "fp32" if plane.channels % CHANNEL_UNIT else run.precision


def _transposed(kernel: Array, taps: tuple[slice, ...]) -> Array:
    """These taps, from the outputs to the inputs."""
    inputs = len(kernel) // 9
    return kernel.reshape(3, 3, inputs, -1)[taps].swapaxes(2, 3).reshape(-1, inputs)


def _is_regular(source: Plane, result: Plane, stride: int) -> bool:
    return stride == 1 and not (source.channels % CHANNEL_UNIT or result.channels % CHANNEL_UNIT)


def cost_of(source: Plane, result: Plane, stride: int) -> float:
    """In fp32, as a share of a direct convolution's time."""
    return 0.4 if _is_regular(source, result, stride) else 1


def filter_for(run: Pass, source: Plane, result: Plane, stride: int) -> Filter:
    if not _is_regular(source, result, stride):
        return PatchProduct(source, result, stride)
    has_quads = run.precision == "int8" and run.kernels.values_a_lane("int8") == 4
    is_narrow = max(source.channels, result.channels) <= MOST_SLIDING_CHANNELS
    return (
        Sliding() if has_quads and is_narrow and source.width <= MOST_SLIDING_WIDTH else Winograd()
    )
