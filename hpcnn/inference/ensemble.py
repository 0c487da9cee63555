"""Several models that answer together."""

from collections.abc import Sequence

import numpy as np

from hpcnn.data.joint import Joint
from hpcnn.data.rows import Rows
from hpcnn.data.target import Classes, rescaled
from hpcnn.errors import UserError
from hpcnn.inference.model import Model
from hpcnn.kernels import Array
from hpcnn.models.losses import Loss

TINY = 1e-37


class Ensemble(Model):
    """The mean of the members' probabilities or values, or their majority."""

    def __init__(
        self, members: Sequence[Model], combine: str = "mean", has_one_loss: bool = True
    ) -> None:
        self._has_one_loss = has_one_loss
        self.members, self._votes = members, combine == "vote"
        self._joint = Joint([member.encoding for member in members])
        self.encoding = self._joint.encoding
        if self._votes and not isinstance(self.encoding.target, Classes):
            raise UserError("--combine vote needs classes, and these models predict numbers")

    @property
    def loss(self) -> Loss:
        return self.members[0].loss if self._has_one_loss else Loss(None)

    def outputs(self, rows: Rows) -> Array:
        target = self.encoding.target
        found = [
            rescaled(
                member.outputs(self._joint.rows_of(number, rows)), member.encoding.target, target
            )
            for number, member in enumerate(self.members)
        ]
        if not isinstance(target, Classes):
            return np.asarray(np.mean(found, axis=0))
        probabilities: Array = np.mean([target.probabilities(logits) for logits in found], axis=0)
        if self._votes:  # the mean counts as one more vote, which can only break ties
            for logits in found:
                probabilities[np.arange(rows.size), logits.argmax(axis=1)] += 1
            probabilities /= len(found) + 1
        return np.asarray(np.log(probabilities + TINY))
