"""From options to a trainer: its data, defaults and strategy."""

from dataclasses import asdict, replace
from pathlib import Path

from hpcnn import kernels, model_file
from hpcnn.config import ARCHITECTURE, NPT_MODELS, ParallelConfig, TrainConfig
from hpcnn.data import synthetic
from hpcnn.data.corpus import Corpus, open_corpus, synthetic_corpus
from hpcnn.data.encoding import AnyEncoding
from hpcnn.data.filling import cache_files
from hpcnn.data.schedule import Schedule
from hpcnn.data.target import Classes
from hpcnn.data.text.buckets import bucketed
from hpcnn.data.text.pairs import Pairs
from hpcnn.errors import UserError
from hpcnn.models.catalogue import network_of
from hpcnn.models.network import Forward, RowNetwork
from hpcnn.options import flag, with_defaults
from hpcnn.parallel.strategies import STRATEGIES
from hpcnn.parallel.strategy import Job
from hpcnn.parallel.visibility import await_file
from hpcnn.parallel.world import LoneWorld, World
from hpcnn.planning.choice import check_memory, choose
from hpcnn.training import defaults
from hpcnn.training.checkpoints import last_record
from hpcnn.training.recipes import RECIPES
from hpcnn.training.resuming import Config, take_over
from hpcnn.training.trainer import Trainer


def inherit(config: Config, world: World) -> tuple[Config, AnyEncoding | None]:
    """The options and any encoding, with what a checkpoint or the model in --init decides."""
    out = config.out
    if out and (
        earlier := world.on_root(lambda: last_record(out) or last_record(out / "member-1"))
    ):
        config, encoding = take_over(config, earlier, world.size)
        if encoding:
            return config, encoding
    if not (path := config.init):
        return config, None
    saved = world.on_root(lambda: model_file.read(path, with_tensors=False))
    if isinstance(saved, model_file.SavedGroup) or not saved.architecture.model:
        raise UserError("--init cannot use an ensemble, a cascade or your own forward function")
    network = with_defaults(config.network, **asdict(saved.architecture))
    for name in ARCHITECTURE:
        if getattr(network, name) != getattr(saved.architecture, name):
            raise UserError(f"{flag(name)} differs from that of the model in --init")
    return replace(config, network=network), saved.encoding.with_missing(config.source.missing)


def load_corpus(
    config: TrainConfig, world: World, encoding: AnyEncoding | Classes | None = None
) -> Corpus:
    if rows := synthetic.requested_rows(config.source.data):
        model = config.network.model
        width = (RECIPES[model if model in NPT_MODELS else "npt-big"].network.hidden or ())[0]
        corpus = synthetic_corpus(config.source, rows, width, config.seed)
        if encoding not in (None, corpus.encoding):
            raise UserError(
                "the model to go on with was not trained on synthetic data: give --data"
            )
        return corpus
    source = defaults.data_options(config)
    return shared_corpus(world, world.on_root(lambda: cache_files(source, config.seed, encoding)))


def shared_corpus(world: World, entry: Path) -> Corpus:
    await_file(world, entry / "notes.json", entry, "--cache-dir")
    return world.on_each(lambda: open_corpus(entry))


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
    schedule = schedule_of(config, corpus)
    network = network_of(config.network, corpus.encoding, forward)
    if isinstance(network, RowNetwork):
        network = replace(network, temperature=corpus.temperature)
    if config.parallel.strategy == "auto":
        record = world.on_root(lambda: last_record(config.out))
        earlier = record.options["strategy"] if record else None
        update = replace(config.update, batch_size=schedule.full_batch)
        parallel = ParallelConfig(choose(world, network, update, earlier))
        config = replace(config, parallel=parallel)
    if isinstance(world, LoneWorld):  # the others need MPI, only to give the same result
        config = replace(config, parallel=ParallelConfig("allreduce"))
    check_memory(world, network, config.update, config.parallel)
    job = Job(
        network, schedule, config.update, config.parallel, kernels.cpu, config.compute.precision
    )
    return config, Trainer(STRATEGIES[str(config.parallel.strategy)](world, job), corpus)
