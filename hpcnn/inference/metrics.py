"""Exact scores over rows that are spread among ranks and batches."""

import math
from dataclasses import dataclass, field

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
            errors = np.square(target.in_units(outputs) - exact).sum(axis=0)
            self._add(errors=errors, y=exact.sum(axis=0), squares=np.square(exact).sum(axis=0))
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
            errors = np.asarray(sums["errors"])
            spread = np.asarray(sums["squares"] - sums["y"] ** 2 / rows)
            varies = spread > 1e-9 * sums["squares"]
            scores["rmse"] = math.hypot(*np.sqrt(errors / rows / len(errors)) * target.units)
            if varies.any():
                scores["r2"] = 1 - (errors[varies] / spread[varies]).mean()
        return {name: float(value) for name, value in scores.items() if value is not None}


def headline(scores: Scores) -> str | None:
    """The name of the score to show, if only one can be."""
    return next((name for name in (*RANKING, "r2", "rmse") if name in scores), None)


def merit(scores: Scores) -> tuple[float, float]:
    """Orders models: by AUC, accuracy or BLEU, and then by loss."""
    return next((scores[name] for name in RANKING if name in scores), 0), -scores["loss"]
