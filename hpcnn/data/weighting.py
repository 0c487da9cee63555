"""Row and class weights, scaled to a mean of 1 so that they leave the learning rate alone."""

import numpy as np

from hpcnn.data.rows import Dataset, Rows
from hpcnn.data.source import CHUNK_VALUES
from hpcnn.data.target import Classes, Target
from hpcnn.errors import UserError
from hpcnn.kernels import Array


def _asked_for(target: Classes, text: str, totals: Array) -> Array:
    if text.lower() == "balanced":
        return np.asarray(1 / np.where(totals > 0, totals, np.inf))
    factors = np.ones(target.width)
    for item in text.split(","):
        label, _, weight = item.rpartition("=")
        if not (label and weight.strip().replace(".", "", 1).isdecimal()):
            raise UserError(f"--class-weight must be balanced or LABEL=WEIGHT,..., not {text!r}")
        factors[target.numbers([label])] = float(weight)
    return factors


def weight_factors(train: Rows, target: Target, class_weight: str | None) -> list[float] | None:
    """What a row's own weight is multiplied by: one factor for each class, or one for all rows."""
    if class_weight and isinstance(target, Classes):
        totals = np.zeros(target.width)
        for start in range(0, train.size, CHUNK_VALUES):
            rows = train.select(slice(start, start + CHUNK_VALUES))
            totals += np.bincount(np.asarray(rows.y), rows.weights, target.width)
        factors = _asked_for(target, class_weight, totals)
    elif class_weight:
        raise UserError("--class-weight needs classes, and this is a regression")
    elif train.weights is not None:
        totals, factors = np.array([train.weights.sum(dtype=np.float64)]), np.ones(1)
    else:
        return None
    if not totals @ factors > 0:
        raise UserError("every training row has a weight of zero")
    return [float(factor) for factor in factors * train.size / (totals @ factors)]


class Weighted:
    def __init__(self, rows: Dataset, factors: list[float]) -> None:
        self._rows, self._factors = rows, np.array(factors, np.float32)

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, indices: Array) -> Rows:
        rows = self._rows.take(indices)
        factors = self._factors[rows.y] if len(self._factors) > 1 else self._factors
        return rows._replace(weights=factors if rows.weights is None else rows.weights * factors)
