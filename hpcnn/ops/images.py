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


def as_images(tape: Tape, x: Tensor, plane: Plane, augment: str) -> Images:
    """From rows of pixels. In training, each may be shifted and mirrored at random."""
    pixels, out = x.data.reshape(len(x.data), *plane), tape.buffer(len(x.data), *plane.bordered)
    out.fill(0)
    inside = out[:, 1:-1, 1:-1]
    if not tape.training or augment == "none":
        inside[...] = pixels
        return Images(out, None, False)
    draws = tape.buffer(len(pixels), 3)
    tape.kernels.uniform(tape.next_key(), tape.block_of(x).rows, 0, 0, 1, draws)
    reach = np.array(plane[:2]) // SHIFT_SHARE
    shifts = (draws[:, :2] * (2 * reach + 1)).astype(int) - reach
    for image, place, shift, draw in zip(pixels, inside, shifts.tolist(), draws[:, 2], strict=True):
        source, target = (
            tuple(slice(max(way * s, 0), min(way * s, 0) or None) for s in shift) for way in (1, -1)
        )
        place[target] = (image[:, ::-1] if augment == "crop-flip" and draw < 0.5 else image)[source]
    return Images(out, None, False)


def shortcut(tape: Tape, x: Images, stride: int, channels: int) -> Images:
    """Every so many pixels, with zeros for the new channels on both sides of the old ones."""
    if stride == 1 and channels == x.data.shape[3]:
        return x
    plane = x.plane.strided(stride, channels)
    first = (channels - x.plane.channels) // 2
    kept = np.s_[:, 1:-1, 1:-1, first : first + x.plane.channels]
    taken = np.s_[:, 1:-1:stride, 1:-1:stride]
    out = tape.buffer(len(x.data), *plane.bordered)
    out.fill(0)
    out[kept] = x.data[taken]

    def backward(dy: Array) -> None:
        if x.grad is None:
            x.grad = tape.buffer(len(dy), *x.plane.bordered)
            x.grad.fill(0)
        x.grad[taken] += dy[kept]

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
