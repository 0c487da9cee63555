"""The prices of computing and of messages, and the time that they make of a load."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpcnn.planning.counts import Load, Messages, Sharing, Work

TYPICAL_PRICES = Work(4e-5, 3e-6, 2e-11, 2e-10, 8e-10, 7e-10)  # seconds, on one AVX2 core
SHARING_PRICES = Sharing(3e-10, 3e-6)


class Link(NamedTuple):
    """The seconds that one turn of messages takes, at some sizes in bytes from 0 up.

    It is not a straight line, because caches, socket buffers and protocols change with the size.
    """

    sizes: list[float]
    seconds: list[float]
    busy: float = 0  # the share of that time which the sender's core cannot spend on computing

    @staticmethod
    def straight(latency: float, bandwidth: float) -> "Link":
        return Link([0, 1], [latency, latency + 1 / bandwidth])

    @property
    def latency(self) -> float:
        return self.seconds[0]

    @property
    def bandwidth(self) -> float:
        """Bytes a second, out of each node, or within one out of each rank."""
        return self.sizes[-1] / (self.seconds[-1] - self.latency)

    def time(self, size: float) -> float:
        beyond = max(size - self.sizes[-1], 0)
        return float(np.interp(size, self.sizes, self.seconds)) + beyond / self.bandwidth


TYPICAL_NETWORK, TYPICAL_MEMORY = (
    Link.straight(2e-6, 1e9),
    Link.straight(1e-6, 3e9)._replace(busy=1),
)


@dataclass(frozen=True)
class Machine:
    prices: Work
    network: Link = TYPICAL_NETWORK
    memory: Link = TYPICAL_MEMORY  # for messages within a node

    @property
    def gflops(self) -> float:
        return 2e-9 / self.prices.multiplications

    def with_gflops(self, gflops: float) -> "Machine":
        return replace(self, prices=self.prices._replace(multiplications=2e-9 / gflops))

    def slower(self, factor: float) -> "Machine":
        """In its computing."""
        return replace(self, prices=Work(*(factor * price for price in self.prices)))

    def _seconds(self, work: Work, messages: Messages, sharing: Sharing) -> float:
        computing = float(np.dot(self.prices, work) + np.dot(SHARING_PRICES, sharing))
        if not messages.turns:
            return computing
        link, sent = self.memory, messages.bytes
        if messages.link_bytes:
            link, sent = self.network, messages.link_bytes
        sending = messages.turns * link.time(sent / messages.turns)
        busy = link.busy * min(messages.bytes / sent, 1) if sent else 0
        # Either the core or the link is at work all the time.
        return max(
            computing + sending * (busy + (1 - busy) * messages.exposed),
            computing * (1 - messages.cover) + sending,
        )

    def step_seconds(self, load: Load) -> float:
        work, served = load.serial
        own = self._seconds(load.work, load.messages, load.sharing)
        own += self._seconds(Work(), served, Sharing())
        return max(own / load.workers, self._seconds(work, served, Sharing()))
