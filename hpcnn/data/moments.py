"""Means and spreads of columns that arrive in chunks."""

from collections.abc import Iterable

import numpy as np

from hpcnn.kernels import Array


def standardisation(chunks: Iterable[Array], pooled: bool = False) -> tuple[Array, Array]:
    """Each column's mean and standard deviation, or one of each for all. NaN is left out.

    A constant column gets the deviation 1.
    """
    origin = None
    count = total = squares = np.zeros(1)
    for chunk in chunks:
        if not len(chunk):
            continue
        values = chunk.astype(np.float64).reshape(-1, 1 if pooled else chunk.shape[1])
        if origin is None:
            # Sums about a typical value keep their digits when the mean dwarfs the spread.
            origin = np.nan_to_num(np.fmin.reduce(values[:1024], axis=0))
        values -= origin
        count = count + len(values)
        if chunk.dtype.kind == "f" and (missing := np.isnan(values)).any():
            values[missing] = 0
            count = count - missing.sum(axis=0)
        total, squares = total + values.sum(axis=0), squares + np.einsum("ij,ij->j", values, values)
    mean = total / np.maximum(count, 1)
    deviation = np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
    return mean + (0 if origin is None else origin), np.where(deviation > 0, deviation, 1.0)
