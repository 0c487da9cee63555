"""Prediction intervals by split conformal prediction.

A new row's error is as likely to fall in any of the n + 1 gaps between those of n validation rows.
So the k-th smallest of them is at least as large with the probability k / (n + 1).
"""

import math

import numpy as np

from hpcnn.data.target import Values
from hpcnn.errors import UserError
from hpcnn.formats.calibration import Calibration
from hpcnn.kernels import Array
from hpcnn.system.arithmetic import ceil_div

COVERAGES = (0.25, 0.5, 0.68, 0.75, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)  # which are exact
MOST_VALUES, LEAST_ROWS, MOST_ROWS = 1 << 21, 500, 100_000
LEAST_FLOOR = 1e-7  # for members that never differ


def _rank(coverage: float, rows: int) -> int:
    return max(math.ceil(coverage * (rows + 1) - 1e-9), 1)


class ErrorSample:
    """One rank's absolute errors on every so many of the validation rows."""

    def __init__(self, rows: int, targets: int) -> None:
        enough = min(max(MOST_VALUES // targets, LEAST_ROWS), MOST_ROWS)
        self._stride = ceil_div(rows, enough) | 1  # odd, so seldom in step with a cycle in the rows
        self._errors: list[Array] = []
        self._spreads: list[Array] = []

    def observe(self, first_row: int, outputs: Array, y: Array, spreads: Array | None) -> None:
        chosen = slice(-first_row % self._stride, None, self._stride)
        self._errors.append(np.abs(outputs[chosen] - y[chosen]))
        if spreads is not None:
            self._spreads.append(spreads[chosen].copy())

    @staticmethod
    def calibration(samples: "list[ErrorSample]") -> Calibration | None:
        if not (parts := [part for sample in samples for part in sample._errors]):
            return None
        errors, floors = np.concatenate(parts), None
        if parts := [part for sample in samples for part in sample._spreads]:
            spreads = np.concatenate(parts)
            # Members that happen to agree are not therefore right.
            floors = spreads.mean(0, float, keepdims=True).astype(np.float32) + LEAST_FLOOR
            errors /= spreads + floors
        rows, in_order = len(errors), errors.T.copy()
        in_order.sort()
        ranks = sorted({min(_rank(coverage, rows), rows) for coverage in (*COVERAGES, 1)})
        return Calibration(ranks, in_order.T[np.array(ranks) - 1], floors)


def error_at(calibration: Calibration, coverage: float) -> Array:
    """For each target, the error that this share of new rows stays within."""
    ranks, rows = [0, *calibration.ranks], calibration.ranks[-1]
    if (rank := _rank(coverage, rows)) > rows:
        needed = math.ceil(coverage / (1 - coverage) - 1e-6)
        raise UserError(
            f"an interval of {coverage:g} needs {needed:,} validation rows, "
            f"and this model was calibrated on {rows:,}"
        )
    # Between those that were kept, errors grow about as the logarithm of the share beyond them.
    depths = -np.log(rows + 1 - np.array([*ranks, rank]))
    place = np.interp(depths[-1], depths[:-1], range(len(ranks)))
    shares = np.maximum(1 - np.abs(np.arange(1, len(ranks)) - place), 0)
    return np.asarray(shares @ calibration.errors, np.float32)


def ends_of(target: Values, outputs: Array, half_widths: Array) -> tuple[Array, Array]:
    """In the data's own units. On a log scale, what stands in for 0 must cover 0 itself."""
    lower = target.decode(outputs - half_widths)
    if target.floors:
        lower[target.is_log & (lower <= np.multiply(target.floors, 1 + 1e-5))] = 0
    return lower, target.decode(outputs + half_widths)


def values_of(target: Values, stack: Array) -> dict[str, Array]:
    """From the outputs, and the half widths of any intervals."""
    values = {"prediction": target.decode(stack[0])}
    if len(stack) > 1:
        values["lower"], values["upper"] = ends_of(target, *stack)
    return values
