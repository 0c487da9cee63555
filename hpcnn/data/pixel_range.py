"""The values that deep images really use, leaving out a sensor's hot and dead pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcnn.errors import UserError
from hpcnn.kernels import Array

USUAL_SPOTS = 0.9  # small spots are not defects if more than the other tenth of the images has one


class Extremes(NamedTuple):
    """One end of an image's values, by three measures."""

    pixel: float
    spot: float  # of 2 x 2 pixels
    area: float  # of more pixels than a sensor has defects


def brightest(values: Array) -> Extremes:
    """Of [height, width, channels]. NaN and infinities are left out."""
    pixels = np.where(np.isfinite(values), values, np.float64(-np.inf)).max(axis=2)
    defects = min(max(pixels.size // 1000, 8), pixels.size // 16)
    area = np.partition(pixels, -1 - defects, axis=None)[-1 - defects]
    pairs = np.minimum(pixels[1:], pixels[:-1])
    return Extremes(pixels.max(), np.minimum(pairs[:, 1:], pairs[:, :-1]).max(initial=area), area)


def extremes(values: Array) -> tuple[Extremes, Extremes]:
    """The darkest values, negated, and the brightest."""
    return brightest(np.negative(values, dtype=np.float64)), brightest(values)


def fills_16_bits(values: Array) -> bool:
    """Whether 65,535 is white. Sensors of up to 14 bits store their counts in 16 as well."""
    if values.dtype.kind == "f" or values.min() < 0 or values.max() >= 1 << 16:
        return False
    return brightest(values).area >= 1 << 14 or not np.any(values % np.uint16(257))  # widened bytes


def pixel_range(images: Sequence[tuple[Extremes, Extremes]]) -> tuple[float, float]:
    """One range for all the images, so that a brighter one stays brighter."""
    pixels, spots, areas = np.array(images).transpose(2, 0, 1)  # each [images, 2]
    ends = np.maximum(areas.max(axis=0), np.quantile(spots, USUAL_SPOTS, axis=0, method="higher"))
    if ends.sum() <= 0:  # single pixels are all that there is to see
        ends = pixels.max(axis=0)
    low, high = 0.0 - float(ends[0]), float(ends[1])
    if not 0 < high - low < 1e36 or high - low < 256 * np.spacing(np.float32(max(-low, high))):
        raise UserError(
            f"the images' pixels run from {low:.12g} to {high:.12g}, which float32 cannot tell "
            "apart: subtract their offset, or rescale them"
        )
    return low, high
