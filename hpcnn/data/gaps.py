"""Values that stand for no value: those that --missing names, and those that usually do."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from hpcnn.errors import UserError
from hpcnn.kernels import Array

_NINES = [*(10.0**digits - 1 for digits in range(2, 8)), 99.9, 99.99, 999.9, 999.99, 9999.9]
_FILLS = [999.25, 32767, 32768, 65535, 2**31 - 1, 2**31, 1e20, 1e30, 9.96921e36, 3.4028235e38]


def _in_either_precision(numbers: Sequence[float]) -> Array:
    """-999.9 is another number once a file has stored it as a float32."""
    with np.errstate(over="ignore"):
        return np.union1d(numbers, np.array(numbers, np.float32))


SENTINELS = _in_either_precision([sign * size for size in _NINES + _FILLS for sign in (1, -1)])


@cache
def _numbers_among(missing: tuple[str, ...]) -> Array:
    numbers = []
    for text in missing:
        with suppress(ValueError):
            numbers.append(float(text))
    return _in_either_precision(numbers)


def gap_numbers(missing: Sequence[str]) -> Array:
    """Those of the values in --missing that are numbers."""
    return _numbers_among(tuple(missing))


def joined(*lists: Sequence[str]) -> Sequence[str]:
    return list(dict.fromkeys(value for missing in lists for value in missing)) or ()


def label_gaps(y: np.ma.MaskedArray[Any, Any], missing: Sequence[str]) -> Array:
    """Which labels are masked, NaN, or in `missing`."""
    values, gaps = np.asarray(y), np.ma.getmaskarray(y)
    if values.dtype.kind == "f":
        gaps = gaps | np.isnan(values)
    if missing:
        gaps = gaps | np.isin(values, gap_numbers(missing) if y.dtype.kind in "uif" else missing)
    return gaps


def never_filled(
    blocks: Iterable[np.ma.MaskedArray[Any, Any]], missing: Sequence[str]
) -> list[int]:
    """The places in a row of labels that are a gap in every row, as land is in an ocean's field."""
    always: Any = np.True_
    for y in blocks:
        always = always & label_gaps(y, missing).reshape(len(y), -1).all(axis=0)
        if not always.any():
            break
    return [] if always.all() else np.flatnonzero(always).tolist()


def without_blanks(
    y: np.ma.MaskedArray[Any, Any], blanks: Sequence[int]
) -> np.ma.MaskedArray[Any, Any]:
    if not blanks:
        return y
    y = y.reshape(len(y), -1)
    return y[:, np.isin(np.arange(y.shape[1]), blanks, invert=True)]


def with_gaps(values: Array, missing: Sequence[str]) -> Array:
    """With NaN in place of each number in `missing`."""
    return np.where(np.isin(values, gap_numbers(missing)), np.nan, values) if missing else values


def are_sentinels(values: Array) -> Array:
    """Which of a variable's values are a -9999 or the like, far outside all the others."""
    is_sentinel = np.isin(values, SENTINELS)
    rest = values[~is_sentinel]
    if len(rest) == len(values) or not len(rest) or not (span := np.ptp(rest)):
        return np.zeros_like(is_sentinel)
    is_far = (values < rest.min() - 3 * span) | (values > rest.max() + 3 * span)
    has_wrong_sign = (values < 0) & (rest.min() >= 0)
    is_odd = is_sentinel & (is_far | has_wrong_sign)
    # One that is far commoner than any other value stands out even where it is near them.
    low, high = np.quantile(rest, [0.05, 0.95])
    in_tails = is_sentinel & (np.abs(values) >= 999) & ((values < low) | (values > high))
    if np.count_nonzero(in_tails) >= 5 * np.unique(rest, return_counts=True)[1].max():
        is_odd |= in_tails
    return np.asarray(is_odd)


def ask_about(name: str, sentinel: float) -> UserError:
    return UserError(
        f"{name} holds {sentinel:.7g}, far from its other values: give --missing "
        f"{sentinel:.7g} if that marks a gap, or --missing '' if it is a real value"
    )
