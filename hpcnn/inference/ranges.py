"""Which inputs lie outside the range that a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcnn.inference.variables import Variable
from hpcnn.kernels import Array

ROUNDING = 1e-5  # another processor or dtype may encode the same value so much otherwise
MOST_NAMED = 10


class Range:
    """It compares encoded values, which rise with the raw ones. A gap is never outside."""

    def __init__(self, variables: Sequence[Variable], extent: Array) -> None:
        # A number that is only put in bins has no such value.
        self._has_value = np.array([bool(variable.plain) for variable in variables], bool)
        self._columns = np.array([v.plain.start * bool(v.plain) for v in variables], np.int64)
        low, high = extent[:, self._columns]
        margin = np.where(self._has_value, ROUNDING * np.maximum(-low, high), np.inf)
        self._low, self._high = low - margin, high + margin

    def outside(self, x: Array) -> Array:
        """[rows, variables]."""
        is_all = np.array_equal(self._columns, np.arange(x.shape[1]))
        values = x if is_all else x[:, self._columns]
        return np.asarray((values < self._low) | (values > self._high))


@dataclass
class Strays:
    """Counts of the rows that lie outside."""

    rows: int = 0  # all that were looked at
    outside: int = 0
    by_input: Array | int = 0

    @staticmethod
    def among(outside: Array) -> "Strays":
        strays = outside[outside.any(axis=1)]
        return Strays(len(outside), len(strays), strays.sum(axis=0))

    def add(self, other: "Strays") -> None:
        self.rows, self.outside = self.rows + other.rows, self.outside + other.outside
        self.by_input = self.by_input + other.by_input

    def describe(self, names: Sequence[str]) -> str:
        counts = np.asarray(self.by_input)
        worst = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        shown = ", ".join(f"{names[place]} ({counts[place]:,})" for place in worst[:MOST_NAMED])
        more = f" and {len(worst) - MOST_NAMED:,} more inputs" * (len(worst) > MOST_NAMED)
        verb = "lies" if self.outside == 1 else "lie"
        return (
            f"{self.outside:,} of {self.rows:,} rows {verb} outside the training range, "
            f"in {shown}{more}"
        )
