"""Summing the gradient of an embedding table, of which only the rows in use travel."""

import numpy as np

from hpcnn.autodiff.sparse import RowGradient, summed
from hpcnn.kernels import Array, cpu
from hpcnn.parallel.nodes import Nodes
from hpcnn.parallel.team import Mailbox
from hpcnn.parallel.world import World

BAND = 16  # rows with one owner. Bands are dealt round, since the rows in most use are neighbours


def _dealt(gradient: RowGradient, band: int, owners: int) -> list[RowGradient]:
    owner = (gradient.rows // band % owners).astype(np.uint16)
    order, edges = owner.argsort(kind="stable"), np.bincount(owner, minlength=owners).cumsum()
    rows, values = (np.split(part.take(order, axis=0), edges[:-1]) for part in gradient)
    return list(map(RowGradient, rows, values))


def _converted(gradient: RowGradient, dtype: type) -> RowGradient:
    if gradient.values.dtype == dtype:
        return gradient
    values: Array = np.empty(gradient.values.shape, dtype)
    cpu.add_up(gradient.values.ravel(), values)
    return RowGradient(gradient.rows, values)


class RowReducer:
    """A node has one copy of a table, and each row of it is updated by one lane's rank."""

    def __init__(self, nodes: Nodes, is_narrow: bool) -> None:
        self._nodes, self._wire = nodes, np.uint16 if is_narrow else np.float32
        self._mailbox = Mailbox(nodes.team)

    def sum(self, own: RowGradient) -> RowGradient:
        """Over all ranks, for the rows that this one updates."""
        nodes = self._nodes
        if nodes.team.size > 1:
            parts = _dealt(own, BAND, nodes.lanes)
            parts += [own.within(range(0))] * (nodes.team.size - nodes.lanes)
            sides = (self._mailbox.exchange(list(side)) for side in zip(*parts, strict=True))
            own = summed(cpu, [RowGradient(*sides)])
        return self._over_nodes(nodes.lane, own) if nodes.lane else own

    def _over_nodes(self, lane: World, own: RowGradient) -> RowGradient:
        """One node adds up each row. To gather every node's rows would grow with their number."""
        parts = _dealt(_converted(own, self._wire), BAND * self._nodes.lanes, lane.size)
        with lane.traffic.sending(sum(part.nbytes for part in parts) - parts[lane.rank].nbytes):
            parts = lane.comm.alltoall(parts)
        total = summed(cpu, [_converted(RowGradient.joined(parts), np.float32)])
        total = _converted(total, self._wire)
        with lane.traffic.sending(total.nbytes * (lane.size - 1)):
            return _converted(RowGradient.joined(lane.allgather(total)), np.float32)
