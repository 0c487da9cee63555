"""Starting a run, or the runs of an ensemble, and seeing it through."""

import signal
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import cast

from hpcnn.config import TrainConfig
from hpcnn.config.options import flat
from hpcnn.data.corpus import Corpus
from hpcnn.data.encoding import AnyEncoding
from hpcnn.kernels import cpu
from hpcnn.parallel.cores import set_threads
from hpcnn.parallel.groups import in_groups
from hpcnn.parallel.watchdog import Watchdog
from hpcnn.parallel.world import World
from hpcnn.training import naming
from hpcnn.training.members import train_members
from hpcnn.training.preparation import inherit, load_corpus
from hpcnn.training.progress import Progress
from hpcnn.training.resuming import Config
from hpcnn.training.run import Outcome, Run
from hpcnn.training.run_folder import RunFolder, check_free
from hpcnn.training.setup import settle, trainer_of
from hpcnn.training.stopping import SIGNALS, Stopper


def run_to_the_end(
    config: TrainConfig,
    corpus: Corpus,
    world: World,
    stopper: Stopper,
    watchdog: Watchdog,
    speaks: bool,
) -> Outcome:
    resources, on_node = set_threads(world, config.compute.threads), world.node.size

    def run_model(config: TrainConfig, corpus: Corpus, ranks: World) -> Outcome:
        cpus = max(resources.cpus * ranks.node.size // on_node, 1)  # a member has its share
        setup = settle(config, corpus, ranks, cpus)

        def run_on(working: World) -> Outcome:
            trainer, says = trainer_of(setup, working), speaks and world.is_root
            with (
                RunFolder(working, config.out) as folder,
                watchdog.training(folder.roll),
                closing(Progress(trainer.schedule.total_steps, says)) as progress,
            ):
                run = Run(setup, trainer, folder, progress, resources, stopper)
                run.to_the_end()
            trainer.strategy.cleanup.close()
            return Outcome(folder.path, run.result, run.record.history)

        if setup.choice.ranks == ranks.size:
            return run_on(ranks)
        cpu.set_crowded(setup.case.on_a_node * cpu.threads() > cpus)
        group = 0 if ranks.place_by_node < setup.choice.ranks else None
        with stopper.among(ranks, rests=group is None):
            return cast(Outcome, ranks.broadcast(in_groups(ranks, group, watchdog, run_on)))

    if config.members == 1 and not corpus.folds:
        return run_model(config, corpus, world)
    with RunFolder(world, config.out) as folder, watchdog.training(folder.roll):
        return train_members(config, corpus, folder, watchdog, speaks, run_model)


def train(
    config: Config,
    world: World,
    load: Callable[[Config, World, AnyEncoding | None], Corpus] = load_corpus,
) -> None:
    stopper = Stopper(world, config.stop.time_limit)
    stopper.listen(signal.SIGUSR1)  # the others may end a job that has nothing to save yet
    with Watchdog(world, config.safety.stall_limit) as watchdog:
        command = str(sorted((n, value) for n, value in flat(config).items() if n in config.given))
        out = config.out or world.on_root(lambda: naming.of_job(command, world.size))
        if out:  # before the data is read, rather than after
            world.on_root(lambda: check_free(out))
        config, encoding = inherit(replace(config, out=out), world)
        corpus = load(config, world, encoding)
        stopper.listen(*SIGNALS)
        run_to_the_end(config, corpus, world, stopper, watchdog, speaks=True)
