"""From options and a corpus to a trainer: its defaults, its network, its ranks and its strategy."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import NamedTuple

from hpcnn import kernels
from hpcnn.config import ParallelConfig, TrainConfig
from hpcnn.config.catalogue import EXACT, STRATEGIES
from hpcnn.data.corpus import Corpus
from hpcnn.data.schedule import Schedule
from hpcnn.errors import UserError
from hpcnn.models.network import Network
from hpcnn.models.recording import network_of
from hpcnn.parallel.strategy import Job
from hpcnn.parallel.world import LoneWorld, World
from hpcnn.planning.choice import Choice, check_memory, choose, row_threads
from hpcnn.planning.counts import Case
from hpcnn.planning.outline import Outline
from hpcnn.tasks.task import Task, task_of
from hpcnn.training import defaults
from hpcnn.training.checkpoints import last_record
from hpcnn.training.preparation import schedule_of
from hpcnn.training.trainer import Trainer


class Setup(NamedTuple):
    config: TrainConfig  # with its defaults filled in
    schedule: Schedule
    task: Task
    case: Case
    choice: Choice


def _recorded(config: TrainConfig, corpus: Corpus, world: World) -> Network:
    """One rank runs any code of the user's, so that all have the same network."""
    network = world.on_root(lambda: network_of(config.network, corpus.encoding, config.code))
    world.on_root(lambda: task_of(corpus.encoding).check(config, corpus))
    if config.update.accumulate > 1 and (part := network.couples_rows):
        raise UserError(f"--accumulate would change the result of {part}, which sees a whole batch")
    return network


def _earlier_choice(config: TrainConfig, ranks: int) -> Choice | None:
    """A resumed run rounds as it did, unless auto chose for another number of ranks."""
    record = last_record(config.out)
    if not record or (strategy := record.options["strategy"]) not in EXACT:
        return None
    if not record.chosen:
        return Choice(ParallelConfig(strategy), ranks, ranks)
    kept = Choice(ParallelConfig(strategy, record.options["grid"]), **record.chosen)
    return kept if kept.launched == ranks else None


def settle(config: TrainConfig, corpus: Corpus, world: World, cpus: int | None = None) -> Setup:
    """Given the `cpus` of this rank's machine, auto may leave ranks at rest."""
    workers = world.node_count if config.parallel.worker == "node" else world.size
    config = defaults.resolve(config, corpus, workers)
    schedule, network = schedule_of(config, corpus), _recorded(config, corpus, world)
    task = world.on_each(lambda: task_of(corpus.encoding)(network, corpus))
    update, precision = (
        replace(config.update, batch_size=schedule.full_batch),
        config.compute.precision,
    )
    each = round(world.max(world.node.size))
    case = Case(Outline.of(network), update, config.parallel, world.size, each, precision)
    choice = Choice(config.parallel, world.size, world.size)
    if config.parallel.strategy == "auto":
        choice = choose(
            world, case, cpus, world.on_root(lambda: _earlier_choice(config, world.size))
        )
    if isinstance(world, LoneWorld):  # the others need MPI, only to give the same result
        choice = choice._replace(parallel=ParallelConfig("allreduce"))
    check_memory(world, case := replace(case, parallel=choice.parallel, ranks=choice.ranks))
    return Setup(replace(config, parallel=choice.parallel), schedule, task, case, choice)


def trainer_of(setup: Setup, world: World) -> Trainer:
    """At step 0, on the working ranks."""
    config, task, threads = setup.config, setup.task, round(world.min(kernels.cpu.threads()))
    job = Job(
        task.network,
        setup.schedule,
        config.update,
        config.parallel,
        kernels.cpu,
        config.compute.precision,
        row_threads(setup.case, threads) if task.is_replayable else 1,
    )
    return Trainer(resolve_name(STRATEGIES[str(config.parallel.strategy)])(world, job), task)
