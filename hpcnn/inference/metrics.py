"""Exact scores over rows that are spread among ranks and batches."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from hpcnn.data.target import Classes, Target, Values
from hpcnn.kernels import Array
from hpcnn.models.losses import Loss

Scores = dict[str, float]
RANKING = ("auc", "accuracy", "bleu")


def area_under_curve(margins: Array, positive: Array) -> float | None:
    """The chance that a positive row outscores a negative one, with ties counting half."""
    hits, misses = np.sort(margins[positive]), np.sort(margins[~positive])
    if not (len(hits) and len(misses)):
        return None
    beaten = sum(int(np.searchsorted(misses, hits, side).sum()) for side in ("left", "right"))
    return beaten / (2 * len(hits) * len(misses))


def _squares(values: Array) -> Array:
    """Each column's sum of them."""
    return np.asarray(np.einsum("ij,ij->j", values, values))


def _mean(values: Array) -> float | None:
    """Of those that are defined."""
    values = values[~np.isnan(values)]
    return float(values.mean()) if len(values) else None


def _defined(scores: Mapping[str, float | Array | None]) -> Scores:
    return {name: float(value) for name, value in scores.items() if value is not None}


@dataclass
class Tally:
    """Sums, never means, so that tallies add up whatever the sizes of their batches."""

    sums: dict[str, float | Array] = field(default_factory=dict)
    margins: list[Array] = field(default_factory=list)
    positive: list[Array] = field(default_factory=list)

    def _add(self, **sums: float | Array) -> None:
        for name, value in sums.items():
            self.sums[name] = self.sums.get(name, 0) + value

    def observe(self, outputs: Array, y: Array, target: Target, loss: Loss) -> None:
        self._add(rows=len(y), loss=loss.score(outputs, y))
        if isinstance(target, Values):
            exact = target.in_units(y)
            errors = target.in_units(outputs)
            errors -= exact
            self._add(errors=_squares(errors), y=exact.sum(axis=0), squares=_squares(exact))
            return
        self._add(right=int((outputs.argmax(axis=1) == y).sum()))
        if outputs.shape[1] == 2:
            self.margins.append(outputs[:, 1] - outputs[:, 0])
            self.positive.append(y == 1)

    def extend(self, later: "Tally") -> None:
        self._add(**later.sums)
        self.margins += later.margins
        self.positive += later.positive

    @staticmethod
    def merged(tallies: "list[Tally]") -> "Tally":
        total = Tally()
        for tally in tallies:
            total.extend(tally)
        return total

    def scores(self, target: Target) -> Scores:
        """In the label's own units. Those that the rows leave undefined are left out."""
        sums, rows = self.sums, self.sums.get("rows", 0)
        if not rows:
            return {}
        scores: dict[str, float | Array | None] = {"loss": sums["loss"] / rows}
        if isinstance(target, Classes):
            scores["accuracy"] = sums["right"] / rows
            if self.margins:
                scores["auc"] = area_under_curve(
                    *map(np.concatenate, (self.margins, self.positive))
                )
        else:
            each = self._by_target(target)
            scores["rmse"] = math.hypot(*each["rmse"] / math.sqrt(target.width))
            scores["r2"] = _mean(each["r2"])
        return _defined(scores)

    def _by_target(self, target: Values) -> dict[str, Array]:
        """With NaN where a score is undefined."""
        sums, rows = self.sums, self.sums["rows"]
        errors, spread = np.asarray(sums["errors"]), sums["squares"] - sums["y"] ** 2 / rows
        return {
            "rmse": np.sqrt(errors / rows) * target.units,
            "r2": 1 - errors / np.where(spread > 1e-9 * sums["squares"], spread, np.nan),
        }


@dataclass
class FullTally(Tally):
    """With the errors that `evaluate` adds to those of training, and with each target's own."""

    largest: Array | float = 0.0

    def observe(self, outputs: Array, y: Array, target: Target, loss: Loss) -> None:
        super().observe(outputs, y, target, loss)
        if isinstance(target, Values):
            errors = np.abs(target.in_units(outputs) - target.in_units(y))
            self._add(absolute=errors.sum(axis=0), sizes=np.abs(target.decode(y)).sum(axis=0))
            self.largest = np.maximum(self.largest, errors.max(axis=0, initial=0))

    def extend(self, later: Tally) -> None:
        super().extend(later)
        self.largest = np.maximum(self.largest, cast(FullTally, later).largest)

    def report(self, target: Target) -> dict[str, Any]:
        report: dict[str, Any] = self.scores(target)
        if not isinstance(target, Values):
            return report
        rows, sizes = self.sums["rows"], self.sums["sizes"]
        absolute = self.sums["absolute"] * target.units
        # Zeros come back from float32 as a rounding of the mean.
        is_zero = sizes <= 1e-6 * rows * np.abs(target.mean) * ~target.is_log
        each = self._by_target(target) | {
            "mae": absolute / rows,
            "relative_error": absolute / np.where(is_zero, np.nan, sizes),
            "max_error": self.largest * target.units,
        }
        means = {name: _mean(each[name]) for name in ("mae", "relative_error")}
        report |= _defined(means | {"max_error": each["max_error"].max()})
        if target.width > 1:
            report["targets"] = {
                name: {score: float(own[n]) for score, own in each.items() if not np.isnan(own[n])}
                for n, name in enumerate(target.names)
            }
        return report


def headline(scores: Scores) -> str | None:
    """The name of the score to show, if only one can be."""
    return next((name for name in (*RANKING, "r2", "rmse") if name in scores), None)
