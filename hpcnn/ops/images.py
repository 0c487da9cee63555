"""Batches of images. Each has a border of zeros, so that a convolution needs no special edges."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcnn.autodiff.operation import Cost, Operation, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.system.arithmetic import ceil_div

SHIFT_SHARE = 8  # a random crop moves an image by up to one part in this many of its side


class Plane(NamedTuple):
    height: int
    width: int
    channels: int

    @property
    def bordered(self) -> tuple[int, int, int]:
        return self.height + 2, self.width + 2, self.channels

    def strided(self, stride: int, channels: int) -> "Plane":
        return Plane(ceil_div(self.height, stride), ceil_div(self.width, stride), channels)


BORDERED = "images with a border"  # [rows, height + 2, width + 2, channels]


def plane_of(shape: tuple[int, ...]) -> Plane:
    """Of a tensor of that kind. The border of its gradient means nothing."""
    _, height, width, channels = shape
    return Plane(height - 2, width - 2, channels)


def _windows(count: int, corner: int, step: int) -> Array:
    """Each image's top, left, and steps down and across."""
    return np.full((count, 4), (corner, corner, step, step), np.int64)


@dataclass(frozen=True, eq=False)
class AsImages(Operation, stored_as="as_images"):
    """From the input's rows of pixels. In training, each may be shifted and mirrored at random."""

    plane: tuple[int, ...]
    augment: str

    def result(self, x: Spec) -> Spec:
        is_sound = x.rows == "examples" and x.size == math.prod(self.plane) and min(self.plane) > 0
        require(is_sound, f"rows of {x.size} values are not images of {self.plane}")
        return x.with_each(*Plane(*self.plane).bordered, kind=BORDERED)

    def forward(self, run: Pass, x: Value) -> Value:
        count, plane = len(x.data), Plane(*self.plane)
        windows, out = _windows(count, 0, 1), run.buffer(count, *plane.bordered)
        if run.training and self.augment != "none":
            draws, reach = run.buffer(count, 3), np.array(plane[:2]) // SHIFT_SHARE
            run.kernels.uniform(run.next_key(), run.row_ids("examples"), 0, 0, 1, draws)
            windows[:, :2] = (draws[:, :2] * (2 * reach + 1)).astype(int) - reach
            mirrored = (draws[:, 2] < 0.5) & (self.augment == "crop-flip")
            windows[mirrored, 1::2] = (plane.width - 1, 0) - windows[mirrored, 1::2]
        run.kernels.sample(x.data.reshape(count, *plane), windows, out)
        return Value(out, None, False)


@dataclass(frozen=True, eq=False)
class Shortcut(Operation, stored_as="shortcut"):
    """Every so many pixels, with zeros for the new channels on both sides of the old ones."""

    stride: int
    channels: int

    takes = (BORDERED,)

    def result(self, x: Spec) -> Spec:
        require(self.stride > 0 and self.channels >= x.width, "a shortcut cannot drop channels")
        plane = plane_of(x.shape).strided(self.stride, self.channels)
        return x.with_each(*plane.bordered, kind=BORDERED)

    def cost(self, x: Spec) -> Cost:
        return Cost()

    def forward(self, run: Pass, x: Value) -> Value:
        count, plane = len(x.data), plane_of(x.data.shape).strided(self.stride, self.channels)
        windows, out = _windows(count, 1, self.stride), run.buffer(count, *plane.bordered)
        run.kernels.sample(x.data, windows, out)

        def backward(dy: Array) -> None:
            if x.grad is None:
                x.grad = run.zeros(*x.data.shape)
            run.kernels.sample(x.grad, windows, dy, is_back=True)

        return run.record(Value(out), backward)


@dataclass(frozen=True, eq=False)
class ImageMeans(Operation, stored_as="image_means"):
    """Each channel's mean over the image."""

    takes = (BORDERED,)

    def result(self, x: Spec) -> Spec:
        return x.with_each(x.width)

    def forward(self, run: Pass, x: Value) -> Value:
        (height, width, channels), count = plane_of(x.data.shape), len(x.data)
        sums, out = run.buffer(count, 2 * channels), run.buffer(count, channels)
        run.kernels.channel_sums(x.data, sums)
        np.divide(sums[:, :channels], height * width, out=out)

        def backward(dy: Array) -> None:
            spread = np.broadcast_to(dy[:, None, None] / (height * width), x.data.shape)
            run.add_gradient(x, run.copy(spread))

        return run.record(Value(out), backward)
