"""Starting a run, or the runs of an ensemble or a search."""

import signal
from collections.abc import Callable
from dataclasses import replace

from hpcnn.config import TrainConfig, TuneConfig
from hpcnn.config.options import flat
from hpcnn.data.corpus import Corpus
from hpcnn.data.encoding import AnyEncoding
from hpcnn.parallel.cores import set_threads
from hpcnn.parallel.watchdog import Watchdog
from hpcnn.parallel.world import World
from hpcnn.training import naming
from hpcnn.training.members import train_members
from hpcnn.training.preparation import inherit, load_corpus
from hpcnn.training.resuming import Config
from hpcnn.training.run import Outcome
from hpcnn.training.run_folder import RunFolder, check_free
from hpcnn.training.runner import Runner
from hpcnn.training.stopping import SIGNALS, Stopper
from hpcnn.training.tuning.search import Search


def run_to_the_end(
    config: TrainConfig,
    corpus: Corpus,
    world: World,
    stopper: Stopper,
    watchdog: Watchdog,
    speaks: bool,
) -> Outcome:
    resources = set_threads(world, config.compute.threads)
    runner = Runner(world, stopper, watchdog, resources, world.node.size, speaks)
    if not (isinstance(config, TuneConfig) or config.members > 1 or corpus.folds):
        return runner.run(config, corpus, world)
    with RunFolder(world, config.out) as folder, watchdog.training(folder.roll):
        if isinstance(config, TuneConfig):
            return Search(config, corpus, folder, runner).to_the_end()
        return train_members(config, corpus, folder, runner)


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
