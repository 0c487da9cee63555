"""Batches of images. Each has a border of zeros, so that a convolution needs no special edges."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcnn.arithmetic import ceil_div
from hpcnn.kernels import Array
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Tensor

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


@dataclass(slots=True, eq=False)
class Images(Tensor):
    """`data` is [examples, height + 2, width + 2, channels]. A gradient's border means nothing."""

    @property
    def plane(self) -> Plane:
        _, height, width, channels = self.data.shape
        return Plane(height - 2, width - 2, channels)


def _windows(count: int, corner: int, step: int) -> Array:
    """Each image's top, left, and steps down and across."""
    return np.full((count, 4), (corner, corner, step, step), np.int64)


def as_images(tape: Tape, x: Tensor, plane: Plane, augment: str) -> Images:
    """From rows of pixels. In training, each may be shifted and mirrored at random."""
    count = len(x.data)
    windows, out = _windows(count, 0, 1), tape.buffer(count, *plane.bordered)
    if tape.training and augment != "none":
        draws, reach = tape.buffer(count, 3), np.array(plane[:2]) // SHIFT_SHARE
        tape.kernels.uniform(tape.next_key(), tape.block_of(x).rows, 0, 0, 1, draws)
        windows[:, :2] = (draws[:, :2] * (2 * reach + 1)).astype(int) - reach
        mirrored = (draws[:, 2] < 0.5) & (augment == "crop-flip")
        windows[mirrored, 1::2] = (plane.width - 1, 0) - windows[mirrored, 1::2]
    tape.kernels.sample(x.data.reshape(count, *plane), windows, out)
    return Images(out, None, False)


def shortcut(tape: Tape, x: Images, stride: int, channels: int) -> Images:
    """Every so many pixels, with zeros for the new channels on both sides of the old ones."""
    if stride == 1 and channels == x.data.shape[3]:
        return x
    windows = _windows(len(x.data), 1, stride)
    out = tape.buffer(len(x.data), *x.plane.strided(stride, channels).bordered)
    tape.kernels.sample(x.data, windows, out)

    def backward(dy: Array) -> None:
        if x.grad is None:
            x.grad = tape.zeros(*x.data.shape)
        tape.kernels.sample(x.grad, windows, dy, is_back=True)

    return tape.record(Images(out), backward)


def mean_pool(tape: Tape, x: Images) -> Tensor:
    """Each channel's mean over the image."""
    (height, width, channels), count = x.plane, len(x.data)
    sums, out = tape.buffer(count, 2 * channels), tape.buffer(count, channels)
    tape.kernels.channel_sums(x.data, sums)
    np.divide(sums[:, :channels], height * width, out=out)

    def backward(dy: Array) -> None:
        dx = tape.buffer(count, *x.plane.bordered)
        dx[...] = dy[:, None, None] / (height * width)
        tape.add_gradient(x, dx)

    return tape.record(Tensor(out), backward)
