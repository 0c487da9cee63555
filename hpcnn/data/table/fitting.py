"""Measuring a column of numbers or of times on the training rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hpcnn.data.scaling import Z_LIMIT, fit_taming
from hpcnn.data.table.cells import Cells
from hpcnn.data.table.columns import DAY, Number
from hpcnn.kernels import Array

MOST_RAMPS, ALL_RAMPS, ROWS_A_RAMP = 48, 512, 256
DATE_MARGIN = 0.01  # in deviations, so that a date beyond the range can still be told
HORIZON = 0.25  # likewise: how far ahead the chances of classes return to those of the whole past


class Steps(NamedTuple):
    """How many parts a number's range is cut into, and whether they are ids in place of ramps."""

    parts: int
    embedded: bool


def ramp_count(rows: int, number_columns: int, most: int | None = None) -> int:
    most = MOST_RAMPS if most is None else most
    return min(most, rows // ROWS_A_RAMP, ALL_RAMPS // max(number_columns, 1))


def _quantiles(values: Array, parts: int) -> list[float]:
    """Those in which a value that is very common, such as 0, does not crowd out the rest."""
    distinct, counts = np.unique(values, return_counts=True)
    weights = np.cumsum(np.sqrt(counts))
    places = np.searchsorted(weights, np.linspace(0, weights[-1], parts + 1))
    return list(np.unique(distinct[places]).tolist())


def _fit_values(name: str, values: Array, steps: Steps) -> Number | str:
    """The encoding, or why there is none."""
    missing = np.isnan(values)
    values = values[~missing]
    if not len(values) or (values.min() == values.max() and not missing.any()):
        return "constant" if len(values) else "empty"
    parts = max(steps.parts, 4 * steps.embedded)
    knots = _quantiles(values, parts) if parts > 2 else []
    return Number(
        name,
        *fit_taming(values),
        knots if len(knots) > 3 and not steps.embedded else [],
        bool(missing.any()),
        edges=knots[:-1] if steps.embedded else None,
        is_flag=bool(((values == 0) | (values == 1)).all()),
    )


def fit_number(name: str, sample: Sequence[Cells], kept: Array, steps: Steps) -> Number | str:
    """From the sample's rows that are `kept` for training."""
    values = np.concatenate([cells.numbers(name, is_flag=True) for cells in sample])
    number = _fit_values(name, values[kept], steps)
    if isinstance(number, Number) and any(cells.notation.mark_of(name) == "," for cells in sample):
        return replace(number, had_commas=True)
    return number


def fit_time(
    name: str, sample: Sequence[Cells], kept: Array, steps: Steps, has_classes: bool
) -> Number | str:
    day_order = next((c.notation.orders[name] for c in sample if name in c.notation.orders), None)
    values = np.concatenate([cells.times(name, day_order) for cells in sample])[kept]
    number = _fit_values(name, values, steps)
    if isinstance(number, str):
        return number
    values = values[~np.isnan(values)]
    daily = [DAY] if (values % DAY).any() else []
    periods = tuple(t for t in (*daily, 7 * DAY, 365.2425 * DAY) if np.ptp(values) > t)
    # Nearly all new rows are later than these, and a network that extrapolates is overconfident.
    ends = np.array([values.min(), values.max()])
    tamed = (np.arcsinh((ends - number.origin) / number.spread) - number.mean) / number.scale
    margins = np.array([-DATE_MARGIN, HORIZON if has_classes else DATE_MARGIN])
    limits = np.clip(tamed + margins, -Z_LIMIT, Z_LIMIT).tolist()
    return replace(number, is_time=True, periods=periods, day_order=day_order, limits=limits)
