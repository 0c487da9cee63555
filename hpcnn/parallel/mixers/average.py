"""Pattern parallel training: the mean over all workers."""

from collections.abc import Mapping

from hpcnn.autodiff.sparse import union
from hpcnn.kernels import Array
from hpcnn.parallel.mixers.mixer import Mixer
from hpcnn.parallel.world import World


def average(peers: World, values: Array) -> None:
    peers.add_up(values)
    values /= peers.size


class Average(Mixer):
    def mix(self, touched: Mapping[str, Array]) -> None:
        average(self.peers, self.values)
        for name, table in self.tables.items():  # the copies of every other row are still equal
            with self.peers.traffic.sending(touched[name].nbytes):
                rows = self.peers.combine(touched[name], union)
            average(self.peers, values := table[rows])
            table[rows] = values
