"""The tables of offsets that make a 3 x 3 convolution, and its gradient, plain products."""

import math
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from hpcnn.kernels import Array
from hpcnn.ops.images import Plane


class Patches(NamedTuple):
    pixels: Array  # where each row of the product starts in the source
    taps: Array  # from there to each of its values
    places: Array  # where that row goes in the result


def _pixels(count: int, plane: Plane, ys: range, xs: range) -> Array:
    images = np.arange(count)[:, None, None] * math.prod(plane.bordered)
    return np.ravel(
        images
        + np.add.outer(np.array(ys, int) * (plane.width + 2), np.array(xs, int)) * plane.channels
    )


def _taps(plane: Plane, ys: range, xs: range) -> Array:
    return np.add.outer(_pixels(1, plane, ys, xs), np.arange(plane.channels)).ravel()


@lru_cache(maxsize=64)
def forward_patches(count: int, source: Plane, result: Plane, stride: int) -> Patches:
    corners = (range(0, size, stride) for size in source[:2])
    inside = (range(1, size + 1) for size in result[:2])
    return Patches(
        _pixels(count, source, *corners),
        _taps(source, range(3), range(3)),
        _pixels(count, result, *inside),
    )


@lru_cache(maxsize=64)
def backward_patches(
    count: int, source: Plane, result: Plane, stride: int
) -> list[tuple[tuple[slice, ...], Patches]]:
    """From the result's gradient to the source's, with the part of the kernel that each uses.

    With a stride, a pixel meets only some of the taps, so each such set of pixels is one product.
    """

    def along(size: int, first: int) -> tuple[slice, range, range, range]:
        last_tap = 2 - (1 - first) % stride
        taps, pixels = range(last_tap, -1, -stride), range(first, size, stride)
        nearest = (first + 1 - last_tap) // stride + 1
        starts = range(nearest, nearest + len(pixels))
        return (
            slice(last_tap, None, -stride),
            starts,
            range(len(taps)),
            range(first + 1, size + 1, stride),
        )

    found = []
    for firsts in product(range(stride), repeat=2):
        kernel, starts, taps, places = zip(*map(along, source[:2], firsts), strict=True)
        tables = (
            _pixels(count, result, *starts),
            _taps(result, *taps),
            _pixels(count, source, *places),
        )
        found.append((kernel, Patches(*tables)))
    return found
