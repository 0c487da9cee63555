"""The part of a bucket of the weights that one rank updates, and its trip between the nodes."""

from collections.abc import Callable

import numpy as np

from hpcnn.autodiff.parameters import Cut
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu
from hpcnn.parallel.in_flight import InFlight
from hpcnn.parallel.startup import MPI
from hpcnn.parallel.world import MOST_VALUES, World
from hpcnn.system.arithmetic import as_slice

Update = Callable[[Array, Array], None]
"""Changes some values in place, given the terms of their gradient."""


def check_message(size: int) -> None:
    if size > MOST_VALUES:
        raise UserError(f"{size:,} parameters are too many for one message: use --strategy cannon")


class Shard:
    """On one node the terms of its gradient are read where the ranks wrote them."""

    def __init__(self, span: range, values: Array, terms: Array) -> None:
        self.span, self._values, self._terms = span, values[as_slice(span)], terms
        self._sum: Array | None = None

    def send_gradient(self) -> None:
        pass

    def has_gradient(self) -> bool:
        return True

    def terms(self) -> Array:
        return self._terms

    def gradient(self) -> Array:
        """The sum of the terms, for those who must see it before the update."""
        if self._sum is None:
            self._sum = cpu.empty(len(self.span))
        cpu.add_up(self.terms(), self._sum)
        return self._sum

    def update(self, update: Update, gradient: Array) -> None:
        update(self._values, gradient)

    def send_values(self) -> None:
        pass

    def await_values(self) -> None:
        pass

    def fill_in(self, flat: Array) -> None:
        """From each node's own shard of any flat buffer, give this node all of the lane's."""


class TravellingShard(Shard):
    """A lane's part of a bucket has a shard for each node: a reduce-scatter, and an all-gather.

    Narrow messages are bf16. The values then return as their rounded change, which every node adds
    alike, so that the weights keep all their bits.
    """

    def __init__(
        self, carried: range, values: Array, terms: Array, lane: World, is_narrow: bool, cut: Cut
    ) -> None:
        check_message(len(carried))
        spans = [cut(carried, lane.size, node) for node in range(lane.size)]
        own, wire = spans[lane.rank], np.uint16 if is_narrow else np.float32
        super().__init__(own, values, np.empty((lane.size, len(own)), wire))
        self._lane, self._in_flight, self._is_narrow = lane, InFlight(lane), is_narrow
        self._carried, self._all_values = as_slice(carried), values[as_slice(carried)]
        sizes, starts = [len(s) for s in spans], [s.start - carried.start for s in spans]
        self._places, self._own = (
            (sizes, starts),
            slice(starts[lane.rank], own.stop - carried.start),
        )
        self._ranks_terms, self._needs_sum = terms, is_narrow or len(terms) > 1
        self._outbox = np.empty(len(carried), wire) if self._needs_sum else terms[0]
        self._own_change, self._change = self._outbox[self._own], cpu.empty(len(own) * is_narrow)
        # Nothing goes to the rank itself: MPICH would hold back the rest until it had copied that.
        others = np.arange(lane.size) != lane.rank
        self._sent = [self._outbox, (others * sizes, starts)]
        self._received = [self._terms, (others * len(own), np.arange(lane.size) * len(own))]

    def send_gradient(self) -> None:
        terms, own = self._ranks_terms, self._own
        for part in (slice(own.start), slice(own.stop, None)) if self._needs_sum else ():
            cpu.add_up(terms[:, part], self._outbox[part])
        cpu.add_up(terms[:, own], self._terms[self._lane.rank])
        request = self._lane.comm.Ialltoallv(self._sent, self._received)
        self._in_flight.add(self._outbox.nbytes - self._own_change.nbytes, request)

    def has_gradient(self) -> bool:
        return self._in_flight.has_arrived()

    def terms(self) -> Array:
        self._in_flight.wait()
        return self._terms

    def update(self, update: Update, gradient: Array) -> None:
        if not self._is_narrow:
            return super().update(update, gradient)
        cpu.add_up(self._values, self._change)
        update(self._change, gradient)
        cpu.combine("subtract", self._change, self._values, self._change)
        return cpu.add_up(self._change, self._own_change)

    def send_values(self) -> None:
        message = self._outbox if self._is_narrow else self._all_values
        request = self._lane.comm.Iallgatherv(MPI.IN_PLACE, [message, self._places])
        self._in_flight.add(self._own_change.nbytes * (self._lane.size - 1), request)

    def await_values(self) -> None:
        self._in_flight.wait()
        if self._is_narrow:
            cpu.add_up(self._outbox, self._all_values, True)

    def fill_in(self, flat: Array) -> None:
        self._lane.comm.Allgatherv(MPI.IN_PLACE, [flat[self._carried], self._places])
