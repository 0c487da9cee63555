"""The parameter server's decisions: who takes which share, and which gradients are too old."""

import math
from collections import Counter, deque
from typing import NamedTuple

NO_SHARE = -1
SHARES_A_WORKER = 4  # at least, in a round, since its end leaves workers idle


class Order(NamedTuple):
    worker: int
    accepted: int  # the share whose gradient the worker must send, or NO_SHARE
    following: int  # the share for which it then gets the weights, or NO_SHARE to end its round


class Dispatcher:
    def __init__(self, workers: range, max_staleness: int, per_step: int = 1) -> None:
        self.workers, self.max_staleness, self.per_step = workers, max_staleness, per_step
        self.accepted = 0
        self.next_share = 0
        self.busy: dict[int, tuple[int, int]] = {}  # a worker's share, and `accepted` as it began
        self.staleness: Counter[int] = Counter()
        self.batches: Counter[int] = Counter()
        self.recomputed = 0
        self._again: deque[int] = deque()

    def begin(self, limit: int, deadline: float) -> list[Order]:
        self._limit, self._deadline = limit, deadline
        self._least = self.next_share + SHARES_A_WORKER * len(self.workers)
        self._awaited: set[int] | None = None
        return [Order(w, NO_SHARE, self._hand_out(w, -math.inf)) for w in self.workers]

    def finished(self, worker: int, now: float) -> Order:
        """A worker has a gradient."""
        share, seen = self.busy.pop(worker)
        if self._awaited:
            self._awaited.discard(worker)
        if self.accepted - seen > self.max_staleness:
            self.recomputed += 1
            self._again.append(share)
            return Order(worker, NO_SHARE, self._hand_out(worker, now))
        self.staleness[self.accepted - seen] += 1
        self.batches[worker] += 1
        self.accepted += 1
        return Order(worker, share, self._hand_out(worker, now))

    def _hand_out(self, worker: int, now: float) -> int:
        # When time is up, the round still runs until each busy worker has been heard from. So one
        # that has stalled does not leave the others waiting.
        if self._awaited is None and now > self._deadline and self.next_share >= self._least:
            self._awaited = set(self.busy)
        goes_on = self._awaited != set() or self.next_share % self.per_step  # to the end of a step
        if self._again:
            share = self._again.popleft()
        elif self.next_share < self._limit and goes_on:
            share, self.next_share = self.next_share, self.next_share + 1
        else:
            return NO_SHARE
        self.busy[worker] = share, self.accepted
        return share

    def report(self) -> dict[str, object]:
        counts = [self.staleness[age] for age in range(max(self.staleness, default=0) + 1)]
        return {
            "mean_staleness": sum(age * n for age, n in enumerate(counts)) / max(self.accepted, 1),
            "staleness_counts": counts,
            "recomputed": self.recomputed,
            "worker_batches": [self.batches[worker] for worker in self.workers],
        }
