"""Steps and validation passes. The same code runs under every strategy."""

import math
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from hpcnn import ops
from hpcnn.data.corpus import Corpus
from hpcnn.errors import Failure
from hpcnn.kernels.streams import Stream
from hpcnn.metrics import Scores
from hpcnn.parallel.strategy import Assignment, Strategy
from hpcnn.training import validation


@dataclass
class Effort:
    """What some training steps took. Bytes and communication are means over the ranks."""

    samples: int = 0
    terms: int = 0  # the samples, or their target words
    loss: float = 0.0  # summed over the terms
    seconds: float = 0.0
    comm_seconds: float = 0.0
    bytes_sent: float = 0.0

    def add(self, other: "Effort") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    @property
    def mean_loss(self) -> float:
        return self.loss / self.terms


def diverged(step: int) -> Failure:
    return Failure(f"training diverged at step {step}: try a lower --lr, or --clip")


class Trainer:
    def __init__(self, strategy: Strategy, corpus: Corpus) -> None:
        self.strategy, self.corpus, self.world = strategy, corpus, strategy.world
        self.network, self.schedule = strategy.job.network, strategy.job.schedule
        self.tape = ops.Tape(strategy.parameters, strategy.layout, strategy.job.precision)
        self.shares: dict[str, list[float]] = {}  # what the network counted in the last validation

    def gradient(self, assignment: Assignment) -> tuple[float, int]:
        """Fill the parameters' gradient. Returns this rank's summed loss, and its terms."""
        step, places, divisor = assignment
        schedule, tape = self.schedule, self.tape
        rows = self.corpus.train.take(schedule.indices(step, places))
        tape.begin(places, schedule.batch_size(step), Stream.STEP.key(schedule.seed, step))
        loss = self.network.loss(tape, rows, divisor)
        tape.backward()
        return loss, self.network.terms(rows)

    @np.errstate(all="ignore")  # divergence is reported once, at the end
    def round(self, limit: int) -> Effort:
        """Train for about a second, timed from barrier to barrier."""
        world, traffic = self.world, self.world.traffic
        samples, terms, total, first_bad = 0, 0, 0.0, math.inf
        world.barrier()
        start, sent, waited = perf_counter(), traffic.bytes, traffic.seconds
        for assignment in self.strategy.round(limit):
            loss, count = self.gradient(assignment)
            if not math.isfinite(loss):
                first_bad = min(first_bad, assignment.step + 1)
            if self.strategy.update(assignment):
                samples, terms, total = samples + len(assignment.rows), terms + count, total + loss
        first_bad = -world.max(-first_bad)
        seconds = perf_counter() - start
        if first_bad < math.inf:
            raise diverged(int(first_bad))
        shares = (seconds, traffic.seconds - waited, traffic.bytes - sent)
        sums = world.sums(samples, terms, total, *(share / world.size for share in shares))
        return Effort(round(sums[0]), round(sums[1]), *sums[2:])

    @np.errstate(all="ignore")
    def validate(self) -> Scores:
        """Score the current parameters, and refuse them if they are not finite."""
        tape = self.tape.twin()
        scores = validation.score(self.strategy, self.corpus, tape)
        totals = {name: self.world.sums(*counts) for name, counts in tape.counted.items()}
        self.shares = {name: [n / sum(counts) for n in counts] for name, counts in totals.items()}
        squares = self.world.sum(self.tape.kernels.sum_of_squares(self.tape.parameters.values))
        if not math.isfinite(squares + scores.get("loss", 0.0)):
            raise diverged(self.strategy.step)
        return scores
