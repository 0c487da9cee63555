"""The parameter server's decisions: who takes which step, and which gradients are too old."""

import math
from collections import Counter, deque
from typing import NamedTuple

NO_STEP = -1
STEPS_A_WORKER = 4  # at least, in a round, since its end leaves workers idle


class Order(NamedTuple):
    worker: int
    accepted: int  # the step whose gradient the worker must send, or NO_STEP
    following: int  # the step for which it then gets the weights, or NO_STEP to end its round


class Dispatcher:
    def __init__(self, workers: range, max_staleness: int) -> None:
        self.workers, self.max_staleness = workers, max_staleness
        self.updates = 0
        self.next_step = 0
        self.busy: dict[int, tuple[int, int]] = {}  # a worker's step, and the updates it has seen
        self.staleness: Counter[int] = Counter()
        self.batches: Counter[int] = Counter()
        self.recomputed = 0
        self._again: deque[int] = deque()

    def begin(self, limit: int, deadline: float) -> list[Order]:
        self._limit, self._deadline = limit, deadline
        self._least = self.next_step + STEPS_A_WORKER * len(self.workers)
        self._awaited: set[int] | None = None
        return [Order(w, NO_STEP, self._hand_out(w, -math.inf)) for w in self.workers]

    def finished(self, worker: int, now: float) -> Order:
        """A worker has a gradient."""
        step, seen = self.busy.pop(worker)
        if self._awaited:
            self._awaited.discard(worker)
        if self.updates - seen > self.max_staleness:
            self.recomputed += 1
            self._again.append(step)
            return Order(worker, NO_STEP, self._hand_out(worker, now))
        self.staleness[self.updates - seen] += 1
        self.batches[worker] += 1
        self.updates += 1
        return Order(worker, step, self._hand_out(worker, now))

    def _hand_out(self, worker: int, now: float) -> int:
        # When time is up, the round still runs until each busy worker has been heard from. So one
        # that has stalled does not leave the others waiting.
        if self._awaited is None and now > self._deadline and self.next_step >= self._least:
            self._awaited = set(self.busy)
        if self._again:
            step = self._again.popleft()
        elif self.next_step < self._limit and self._awaited != set():
            step, self.next_step = self.next_step, self.next_step + 1
        else:
            return NO_STEP
        self.busy[worker] = step, self.updates
        return step

    def report(self) -> dict[str, object]:
        counts = [self.staleness[age] for age in range(max(self.staleness, default=0) + 1)]
        return {
            "mean_staleness": sum(age * n for age, n in enumerate(counts)) / max(self.updates, 1),
            "staleness_counts": counts,
            "recomputed": self.recomputed,
            "worker_batches": [self.batches[worker] for worker in self.workers],
        }
