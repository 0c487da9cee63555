"""Starting a run, or the runs of an ensemble, and seeing it through."""

import signal
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from hpcnn.config import TrainConfig
from hpcnn.data.corpus import Corpus
from hpcnn.data.encoding import AnyEncoding
from hpcnn.models.network import Forward
from hpcnn.parallel.cores import claim_threads
from hpcnn.parallel.world import World
from hpcnn.training import run_folder
from hpcnn.training.members import train_members
from hpcnn.training.preparation import inherit, load_corpus, prepare
from hpcnn.training.progress import Progress
from hpcnn.training.resuming import Config
from hpcnn.training.run import Outcome, Run
from hpcnn.training.stopping import SIGNALS, Stopper


def run_to_the_end(
    config: TrainConfig,
    corpus: Corpus,
    world: World,
    stopper: Stopper,
    speaks: bool,
    forward: Forward | None = None,
) -> Outcome:
    seating = claim_threads(world, config.compute.threads)

    def run_one(config: TrainConfig, group: World) -> Outcome:
        config, trainer = prepare(config, corpus, group, forward)
        architecture = replace(config.network, model=None) if forward else config.network
        with (
            run_folder.RunFolder(group, config.out) as folder,
            closing(Progress(trainer.schedule.total_steps, speaks and world.is_root)) as progress,
        ):
            run = Run(config, architecture, trainer, folder, progress, seating, stopper)
            run.to_the_end()
        trainer.strategy.cleanup.close()
        return Outcome(folder.path, run.result, run.record.history)

    if config.members > 1:
        return train_members(config, corpus, world, speaks, forward, run_one)
    return run_one(config, world)


def train(
    config: Config,
    world: World,
    load: Callable[[Config, World, AnyEncoding | None], Corpus] = load_corpus,
) -> None:
    stopper = Stopper(world, config.stop.time_limit)
    stopper.listen(signal.SIGUSR1)  # the others may end a job that has nothing to save yet
    world.on_root(lambda: run_folder.check_idle(config.out))
    config, encoding = inherit(config, world)
    corpus = load(config, world, encoding)
    stopper.listen(*SIGNALS)
    run_to_the_end(config, corpus, world, stopper, speaks=True)
