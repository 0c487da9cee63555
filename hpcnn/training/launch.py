"""From options to a run: its data, defaults, strategy and first weights."""

import signal
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, replace
from typing import TypeVar

from hpcnn import kernels, model_file
from hpcnn.config import NPT_MODELS, ParallelConfig, TrainConfig
from hpcnn.data import synthetic
from hpcnn.data.corpus import Corpus, cache_files, open_corpus, synthetic_corpus
from hpcnn.data.encoding import AnyEncoding
from hpcnn.data.schedule import Schedule
from hpcnn.data.text.buckets import bucketed
from hpcnn.data.text.pairs import Pairs
from hpcnn.errors import UserError
from hpcnn.files import replacing
from hpcnn.models.catalogue import network_of
from hpcnn.models.network import Forward, RowNetwork
from hpcnn.options import flag, with_defaults
from hpcnn.parallel.cores import claim_threads
from hpcnn.parallel.strategies import STRATEGIES
from hpcnn.parallel.strategy import Job
from hpcnn.parallel.world import World
from hpcnn.planning.choice import choose
from hpcnn.training import curves, defaults, run_folder
from hpcnn.training.checkpoints import last_options
from hpcnn.training.members import train_members
from hpcnn.training.progress import Progress
from hpcnn.training.recipes import RECIPES
from hpcnn.training.run import Outcome, Run
from hpcnn.training.stopping import SIGNALS, Stopper
from hpcnn.training.trainer import Trainer

Config = TypeVar("Config", bound=TrainConfig)


def inherit(config: Config, world: World) -> tuple[Config, AnyEncoding | None]:
    """With --init, the network and the encoding are those of the saved model."""
    if not (path := config.init):
        return config, None
    saved = world.on_root(lambda: model_file.read(path, with_tensors=False))
    if isinstance(saved, model_file.SavedGroup) or not saved.architecture.model:
        raise UserError("--init cannot use an ensemble, a cascade or your own forward function")
    network = with_defaults(config.network, **asdict(saved.architecture))
    for name in ("model", "hidden", "activation", "embedding", "cell", "experts"):
        if getattr(network, name) != getattr(saved.architecture, name):
            raise UserError(f"{flag(name)} differs from that of the model in --init")
    return replace(config, network=network), saved.encoding


def load_corpus(config: TrainConfig, world: World, encoding: AnyEncoding | None = None) -> Corpus:
    if rows := synthetic.requested_rows(config.source.data):
        model = config.network.model
        width = (RECIPES[model if model in NPT_MODELS else "npt-big"].network.hidden or ())[0]
        corpus = synthetic_corpus(config.source, rows, width, config.seed)
        if encoding not in (None, corpus.encoding):
            raise UserError("the model in --init was not trained on synthetic data: give --data")
        return corpus
    source = defaults.data_options(config)
    return open_corpus(world.on_root(lambda: cache_files(source, config.seed, encoding)))


def schedule_of(config: TrainConfig, corpus: Corpus) -> Schedule:
    rows, batch, stop = len(corpus.train), config.update.batch_size or 1, config.stop
    schedule = Schedule(rows, min(batch, rows), 0, config.seed)
    if isinstance(corpus.train, Pairs):
        schedule = bucketed(corpus.train.target.lengths, batch, config.seed)
    return replace(
        schedule, total_steps=stop.steps or (stop.epochs or 1) * schedule.steps_per_epoch
    )


def prepare(
    config: TrainConfig, corpus: Corpus, world: World, forward: Forward | None = None
) -> tuple[TrainConfig, Trainer]:
    """The options with their defaults filled in, and a trainer at step 0."""
    config = defaults.resolve(config, corpus, world.size)
    schedule, network = (
        schedule_of(config, corpus),
        network_of(config.network, corpus.encoding, forward),
    )
    if isinstance(network, RowNetwork):
        network = replace(network, temperature=corpus.temperature)
    if config.parallel.strategy == "auto":
        earlier = world.on_root(lambda: last_options(config.out).get("strategy"))
        update = replace(config.update, batch_size=schedule.full_batch)
        config = replace(config, parallel=ParallelConfig(choose(world, network, update, earlier)))
    job = Job(
        network, schedule, config.update, config.parallel, kernels.cpu, config.compute.precision
    )
    return config, Trainer(STRATEGIES[str(config.parallel.strategy)](world, job), corpus)


def run_to_the_end(
    config: TrainConfig,
    corpus: Corpus,
    world: World,
    stopper: Stopper,
    speaks: bool,
    forward: Forward | None = None,
) -> Outcome:
    seating = claim_threads(world, config.compute.threads)
    config = replace(config, out=config.out or run_folder.of_job(f"{world.size} {config}"))

    def run_one(config: TrainConfig, group: World) -> Outcome:
        config, trainer = prepare(config, corpus, group, forward)
        architecture = replace(config.network, model=None) if forward else config.network
        with (
            run_folder.RunFolder(group, config.out) as folder,
            closing(Progress(trainer.schedule.total_steps, speaks and world.is_root)) as progress,
        ):
            run = Run(config, architecture, trainer, folder, progress, seating)
            run.to_the_end(stopper)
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
    folder, summary, history = run_to_the_end(config, corpus, world, stopper, speaks=True)

    def draw() -> None:
        with replacing(folder / curves.NAME) as file:
            file.write(curves.draw(history, summary["best_epoch"]).encode())

    if history:
        world.on_root(draw)
