"""Steps and validation passes. The same code runs under every strategy."""

import math
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from hpcnn import ops
from hpcnn.data.corpus import Corpus
from hpcnn.errors import Failure
from hpcnn.kernels.streams import Stream
from hpcnn.metrics import Scores, Tally
from hpcnn.parallel.allreduce import SharedBatch
from hpcnn.parallel.strategy import Assignment, Strategy

MEASURED_ROWS = 2048


@dataclass
class Effort:
    """What some training steps took. Bytes and communication are means over the ranks."""

    samples: int = 0
    loss: float = 0.0  # summed over the samples
    seconds: float = 0.0
    comm_seconds: float = 0.0
    bytes_sent: float = 0.0

    def add(self, other: "Effort") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    @property
    def mean_loss(self) -> float:
        return self.loss / self.samples


def diverged(step: int) -> Failure:
    return Failure(f"training diverged at step {step}: try a lower --lr, or --clip")


class Trainer:
    def __init__(self, strategy: Strategy, corpus: Corpus) -> None:
        self.strategy, self.corpus, self.world = strategy, corpus, strategy.world
        self.network, self.schedule = strategy.job.network, strategy.job.schedule
        self.tape = ops.Tape(strategy.parameters, strategy.layout, strategy.job.precision)

    def gradient(self, assignment: Assignment) -> float:
        """Fill the parameters' gradient, and return the summed loss of this rank's rows."""
        step, places, divisor = assignment
        schedule, tape = self.schedule, self.tape
        rows = self.corpus.train.take(schedule.indices(step, places))
        tape.begin(places, schedule.batch_size(step), Stream.STEP.key(schedule.seed, step))
        loss = self.network.loss(tape, rows, divisor)
        tape.backward()
        return loss

    @np.errstate(all="ignore")  # divergence is reported once, at the end
    def round(self, limit: int) -> Effort:
        """Train for about a second, timed from barrier to barrier."""
        world, traffic = self.world, self.world.traffic
        samples, total, first_bad = 0, 0.0, math.inf
        world.barrier()
        start, sent, waited = perf_counter(), traffic.bytes, traffic.seconds
        for assignment in self.strategy.round(limit):
            loss = self.gradient(assignment)
            if not math.isfinite(loss):
                first_bad = min(first_bad, assignment.step + 1)
            if self.strategy.update(assignment):
                samples, total = samples + len(assignment.rows), total + loss
        first_bad = -world.max(-first_bad)
        seconds = perf_counter() - start
        if first_bad < math.inf:
            raise diverged(int(first_bad))
        shares = (seconds, traffic.seconds - waited, traffic.bytes - sent)
        count, total, *means = world.sums(samples, total, *(share / world.size for share in shares))
        return Effort(round(count), total, *means)

    def _measure_statistics(self) -> None:
        """Give batch norm the means and variances that the current weights make of training rows.

        Running averages would belong to earlier weights, and under gossip to no model at all.
        """
        world, schedule, tape = self.world, self.schedule, self.tape.twin(SharedBatch(self.world))
        tape.measured_batches = -(
            -min(MEASURED_ROWS, schedule.rows - schedule.rows % schedule.full_batch)
            // schedule.full_batch
        )
        for step in range(tape.measured_batches):
            places = world.share(schedule.full_batch)
            tape.begin(places, schedule.full_batch)
            self.network(tape, self.corpus.train.take(schedule.indices(step, places)))
        for parameter, values in tape.measured.items():
            parameter.values[...] = values

    @np.errstate(all="ignore")
    def validate(self) -> Scores:
        """Score the current parameters, and refuse them if they are not finite."""
        if self.network.normalises:
            self._measure_statistics()
        world, tape, valid, tally = self.world, self.tape.twin(), self.corpus.valid, Tally()
        batch = max(self.schedule.full_batch, self.network.inference_rows)
        for start in range(0, len(valid), batch):
            size = min(batch, len(valid) - start)
            places = world.share(size)
            rows = valid.take(np.arange(start + places.start, start + places.stop))
            assert rows.y is not None
            tape.begin(places, size)
            outputs = self.network(tape, rows)
            tally.observe(outputs.data, rows.y, ops.loss(tape, outputs, rows.y))
        tallies = world.gather(tally)
        scores = world.on_root(lambda: Tally.merged(tallies).scores(self.network.encoding.target))
        squares = world.sum(tape.kernels.sum_of_squares(tape.parameters.values))
        if not math.isfinite(squares + scores.get("loss", 0.0)):
            raise diverged(self.strategy.step)
        return scores
