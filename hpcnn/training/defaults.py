"""The options that a user leaves open, decided from the model and the data."""

import math
from dataclasses import asdict, replace
from typing import cast

from hpcnn.config import (
    DataConfig,
    DistillConfig,
    ModelConfig,
    ParallelConfig,
    StopConfig,
    TrainConfig,
    owners_of,
)
from hpcnn.config.catalogue import MODELS
from hpcnn.config.options import Options, flag, with_defaults
from hpcnn.config.own_code import is_own
from hpcnn.data import synthetic
from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.corpus import Corpus
from hpcnn.data.encoding import Encoding
from hpcnn.data.image_features import ImageFeatures
from hpcnn.data.table.columns import TableFeatures
from hpcnn.data.target import Values
from hpcnn.data.text.encoding import TextEncoding
from hpcnn.data.text.tokenizer import Tokenizer
from hpcnn.errors import UserError
from hpcnn.models.recipe import Recipe, model_name, recipe_of
from hpcnn.optim.optimizer import MOMENTUM, optimizer_named
from hpcnn.system.arithmetic import ceil_div
from hpcnn.training.resuming import Config

MOST_EPOCHS, PATIENCE, TABLE_STEPS = 200, 8, 1500
MOST_RECIPE_EPOCHS, PATIENT_STEPS = 500, 2000  # for a recipe that has its own number of steps
DATA_FOR: dict[type, str] = {
    Encoding: "a table, arrays or images",
    TextEncoding: "--data SOURCE TARGET, two parallel text files",
    Tokenizer: "--data FILE, of plain text",
}
SHORTEST_WARMUP = 30  # steps, since the full rate would wreck a short run


def _check_they_apply(given: Options, model: str) -> None:
    for name, value in vars(given).items():
        if value is not None and not recipe_of(model).takes(name):
            owners = " or ".join(one for one in MODELS if name in recipe_of(one).own_options)
            remedy = f": give --model {owners}" * bool(owners)
            raise UserError(f"{flag(name)} does not apply to --model {model}{remedy}")


def data_options(config: TrainConfig) -> DataConfig:
    """With those that the model decides."""
    model = model_name(config.network)
    _check_they_apply(config.source, model)
    source, given = recipe_of(model).source, config.source
    if (loss := config.network.loss) and not config.init:  # it is a loss of the values themselves
        is_named = not is_own(loss) and given.threshold is None
        given = with_defaults(given, target_scale="linear", task="regression" if is_named else None)
    decided = {
        name: getattr(source, name) for name in ("embed", "tokens", "context", "scaling", "ramps")
    }
    return with_defaults(given, **decided)


