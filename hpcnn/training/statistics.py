"""Making the current parameters ready to be scored. All ranks take part."""

from hpcnn.autodiff.passes import Pass
from hpcnn.parallel.allreduce import SharedBatch
from hpcnn.parallel.strategy import Strategy
from hpcnn.system.arithmetic import ceil_div
from hpcnn.tasks.task import Task, Totals

MEASURED_ROWS = 2048


def measure_statistics(task: Task, strategy: Strategy, run: Pass) -> None:
    """Give batch norm the means and variances that the current weights make of training rows.

    Running averages would belong to earlier weights, and under gossip to no model at all.
    """
    world, schedule = strategy.world, strategy.job.schedule
    run, batch = run.twin(SharedBatch(world)), schedule.full_batch
    run.measured_batches = min(ceil_div(MEASURED_ROWS, batch), schedule.rows // batch)
    for step in range(run.measured_batches):
        run.begin(world.share(batch), batch)
        task.loss(run, task.corpus.train.take(schedule.indices(step, run.rows)), Totals(batch))
    for parameter, values in run.measured.items():
        parameter.values[...] = values
