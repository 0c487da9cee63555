"""From options to data: what an earlier run decides, the corpus, and the order of its rows."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from hpcnn.config import ARCHITECTURE, NPT_MODELS, TrainConfig, TuneConfig
from hpcnn.config.options import flag, with_defaults
from hpcnn.config.own_code import is_own
from hpcnn.data import cache, synthetic
from hpcnn.data.blocks import BlockSchedule
from hpcnn.data.corpus import BLOCK_ROWS, Corpus, open_corpus, synthetic_corpus
from hpcnn.data.encoding import AnyEncoding, Encoding
from hpcnn.data.filling import cache_files
from hpcnn.data.schedule import Schedule
from hpcnn.data.target import Classes
from hpcnn.data.text.tokenizer import Tokenizer
from hpcnn.errors import UserError
from hpcnn.formats import model_file
from hpcnn.models.recipe import recipe_of
from hpcnn.parallel.cores import set_threads
from hpcnn.parallel.helpers import with_workers
from hpcnn.parallel.node_copy import fits_every_node, node_copy
from hpcnn.parallel.visibility import await_file
from hpcnn.parallel.world import World
from hpcnn.tasks.task import task_of
from hpcnn.training import defaults
from hpcnn.training.checkpoints import last_record
from hpcnn.training.record import Record
from hpcnn.training.resuming import Config, take_over
from hpcnn.training.tuning.terms import Terms
from hpcnn.training.tuning.trials import folder_of


def _earlier(out: Path | None, world: World) -> Record | None:
    places = [out, out / "member-1", folder_of(out, 1)] if out else []
    return world.on_root(lambda: next(filter(None, map(last_record, places)), None))


def _resumed(config: Config, world: World) -> tuple[Config, AnyEncoding | None]:
    terms = world.on_root(lambda: config.out and Terms.read(config.out))
    if isinstance(config, TuneConfig):  # whose trials each start from the model in --init
        return cast(Any, terms.resumed(config)) if terms else (config, None)
    if terms:
        raise UserError(f"{config.out} holds a search: give another --out, or go on by hpcnn tune")
    earlier = _earlier(config.out, world)
    return take_over(config, earlier, world.size) if earlier else (config, None)


def inherit(config: Config, world: World) -> tuple[Config, AnyEncoding | None]:
    """The options and any encoding, with what a checkpoint or the model in --init decides."""
    config, encoding = _resumed(config, world)
    if not (path := config.init) or (encoding and not isinstance(config, TuneConfig)):
        return config, encoding
    saved = world.on_root(lambda: model_file.read(path, with_tensors=False))
    if isinstance(saved, model_file.SavedGroup):
        raise UserError("--init cannot use an ensemble or a cascade")
    before, code = saved.architecture, replace(config.code, stored=saved.network)
    if not (before.model or saved.network or code.forward):
        raise UserError(f"{path} does not store its own network: give --model FILE.py:FUNCTION")
    network = with_defaults(config.network, **asdict(before))
    as_stored = replace(network, model=None) if is_own(network.model) else network
    for name in ARCHITECTURE:
        if getattr(as_stored, name) != getattr(before, name):
            raise UserError(f"{flag(name)} differs from that of the model in --init")
    if (network.loss == "poisson") != (before.loss == "poisson"):
        raise UserError(
            "--loss poisson has other outputs than the rest, so --init cannot change it"
        )
    encoding = saved.encoding.with_missing(config.source.missing)
    if isinstance(encoding, Encoding):
        encoding = encoding.without_date_limits()
    if isinstance(encoding, Tokenizer):  # rotary positions suit any length
        encoding = replace(encoding, context=config.source.context or encoding.context)
    return replace(config, network=network, code=code), encoding


def load_corpus(
    config: TrainConfig, world: World, encoding: AnyEncoding | Classes | None = None
) -> Corpus:
    if rows := synthetic.requested_rows(config.source.data):
        model = config.network.model
        width = (recipe_of(model if model in NPT_MODELS else "npt-big").network.hidden or ())[0]
        corpus = synthetic_corpus(config.source, rows, width, config.seed)
        if encoding not in (None, corpus.encoding):
            raise UserError(
                "the model to go on with was not trained on synthetic data: give --data"
            )
        return corpus
    source = defaults.data_options(config)
    set_threads(world, config.compute.threads)
    entry = with_workers(world, partial(cache_files, source, config.seed, encoding))
    return shared_corpus(world, entry, config.out)


def shared_corpus(world: World, entry: Path, out: Path | None) -> Corpus:
    """A run in `out` keeps the shuffle that it began with, by rows or by blocks."""
    await_file(world, entry / "notes.json", entry, "--cache-dir")
    files, earlier = world.on_root(lambda: cache.array_files(entry)), _earlier(out, world)
    in_blocks = BLOCK_ROWS in earlier.data if earlier else not fits_every_node(world, files)
    with node_copy(world, files) as copy:
        return world.on_each(lambda: open_corpus(entry, copy, in_blocks))


def schedule_of(config: TrainConfig, corpus: Corpus) -> Schedule:
    batch, stop = config.update.batch_size or 1, config.stop
    schedule = task_of(corpus.encoding).schedule(corpus, batch, config.seed)
    if block_rows := corpus.checksums.get(BLOCK_ROWS):
        schedule = BlockSchedule(**asdict(schedule), block_rows=block_rows)
    return replace(
        schedule, total_steps=stop.steps or (stop.epochs or 1) * schedule.steps_per_epoch
    )