def _batch_size(rows: int, recipe: Recipe) -> int:
    """A power of two that leaves a small data set enough steps, and a large one not too many."""
    wanted = min(max(rows // 2048, 256), 4096) * recipe.batch_factor
    wanted = min(wanted, rows // recipe.epoch_steps)
    return max(1 << wanted.bit_length() >> 1, 16)


def parallel_defaults(given: ParallelConfig, usual: str = "auto") -> ParallelConfig:
    strategy = given.strategy or usual
    if strategy == "auto" and given.grid:
        strategy = "cannon"
    for name, value in vars(given).items():
        owners = owners_of(name)
        if owners and value is not None and strategy not in owners:
            raise UserError(f"{flag(name)} is for --strategy {' or '.join(owners)}, not {strategy}")
    if given.topk and given.compress != "topk":
        raise UserError("--topk needs --compress topk")
    if given.gamma and given.compress in (None, "none"):
        raise UserError("--gamma needs --compress sign or topk")
    by_strategy: dict[str, dict[str, object]] = {
        "gossip": {"period": 1, "compress": "none", "topology": "ring"},
        "average": {"period": 8},
    }
    compression = {"sign": {"gamma": 0.4}, "topk": {"gamma": 0.1, "topk": 0.01}}
    defaults = {**by_strategy.get(strategy, {}), **compression.get(str(given.compress), {})}
    return with_defaults(replace(given, strategy=strategy), **defaults)


def _epochs_for(steps: int, rows: int, batch_size: int, most: int) -> int:
    """The rate falls over this many, so they are about what the data needs, and not a ceiling."""
    return min(max(steps * batch_size // rows, 10), most)


def _gossip_gain(parallel: ParallelConfig, ranks: int) -> float:
    """A gossiping rank divides by its own noisier gradients, so the mean moves sqrt(P) slower.

    Making up for that pays only as far as frequent, exact mixing keeps the ranks together.
    """
    if parallel.compress != "none":
        return 1.0
    return math.sqrt(max(min(ranks, 8) / (parallel.period or 1), 1))


def _sgd_rate(corpus: Corpus, batch_size: int) -> float:
    """The L2 loss is a mean over the outputs, so the many of synthetic data need a larger rate.

    Twice this one diverges as the weights grow, and so would a small batch at the full rate.
    """
    if not corpus.is_synthetic:
        return 0.01
    return 0.001 * cast(Encoding, corpus.encoding).target.width * min(batch_size / 128, 1)


def _model_for(config: TrainConfig, corpus: Corpus) -> str:
    """Tables and simulations have their own, unless the options speak of a plain network."""
    network, parallel, features = config.network, config.parallel, corpus.features
    chosen = (
        *(network.model, config.code.forward, config.code.stored),
        *(network.hidden, network.activation, config.update.optimizer),
        *(parallel.strategy, parallel.grid),
    )
    if all(each is None for each in chosen) and not corpus.is_synthetic:
        is_student = isinstance(config, DistillConfig)  # which is meant to be cheap
        if isinstance(features, TableFeatures) and not is_student:
            return "tabular"
        if type(features) is ArrayFeatures and isinstance(
            cast(Encoding, corpus.encoding).target, Values
        ):
            return "surrogate"
    return model_name(network, corpus.is_synthetic, isinstance(features, ImageFeatures))


def with_model(config: Config, corpus: Corpus) -> Config:
    """It names its model, so that options which are added later cannot choose another."""
    return replace(config, network=replace(config.network, model=_model_for(config, corpus)))


def _network(config: TrainConfig, corpus: Corpus) -> tuple[ModelConfig, Recipe]:
    model = _model_for(config, corpus)
    _check_they_apply(config.network, model)
    if type(corpus.encoding) is not (kind := recipe_of(model).learns_from):
        raise UserError(f"{model} learns from {DATA_FOR[kind]}")
    recipe = recipe_of(model).suited_to(corpus.encoding, corpus.usual_rows)
    network = with_defaults(config.network, **{**asdict(recipe.network), "model": model})
    is_table = isinstance(corpus.features, TableFeatures)
    return with_defaults(network, dropout=0.05 if is_table else 0.0), recipe


def _stop(given: StopConfig, corpus: Corpus, recipe: Recipe, batch_size: int) -> StopConfig:
    if given.patience and not len(corpus.valid):
        raise UserError("--patience needs validation data")
    if given.epochs or given.steps:
        return given
    rows = corpus.usual_rows
    if recipe.steps_for:
        epochs = _epochs_for(recipe.steps_for(rows), rows, batch_size, MOST_RECIPE_EPOCHS)
        patience = max(PATIENT_STEPS * batch_size // rows, PATIENCE) if len(corpus.valid) else None
        return with_defaults(given, epochs=epochs, patience=patience)
    if recipe.epochs or corpus.is_synthetic or not len(corpus.valid):
        return replace(given, epochs=recipe.epochs or (6 if corpus.is_synthetic else 20))
    is_table = isinstance(corpus.features, TableFeatures)
    epochs = _epochs_for(TABLE_STEPS, rows, batch_size, MOST_EPOCHS) if is_table else MOST_EPOCHS
    return with_defaults(given, epochs=epochs, patience=PATIENCE)


def resolve(config: TrainConfig, corpus: Corpus, ranks: int) -> TrainConfig:
    is_table = isinstance(corpus.features, TableFeatures)
    network, recipe = _network(config, corpus)
    if is_own(network.model) and (unused := config.given & {"hidden", "activation", "dropout"}):
        raise UserError(f"{flag(min(unused))} does not apply to your own network")
    parallel = parallel_defaults(config.parallel, recipe.strategy)
    update = with_defaults(config.update, optimizer=recipe.update.optimizer or "adam")
    optimizer = optimizer_named(update.optimizer)
    if "longest_side" in config.given and update.optimizer != "soap":
        raise UserError("--longest-side is for --optimizer soap")
    update = with_defaults(update, weight_decay=optimizer.usual_decay)
    # SOAP's rate and decay do not carry over to the others, nor theirs to it.
    is_alike = optimizer.usual_rate == optimizer_named(recipe.update.optimizer).usual_rate
    rate = recipe.update.lr if is_alike else None
    if is_alike and recipe.decay_for:
        update = with_defaults(update, weight_decay=recipe.decay_for(corpus.usual_rows))
    update = with_defaults(update, **{**asdict(recipe.update), "lr": None})
    batch_size = update.batch_size or (
        synthetic.BATCH if corpus.is_synthetic else _batch_size(corpus.usual_rows, recipe)
    )
    gain = _gossip_gain(parallel, min(ranks, batch_size))  # any further ranks repeat rows
    adam_rate = (rate or optimizer.usual_rate or (0.003 if is_table else 0.001)) * gain
    update = with_defaults(
        update,
        lr=adam_rate if optimizer.is_adaptive else _sgd_rate(corpus, batch_size),
        schedule="cosine" if is_table else "constant",
        weight_decay=1e-4 if is_table else 0.0,
        momentum=MOMENTUM,
        batch_size=batch_size,
    )
    stop = _stop(config.stop, corpus, recipe, batch_size)
    if recipe.warming_share:
        steps = stop.steps or (stop.epochs or 1) * ceil_div(corpus.usual_rows, batch_size)
        usual = recipe.steps_for(corpus.usual_rows) if recipe.steps_for else steps
        warmup = int(recipe.warming_share * min(steps, usual))
        update = with_defaults(update, warmup=max(warmup, SHORTEST_WARMUP))
    return replace(config, network=network, update=update, stop=stop, parallel=parallel)
