"""What ensembles and cascades share: members that may each have their own encoding."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from hpcnn.data.joint import Joint
from hpcnn.data.rows import Rows
from hpcnn.inference.model import Model
from hpcnn.inference.variables import joint_names, places_among
from hpcnn.kernels import Array


class Group(Model):
    def __init__(self, members: Sequence[Model]) -> None:
        self.members, self.joint = members, Joint([member.encoding for member in members])
        self.encoding, self.precision = self.joint.encoding, members[0].precision
        self.knows_range = all(member.knows_range for member in members)

    @cached_property
    def input_names(self) -> list[str]:
        return joint_names(self.encoding.features, [one.input_names for one in self.members])

    def _members_and_rows(self, rows: Rows) -> Iterator[tuple[Model, Rows]]:
        return ((one, self.joint.rows_of(n, rows)) for n, one in enumerate(self.members))

    def _add_up(self, total: Array, rows: Rows, term: Callable[[Model, Rows], Array]) -> Array:
        """The last axis of each member's term has its own inputs, and that of the total has all."""
        for member, own in self._members_and_rows(rows):
            if member.input_names == self.input_names:
                total += term(member, own)
            else:
                total[..., places_among(self.input_names, member.input_names)] += term(member, own)
        return total

    def outside(self, rows: Rows) -> Array:
        """Of any member's range."""
        none = np.zeros((rows.size, len(self.input_names)), bool)
        return self._add_up(none, rows, lambda member, own: member.outside(own))
