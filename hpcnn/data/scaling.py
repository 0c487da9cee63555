"""How a variable becomes an input of about unit size, whatever its source. All in float64."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hpcnn.kernels import Array

Z_LIMIT = 6.0


class Moments(NamedTuple):
    mean: Array
    deviation: Array  # 0 for a constant

    @property
    def scale(self) -> Array:
        return np.where(self.deviation > 0, self.deviation, 1.0)


def moments(chunks: Iterable[Array]) -> Moments:
    """Of each column of some rows that arrive in chunks. NaN is left out."""
    origin, unit, count, total, squares = np.zeros((5, 1))
    for chunk in filter(len, chunks):
        values = chunk.astype(np.float64)
        if not count.all():
            # Sums about a typical value keep their digits when the mean dwarfs the spread, and
            # in a unit of its size, which as a power of two rounds nothing, they cannot overflow.
            low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
            origin = np.where(count, origin, np.nan_to_num(low))
            unit = np.where(count, unit, np.ldexp(0.5, np.frexp(np.fmax(-low, high))[1]))
        values -= origin
        values /= unit
        count = count + len(values)
        if chunk.dtype.kind == "f" and (missing := np.isnan(values)).any():
            values[missing] = 0
            count = count - missing.sum(axis=0)
        total, squares = total + values.sum(axis=0), squares + np.einsum("ij,ij->j", values, values)
    mean = total / np.maximum(count, 1)
    deviation = np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
    return Moments(origin + unit * mean, unit * deviation)


class Taming(NamedTuple):
    """A standardised asinh, which is linear within the spread of its origin and a log beyond."""

    median: float  # stands in for a missing value
    origin: float
    spread: float
    mean: float  # this and the scale are of the asinh
    scale: float


def typical_distance(values: Array, median: float) -> float:
    """From the median, among the values that differ from it: or 0, if none does."""
    distances = np.abs(values - median)
    return float(np.median(distances[distances > 0])) if distances.any() else 0.0


def fit_taming(values: Array) -> Taming:
    """From a sample with no NaN."""
    median = float(np.median(values))
    if values.min() >= 0 and np.quantile(values, 0.99) > 3 * median:
        # Skewed amounts go on a log scale, where their ratios are differences.
        origin, spread = 0.0, float(np.quantile(values[values > 0], 0.01))
    else:
        origin, spread = median, 3 * typical_distance(values, median) or 1.0
    tamed = np.arcsinh((values - origin) / spread)
    return Taming(median, origin, spread, float(tamed.mean()), float(tamed.std()) or 1.0)
