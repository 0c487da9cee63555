"""The options that a user leaves open, decided from the model and the data."""

import math
from dataclasses import replace

from hpcnn.config import SETTINGS_OF, ParallelConfig, TrainConfig
from hpcnn.data import synthetic
from hpcnn.data.corpus import Corpus
from hpcnn.data.table.columns import TableFeatures
from hpcnn.errors import UserError
from hpcnn.models.catalogue import NPT_HIDDEN
from hpcnn.options import flag, with_defaults

MOST_EPOCHS, PATIENCE, TABLE_STEPS = 200, 8, 1500


def model_name(config: TrainConfig, is_synthetic: bool) -> str:
    return config.network.model or ("npt-big" if is_synthetic else "mlp")


def _batch_size(rows: int) -> int:
    """A power of two that leaves a small data set enough steps, and a large one not too many."""
    wanted = min(rows // 64, 256) if rows < 1 << 19 else min(rows // 2048, 4096)
    return max(1 << wanted.bit_length() >> 1, 16)


def parallel_defaults(given: ParallelConfig, usual: str = "auto") -> ParallelConfig:
    strategy = given.strategy or usual
    if strategy == "auto" and given.grid:
        strategy = "cannon"
    for name, value in vars(given).items():
        owners = [owner for owner, names in SETTINGS_OF.items() if name in names]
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


def _table_epochs(rows: int, batch_size: int) -> int:
    """The rate falls over this many, so they are about what a table needs rather than a ceiling."""
    return min(max(TABLE_STEPS * batch_size // rows, 10), MOST_EPOCHS)


def _gossip_gain(parallel: ParallelConfig, ranks: int) -> float:
    """A gossiping rank divides by its own noisier gradients, so the mean moves sqrt(P) slower.

    Making up for that pays only as far as frequent, exact mixing keeps the ranks together.
    """
    if parallel.compress != "none":
        return 1.0
    return math.sqrt(max(min(ranks, 8) / (parallel.period or 1), 1))


def resolve(config: TrainConfig, corpus: Corpus, ranks: int) -> TrainConfig:
    is_synthetic, is_table = (
        corpus.is_synthetic,
        isinstance(corpus.encoding.features, TableFeatures),
    )
    model = model_name(config, is_synthetic)
    is_npt = model in NPT_HIDDEN
    parallel = parallel_defaults(config.parallel, "cannon" if is_npt else "auto")
    network = with_defaults(
        config.network,
        model=model,
        hidden=NPT_HIDDEN.get(model, (256, 128)),
        activation="leaky-relu" if is_npt else "relu",
        dropout=0.05 if is_table else 0.0,
    )
    update = with_defaults(config.update, optimizer="sgd" if is_npt else "adam")
    adam_rate = (0.003 if is_table else 0.001) * _gossip_gain(parallel, ranks)
    # The L2 loss is a mean over the outputs, so many outputs need a larger rate.
    sgd_rate = 0.002 * corpus.encoding.target.width if is_synthetic else 0.01
    update = with_defaults(
        update,
        lr=adam_rate if update.optimizer == "adam" else sgd_rate,
        schedule="cosine" if is_table else "constant",
        weight_decay=1e-6 if is_npt else 1e-4 if is_table else 0.0,
        batch_size=synthetic.BATCH if is_synthetic else _batch_size(len(corpus.train)),
    )
    stop = config.stop
    if stop.patience and not len(corpus.valid):
        raise UserError("--patience needs validation data")
    if not (stop.epochs or stop.steps):
        if is_synthetic or not len(corpus.valid):
            stop = replace(stop, epochs=4 if is_synthetic else 20)
        else:
            stop = with_defaults(
                stop,
                epochs=_table_epochs(len(corpus.train), update.batch_size or 1)
                if is_table
                else MOST_EPOCHS,
                patience=PATIENCE,
            )
    return replace(config, network=network, update=update, stop=stop, parallel=parallel)
