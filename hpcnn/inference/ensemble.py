"""Several models that answer together."""

from collections.abc import Sequence

import numpy as np

from hpcnn.data.rows import Rows
from hpcnn.data.target import Classes, rescaled
from hpcnn.errors import UserError
from hpcnn.inference.group import Group
from hpcnn.inference.jacobian import decoding_slopes
from hpcnn.inference.model import Model
from hpcnn.kernels import Array
from hpcnn.models.losses import Loss

TINY = 1e-37


class Ensemble(Group):
    """The mean of the members' probabilities or values, or their majority."""

    def __init__(
        self, members: Sequence[Model], combine: str = "mean", has_one_loss: bool = True
    ) -> None:
        super().__init__(members)
        self._has_one_loss, self._votes = has_one_loss, combine == "vote"
        if self._votes and not isinstance(self.encoding.target, Classes):
            raise UserError("--combine vote needs classes, and these models predict numbers")

    @property
    def loss(self) -> Loss:
        return self.members[0].loss if self._has_one_loss else Loss(None)

    def _outputs_of(self, member: Model, own: Rows) -> Array:
        return rescaled(member.outputs(own), member.encoding.target, self.encoding.target)

    def _each(self, rows: Rows) -> list[Array]:
        return [self._outputs_of(*pair) for pair in self._members_and_rows(rows)]

    def outputs_and_spreads(self, rows: Rows) -> tuple[Array, Array | None]:
        if isinstance(self.encoding.target, Classes):
            return self.outputs(rows), None
        found = np.array(self._each(rows))
        return found.mean(axis=0), found.std(axis=0)

    def derivatives(self, rows: Rows) -> Array:
        """The mean is taken of the outputs, which may be logarithms."""
        if self._votes:
            raise UserError("a vote has no Jacobian: combine the members by their mean")
        target = self.encoding.target

        def of_outputs(member: Model, own: Rows) -> Array:
            slopes = decoding_slopes(target, self._outputs_of(member, own))
            return np.asarray(member.derivatives(own) / slopes)

        total = np.zeros((rows.size, target.width, len(self.input_names)))
        total = self._add_up(total, rows, of_outputs)
        total *= decoding_slopes(target, self.outputs(rows)) / len(self.members)
        return total

    def outputs(self, rows: Rows) -> Array:
        target, found = self.encoding.target, self._each(rows)
        if not isinstance(target, Classes):
            return np.asarray(np.mean(found, axis=0))
        probabilities: Array = np.mean([target.probabilities(logits) for logits in found], axis=0)
        if self._votes:  # the mean counts as one more vote, which can only break ties
            for logits in found:
                probabilities[np.arange(rows.size), logits.argmax(axis=1)] += 1
            probabilities /= len(found) + 1
        return np.asarray(np.log(probabilities + TINY))
