"""A world as teams that share memory, joined by lanes of messages.

Lane k has the k-th rank of every team, and carries the k-th part of whatever the teams exchange.
So the bytes that leave a node do not depend on how many ranks it has.
"""

from contextlib import ExitStack

import numpy as np

from hpcnn.autodiff.parameters import Cut, lines_of
from hpcnn.kernels import Array
from hpcnn.kernels.workspace import Workspace
from hpcnn.parallel.team import Team
from hpcnn.parallel.world import World


class Nodes(ExitStack):
    def __init__(self, world: World, team: Team) -> None:
        super().__init__()
        self.world, self.team, self.count, self.lanes = world, team, 1, team.size
        self.lane: World | None = None  # also None for the ranks beyond the smallest team's size
        self._workspace, self._turn = Workspace(team), 0
        if team.size < world.size:
            self.count, self.lanes = round(world.sum(team.is_leader)), round(world.min(team.size))
            leader = team.world.broadcast(world.rank)
            lane = self.enter_context(world.split(min(team.rank, self.lanes), leader))
            self.lane = lane if team.rank < self.lanes else None

    def carried(self, span: range, cut: Cut = lines_of) -> range:
        """This rank's part of a span of a flat buffer."""
        return cut(span, self.lanes, self.team.rank) if self.team.rank < self.lanes else span[:0]

    def add_up(self, values: Array) -> None:
        """Replace a short vector by its sum over all ranks."""
        team, terms = self.team, values[None]
        if team.size > 1:
            self._turn ^= 1  # a slow rank may still be reading the last ones
            shape = team.size + 1, values.nbytes // 4
            terms = self._workspace.array(self._turn, shape).view(values.dtype)
            terms[team.rank] = values
            team.barrier()
            if self.count == 1 or team.is_leader:
                np.add.reduce(terms[:-1], out=values)
        if self.count > 1:
            if self.lane and team.is_leader:
                self.lane.add_up(values)
                terms[-1] = values
            team.barrier()
            values[...] = terms[-1]
