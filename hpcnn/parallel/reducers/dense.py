"""Summing a flat gradient over the ranks, each of which then updates a shard of the values.

A node has one copy of the values. Between nodes a bucket's gradient leaves during the backward
pass, and its new values return during the next forward pass, in the order in which that needs them.
"""

from collections.abc import Callable
from functools import partial

from hpcnn.autodiff.parameters import Cut, lines_of
from hpcnn.kernels import Array
from hpcnn.parallel.nodes import Nodes
from hpcnn.parallel.reducers.shards import Shard, TravellingShard
from hpcnn.system.arithmetic import as_slice


class Reducer:
    def __init__(
        self,
        nodes: Nodes,
        values: Array,
        spans: list[range],
        terms: int,
        is_narrow: bool,
        cut: Cut = lines_of,
    ) -> None:
        """The team shares `values`, and `spans` are its buckets. Each rank writes so many terms."""
        self._team, self.spans = nodes.team, spans if nodes.count > 1 else [range(values.size)]
        everyones = self._team.zeros(self._team.size * terms, values.size)
        self.gradients = everyones[self._team.rank * terms :][:terms]
        self.shards: list[Shard] = []
        for carried in (nodes.carried(span, cut) for span in self.spans):
            part = carried, values, everyones[:, as_slice(carried)]
            lane = nodes.lane
            self.shards.append(
                TravellingShard(*part, lane, is_narrow, cut) if lane else Shard(*part)
            )
        self._unsent = self._ready = len(self.spans)

    def on_complete(self, bucket: int) -> None:
        """This rank has written the gradient of this bucket, and of all later ones."""
        while self._unsent > bucket:
            self._unsent -= 1
            self._team.barrier()
            self.shards[self._unsent].send_gradient()

    def sums(self) -> list[Array]:
        """The whole gradient of each of this rank's shards."""
        self.on_complete(0)
        return [shard.gradient() for shard in self.shards]

    def update(
        self, update: Callable[[int, Array, Array], None], sums: list[Array] | None = None
    ) -> None:
        """`update` gets each shard's number, its values, and the terms of their gradient."""
        self.on_complete(0)
        shards, updated = self.shards, len(self.shards)

        def apply(number: int) -> None:
            gradient = sums[number] if sums else shards[number].terms()
            shards[number].update(partial(update, number), gradient)

        # The first bucket left last and is needed first. The others fill the wait for it.
        while updated > 1 and not shards[0].has_gradient():
            apply(updated := updated - 1)
        for number, shard in enumerate(shards):
            if number < updated:
                apply(number)
            shard.send_values()
        self._unsent, self._ready = len(shards), 0

    def before_use(self, bucket: int) -> None:
        """Wait for the new values of this bucket, and of all earlier ones."""
        while self._ready <= bucket:
            self.shards[self._ready].await_values()
            self._team.barrier()
            self._ready += 1

    def finish(self) -> None:
        self.before_use(len(self.shards) - 1)

    def fill_in(self, flat: Array) -> None:
        """Complete a team's buffer, in which each rank has written its own shards."""
        for shard in self.shards:
            shard.fill_in(flat)
        self._team.barrier()
