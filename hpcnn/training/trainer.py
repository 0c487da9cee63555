"""Steps and validation passes. The same code runs under every strategy."""

import math
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from hpcnn.errors import Diverged
from hpcnn.inference.metrics import Scores
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.streams import Stream
from hpcnn.models.network import Network
from hpcnn.parallel.strategy import Assignment, Strategy
from hpcnn.tasks.task import Task
from hpcnn.training.passes import Passes
from hpcnn.training.statistics import measure_statistics


@dataclass
class Effort:
    """What some training steps took. Bytes and communication are means over the ranks."""

    samples: int = 0
    terms: int = 0  # the samples, or their target words
    loss: float = 0.0  # summed over the terms
    seconds: float = 0.0
    comm_seconds: float = 0.0
    bytes_sent: float = 0.0
    multiplications: float = 0.0  # of each rank's first thread
    narrow_multiplications: float = 0.0  # those that did not run in fp32

    def add(self, other: "Effort") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    @property
    def mean_loss(self) -> float:
        return self.loss / self.terms

    @property
    def narrow_share(self) -> float:
        return self.narrow_multiplications / (self.multiplications or 1)


def _multiplications() -> Array:
    """All of them so far, and the narrow ones."""
    counts = cpu.multiplications()
    return np.array([sum(counts.values()), sum(n for kind, n in counts.items() if kind != "fp32")])


def diverged(step: int, network: Network) -> Diverged:
    own = ", and keep log, sqrt and divisors away from 0" * bool(network.is_own or network.loss)
    return Diverged(f"training diverged at step {step}: try a lower --lr, or --clip{own}")


class Trainer:
    def __init__(self, strategy: Strategy, task: Task) -> None:
        self.strategy, self.task, self.world = strategy, task, strategy.world
        self.corpus, self.network, self.schedule = task.corpus, task.network, strategy.job.schedule
        self.passes = Passes(strategy, task)
        self.run = self.passes.runs[0]
        self.shares: dict[str, list[float]] = {}  # what the network counted in the last validation

    def gradient(self, assignment: Assignment) -> tuple[float, int]:
        """Fill the strategy's gradients. Returns this rank's summed loss, and its terms."""
        step, places, divisor = assignment
        schedule, task, run, strategy = self.schedule, self.task, self.run, self.strategy
        size, key = schedule.batch_size(step), Stream.STEP.key(schedule.seed, step)
        rows = self.corpus.train.take(schedule.indices(step, places))
        if strategy.buckets:
            strategy.buckets.before_use(0)
        totals, count = task.totals(run, rows, divisor), strategy.job.update.accumulate
        if count == 1:
            return self.passes.whole(rows, places, size, key, totals), task.terms(rows)
        run.begin(places, size, key)
        loss, terms, parts = 0.0, task.terms(rows), list(run.layout.parts(places, size, count))
        for number, (own, batch) in enumerate(parts, 1):
            run.go_on(own, batch, key, is_last=number == len(parts))
            rows = self.corpus.train.take(schedule.indices(step, own))
            loss += self.passes.through(run, rows, totals)
        return loss, terms

    @np.errstate(all="ignore")  # divergence is reported once, at the end
    def round(self, limit: int) -> Effort:
        """Train for about a second, timed from barrier to barrier."""
        world, traffic = self.world, self.world.traffic
        samples, terms, total, first_bad = 0, 0, 0.0, math.inf
        counted = _multiplications()
        world.barrier()
        start, sent, waited = perf_counter(), traffic.bytes, traffic.seconds
        for assignment in self.strategy.round(limit):
            loss, count = self.gradient(assignment)
            if not math.isfinite(loss):
                first_bad = min(first_bad, assignment.step + 1)
            if self.strategy.update(assignment):
                samples, terms, total = samples + len(assignment.rows), terms + count, total + loss
        first_bad = world.min(first_bad)
        seconds = perf_counter() - start
        if first_bad < math.inf:
            raise diverged(int(first_bad), self.network)
        shares = (seconds, traffic.seconds - waited, traffic.bytes - sent)
        means = (share / world.size for share in shares)
        sums = world.sums(samples, terms, total, *means, *_multiplications() - counted)
        return Effort(round(sums[0]), round(sums[1]), *sums[2:])

    @np.errstate(all="ignore")
    def validate(self) -> Scores:
        """Score the current parameters, and refuse them if they are not finite."""
        run = self.run.twin()
        if self.network.normalises:
            measure_statistics(self.task, self.strategy, run)
        scores = self.task.validate(run, self.world, self.schedule.full_batch)
        totals = {name: self.world.sums(*counts) for name, counts in run.counted.items()}
        self.shares = {name: [n / sum(counts) for n in counts] for name, counts in totals.items()}
        squares = self.world.sum(run.kernels.sum_of_squares(run.parameters.values))
        if not math.isfinite(squares + scores.get("loss", 0.0)):
            raise diverged(self.strategy.step, self.network)
        return scores
