"""A cheap model that answers what it can, before a costly one."""

import math
from typing import NamedTuple

import numpy as np

from hpcnn.data.rows import Rows
from hpcnn.errors import UserError
from hpcnn.inference.group import Group
from hpcnn.inference.model import Model
from hpcnn.kernels import Array
from hpcnn.models.losses import Loss


class Rule(NamedTuple):
    """A row is passed on if its doubt reaches the threshold."""

    threshold: float
    positive: int | None = None  # the class to look for; without one, the doubt is about any class

    def doubt(self, logits: Array) -> Array:
        """The lead of the positive class over the best other, or of the second over the first."""
        if self.positive is None:
            second, first = np.sort(logits, axis=1)[:, -2:].T
            return np.asarray(second - first)
        return np.asarray(
            logits[:, self.positive] - np.delete(logits, self.positive, 1).max(axis=1)
        )


def for_recall(logits: Array, y: Array, positive: int, recall: float) -> Rule:
    """A new positive is as likely to fall in any of the n + 1 gaps between those seen."""
    doubts = np.sort(Rule(0, positive).doubt(logits)[y == positive])
    return Rule(
        float(doubts[max(math.floor((1 - recall) * (len(doubts) + 1) + 1e-9) - 1, 0)]), positive
    )


def for_accuracy(logits: Array, y: Array, costly_is_right: Array, loss: float) -> Rule:
    """The cheap model answers its surest rows, until one takes the loss past the limit."""
    doubts = Rule(0).doubt(logits)
    order = np.argsort(doubts, kind="stable")
    lost = np.cumsum((costly_is_right.astype(int) - (logits.argmax(axis=1) == y))[order])
    beyond = np.flatnonzero(lost > loss * len(y))
    return Rule(float(doubts[order[beyond[0]]]) if len(beyond) else 1.0)


class Cascade(Group):
    def __init__(self, cheap: Model, costly: Model, rule: Rule) -> None:
        super().__init__([cheap, costly])
        self.cheap, self.costly, self.rule = cheap, costly, rule

    @property
    def loss(self) -> Loss:
        return self.cheap.loss

    def derivatives(self, rows: Rows) -> Array:
        raise UserError("a cascade has no Jacobian, but each of its members has")

    def outputs(self, rows: Rows) -> Array:
        outputs, (threshold, positive) = self.cheap.outputs(self.joint.rows_of(0, rows)), self.rule
        doubts = self.rule.doubt(outputs)
        if positive is not None:  # what is not passed on is rejected, however it leaned
            outputs[:, positive] -= np.maximum(doubts + 1e-3, 0)
        passed = np.flatnonzero(doubts >= threshold)
        outputs[passed] = self.costly.outputs(self.joint.rows_of(1, rows.select(passed)))
        return outputs
