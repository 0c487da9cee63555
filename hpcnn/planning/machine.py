"""The prices of computing and of messages, and the time that they make of a load."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpcnn.planning.loads import Load, Messages, Work

TYPICAL_PRICES = Work(2e-5, 4e-6, 2e-11, 2e-10, 8e-10, 7e-10)  # seconds, on one AVX2 core


class Link(NamedTuple):
    """The seconds that one turn of messages takes, at some sizes in bytes from 0 up.

    It is not a straight line, because caches, socket buffers and protocols change with the size.
    """

    sizes: list[float]
    seconds: list[float]

    @staticmethod
    def straight(latency: float, bandwidth: float) -> "Link":
        return Link([0, 1], [latency, latency + 1 / bandwidth])

    @property
    def latency(self) -> float:
        return self.seconds[0]

    @property
    def bandwidth(self) -> float:
        """Bytes a second, out of each rank."""
        return self.sizes[-1] / (self.seconds[-1] - self.latency)

    def time(self, size: float) -> float:
        beyond = max(size - self.sizes[-1], 0)
        return float(np.interp(size, self.sizes, self.seconds)) + beyond / self.bandwidth


TYPICAL_LINK = Link.straight(2e-6, 1e9)


@dataclass(frozen=True)
class Machine:
    prices: Work
    plain: Link
    summing: Link

    @property
    def gflops(self) -> float:
        return 2e-9 / self.prices.multiplications

    def with_gflops(self, gflops: float) -> "Machine":
        return replace(self, prices=self.prices._replace(multiplications=2e-9 / gflops))

    def _computing(self, work: Work) -> float:
        return float(np.dot(self.prices, work))

    def _sending(self, messages: Messages) -> float:
        link = self.summing if messages.summed else self.plain
        return messages.turns and messages.turns * link.time(messages.bytes / messages.turns)

    def step_seconds(self, load: Load) -> float:
        work, messages = load.serial
        own = self._computing(load.work) + self._sending(load.messages) + self._sending(messages)
        return max(own / load.workers, self._computing(work) + self._sending(messages))
