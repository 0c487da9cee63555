"""The forward and backward passes of a step, on one thread or on several side by side."""

from functools import partial

import numpy as np

from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.replay import Replay
from hpcnn.data.rows import Rows
from hpcnn.kernels import Array, cpu
from hpcnn.parallel.strategy import Strategy
from hpcnn.system.arithmetic import as_slice, block_range
from hpcnn.tasks.task import Task, Totals

REPLAYED_VALUES = 1 << 22  # in a step. Beyond that, Python's share of the time is too small to see


class TrainingPass:
    """Writes one term of the gradient."""

    def __init__(self, strategy: Strategy, task: Task, gradient: Array) -> None:
        self._task, job, parameters = task, strategy.job, strategy.parameters
        if gradient.ctypes.data != parameters.gradient.ctypes.data:
            parameters = job.network.declare(job.kernels, strategy.layout)
            parameters.place(strategy.parameters.values, gradient)
        self.run = Pass(parameters, strategy.layout, job.precision)
        if strategy.buckets and strategy.buckets.spans[1:]:
            self.run.buckets = strategy.buckets
        is_small = job.network.values_an_example * job.schedule.full_batch <= REPLAYED_VALUES
        self.replay = Replay(self.run) if task.is_replayable and is_small else None

    def through(self, rows: Rows, totals: Totals) -> float:
        loss = self._task.loss(self.run, rows, totals)
        self.run.backward()
        return loss

    def whole(self, rows: Rows, places: range, size: int, key: int, totals: Totals) -> float:
        """The summed loss of these places of a batch of `size` rows."""
        self.run.begin(places, size, key)
        if self.replay:
            return self.replay((places, size), rows, partial(self.through, rows, totals))
        return self.through(rows, totals)

    @np.errstate(all="ignore")  # which each thread sets for itself
    def part(self, count: int, part: int, rows: Rows, places: range, *batch: object) -> float:
        own = as_slice(block_range(len(places), count, part))
        return self.whole(rows.select(own), places[own], *batch)  # type: ignore[arg-type]


def side_by_side(
    passes: list[TrainingPass], rows: Rows, places: range, size: int, key: int, totals: Totals
) -> float:
    """Each thread takes its own rows through the whole network, as a rank does."""
    if len(passes) == 1:
        return passes[0].whole(rows, places, size, key, totals)
    batch = rows, places, size, key, totals
    parts = [partial(each.part, len(passes), n, *batch) for n, each in enumerate(passes)]
    return sum(cpu.side_by_side(parts))
