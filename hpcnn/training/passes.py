"""The forward and backward passes of a step: one, or one for each thread's own rows."""

from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.replay import Replay
from hpcnn.data.rows import Rows
from hpcnn.parallel.strategy import Strategy
from hpcnn.system.arithmetic import as_slice, block_range
from hpcnn.tasks.task import Task, Totals

REPLAYED_VALUES = 1 << 22  # in a step. Beyond that, Python's share of the time is too small to see


class Passes:
    """Each writes one term of the gradient."""

    def __init__(self, strategy: Strategy, task: Task) -> None:
        self._task, job, layout = task, strategy.job, strategy.layout
        self.runs = [Pass(strategy.parameters, layout, job.precision)]
        for gradient in strategy.gradients[1:]:
            parameters = job.network.declare(job.kernels, layout)
            parameters.place(strategy.parameters.values, gradient)
            self.runs.append(Pass(parameters, layout, job.precision))
        if strategy.buckets and strategy.buckets.spans[1:]:
            self.runs[0].buckets = strategy.buckets
        values = job.network.values_an_example * job.schedule.full_batch
        is_worthwhile = values <= REPLAYED_VALUES or self.runs[1:]
        self.replay = Replay(self.runs) if task.is_replayable and is_worthwhile else None

    def through(self, run: Pass, rows: Rows, totals: Totals) -> float:
        loss = self._task.loss(run, rows, totals)
        run.backward()
        return loss

    def whole(self, rows: Rows, places: range, size: int, key: int, totals: Totals) -> float:
        """The summed loss of these places of a batch of `size` rows."""

        def step(number: int) -> float:
            run, own = self.runs[number], as_slice(block_range(len(places), len(self.runs), number))
            run.begin(places[own], size, key)
            return self.through(run, rows.select(own), totals)

        return self.replay((places, size), rows, key, step) if self.replay else step(0)
