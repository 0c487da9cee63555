"""The encoding of an array: each variable is standardised, or tamed where that would not do."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcnn.data.conversion import as_rows, dense
from hpcnn.data.gaps import SENTINELS, are_sentinels, with_gaps
from hpcnn.data.named_arrays import NamedArray, fits, listed, side_by_side, value_names
from hpcnn.data.rows import Expansion
from hpcnn.data.sampling import EvenSample
from hpcnn.data.scaling import Z_LIMIT, fit_taming, moments, typical_distance
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu

WILD = 4.5  # a deviation of so many typical distances is three times a normal distribution's
FLOAT32_EPSILON, FLOAT32_RANGE = 2.0**-24, 1e30


class WrongShape(UserError):
    def __str__(self) -> str:
        return str(self.args[0])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.args[1])


@dataclass(frozen=True)
class ArrayFeatures:
    """(x - mean) / scale, with NaN as the mean. Short lists repeat, as for an image's channels."""

    shape: list[int]
    mean: list[float]
    scale: list[float]
    tamed: Sequence[Sequence[float]] = ()  # a variable's place, and the Taming that it has instead
    missing: Sequence[str] = ()
    is_float32: bool = False  # whether that type held all the training values
    arrays: Sequence[NamedArray] = ()  # that make up x in a file, unless that is just x

    @cached_property
    def width(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def expansion(self) -> Expansion:
        return Expansion(self.width)

    @property
    def vocabularies(self) -> list[int]:
        return []

    @property
    def origins(self) -> tuple[list[str], list[str]]:
        """The raw column behind each column of x, and of the ids."""
        return value_names(self.arrays) or list(map(str, range(self.width))), []

    def describe(self) -> list[str]:
        if not self.arrays:
            return []
        names, scales = self.origins[0], np.resize(self.scale, self.width)
        unused = [names[place] for place in np.flatnonzero(scales == 0)]
        told = f"; constant, and so not used: {', '.join(unused[:8])}{', ...' * (len(unused) > 8)}"
        return [f"inputs: {listed(self.arrays)}{told * bool(unused)}"]

    def gathered(self, x: Any) -> Any:
        """From anything that has the model's arrays by name. All else is returned as it is."""
        if not hasattr(x, "keys") or hasattr(x, "tocsr"):
            return x
        if not self.arrays:
            return x["x"] if "x" in x and not hasattr(x, "columns") else x
        parts: list[Array] = []
        for array in self.arrays:
            if array.name not in x:
                raise UserError(f"x has no array {array.name!r}: it needs {listed(self.arrays)}")
            parts.append(part := dense(as_rows(x[array.name]), array.name))
            if not (part.ndim and len(part) == len(parts[0]) and fits(part.shape[1:], array.shape)):
                raise UserError(
                    f"x needs as many rows of each of {listed(self.arrays)}, but {array.name!r} "
                    f"has the shape {part.shape}"
                )
        return side_by_side(parts)

    @cached_property
    def tamed_places(self) -> Array:
        return np.array([place for place, *_ in self.tamed], np.int64)

    @cached_property
    def tamings(self) -> Array:
        """A row for each tamed variable: the fields of a Taming, and the limit of the result."""
        return np.array([(*taming, Z_LIMIT) for _, *taming in self.tamed], float).reshape(-1, 6)

    @cached_property
    def mean_and_gain(self) -> tuple[Array, Array]:
        """Of each variable. A tamed one has the gain 0, as has one with the scale 0."""
        mean, scale = np.resize(self.mean, self.width), np.resize(self.scale, self.width)
        gain = np.divide(1, scale, out=np.zeros(self.width), where=scale > 0)
        gain[self.tamed_places] = 0
        return mean, gain

    @cached_property
    def float32_error(self) -> float:
        """By how many deviations rounding x to float32 could move an input."""
        _, origin, spread, *_ = self.tamings.T
        centre, size = np.r_[self.mean, origin], np.r_[self.scale, spread]
        size = np.where(size > 0, size, np.abs(centre) + 1)
        if not ((size > 1 / FLOAT32_RANGE) & (size < FLOAT32_RANGE)).all():
            return math.inf
        return float(FLOAT32_EPSILON * (np.abs(centre) / size).max())

    @cached_property
    def _float32_mean_and_gain(self) -> tuple[Array, Array]:
        mean, gain = self.mean_and_gain
        return mean.astype(np.float32), gain.astype(np.float32)

    def _check(self, x: Array) -> None:
        if x.ndim < 1 or not fits(x.shape[1:], self.shape):
            is_flat = sum(side != 1 for side in self.shape) < 2
            wanted = f"{self.width} numbers" if is_flat else f"shape {tuple(self.shape)}"
            raise WrongShape(
                f"the model takes rows of {wanted}, but x has the shape {x.shape}", x.shape
            )

    def encode(self, x: Array) -> Array:
        self._check(x)
        x = with_gaps(x.reshape(len(x), self.width), self.missing)
        if np.can_cast(x.dtype, np.float32) and self.float32_error < 1e-6:
            values, (mean, gain) = np.ascontiguousarray(x, np.float32), self._float32_mean_and_gain
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                centred = x - self.mean_and_gain[0]
                centred *= self.mean_and_gain[1]
                values = centred.astype(np.float32, order="C")
            mean, gain = np.zeros(self.width, np.float32), np.ones(self.width, np.float32)
        encoded = np.empty(x.shape, np.float32)
        if not cpu.standardise(values, mean, gain, encoded):
            raise UserError("x holds an infinite value")
        if self.tamed:
            self._tame(x, encoded)
        return encoded

    def _tame(self, x: Array, encoded: Array) -> None:
        columns = np.ascontiguousarray(x[:, self.tamed_places].T, np.float64)
        if np.isinf(columns).any():
            raise UserError("x holds an infinite value")
        slots = np.full((len(columns), 3), self.width)
        slots[:, 0] = self.tamed_places
        no_knots = np.empty(0), np.zeros(len(columns) + 1, np.int64)
        cpu.encode_numbers(list(columns), self.tamings, *no_knots, slots, encoded)


def _robust(sample: Array, scale: Array) -> tuple[Array, list[list[float]]]:
    """The scales, and the tamings of those variables whose outliers would flatten the rest."""
    scale, tamed, columns = scale.copy(), [], np.sort(sample.T.astype(np.float64), axis=1)
    counts = np.count_nonzero(~np.isnan(columns), axis=1)  # NaN is sorted last
    ranks = (np.maximum(counts - 1, 0)[:, None] * np.linspace(0, 1, 5)).astype(int)
    low, lower, median, upper, high = np.take_along_axis(columns, ranks, axis=1).T
    has_sentinel = np.isin(low, SENTINELS) | np.isin(high, SENTINELS)
    # The quartiles clear most variables at once.
    is_plain = (scale <= WILD * np.minimum(median - lower, upper - median)) & ~has_sentinel
    for place in np.flatnonzero(~is_plain & (low < high)).tolist():
        values = columns[place, : counts[place]]
        values = values[~are_sentinels(values)] if has_sentinel[place] else values
        distance = typical_distance(values, values[len(values) // 2])
        if scale[place] > WILD * distance > 0:
            tamed.append([place, *fit_taming(values)])
        else:  # a variable that is seldom anything but its median must not then be huge
            scale[place] = max(scale[place], distance / Z_LIMIT)
    return scale, tamed


def fit_array(
    shape: Sequence[int], chunks: Iterable[Array], rows: int, scaling: str
) -> tuple[list[float], list[float], Sequence[Sequence[float]]]:
    """The means, scales and tamings, from so many training rows."""
    width = math.prod(shape)
    sample = EvenSample(rows, width)
    if scaling == "channels" and len(shape) == 3:
        width = shape[-1]
    elif scaling == "pooled" or (scaling != "variables" and len(shape) > 1):
        width = 1
    with np.errstate(invalid="ignore", over="ignore"):
        found = moments(chunk.reshape(-1, width) for chunk in sample.drawn_from(chunks))
    if not np.isfinite(found.mean + found.deviation).all():
        raise UserError("x holds an infinite value")
    if scaling == "none":
        return [0.0], [1.0], ()
    if scaling != "variables":
        return found.mean.tolist(), found.scale.tolist(), ()
    # A constant keeps the scale 0, since nothing is learned about its other values.
    scale, tamed = _robust(sample.rows.reshape(-1, width), found.deviation)
    return found.mean.tolist(), scale.tolist(), tamed or ()
