"""What a run says about itself, as it goes and in summary.json."""

import platform
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache
from importlib.metadata import distributions
from itertools import islice
from pathlib import Path

from hpcnn import kernels
from hpcnn.config import DataConfig, TrainConfig
from hpcnn.config.own_code import is_own
from hpcnn.data.corpus import Corpus
from hpcnn.data.table.columns import TableFeatures
from hpcnn.inference.metrics import Scores
from hpcnn.kernels.precisions import slowness
from hpcnn.ops.dense import FEW_ROWS
from hpcnn.parallel.cores import Resources
from hpcnn.planning.choice import Choice
from hpcnn.tasks.task import task_of
from hpcnn.training.progress import describe
from hpcnn.training.record import Record
from hpcnn.training.trainer import Effort, Trainer


@cache
def _versions() -> str:
    names = ("hpcnn", "numpy", "mpi4py")
    found = (f"{d.name} {d.version}" for n in names for d in islice(distributions(name=n), 1))
    return ", ".join([*found, f"Python {platform.python_version()}"])


def best_shares(record: Record) -> dict[str, list[float]]:
    best = record.history[record.best_epoch - 1]
    return {name: shares for name, shares in best.items() if name.endswith("_shares")}


def _meaning_of_scores(source: DataConfig, corpus: Corpus) -> str | None:
    """Where a user might take them for the answer to another question."""
    features, kind = corpus.features, corpus.split.kind
    dates = (
        [n for n in features.numbers if n.is_time] if isinstance(features, TableFeatures) else []
    )
    if kind == "time":
        return f"validation has the latest rows by {source.split_time}: scores are for the future"
    if kind == "groups":
        when = ", at dates among those of the data" * bool(dates)
        return (
            f"validation has whole groups by {source.split_groups}: scores are for new ones{when}"
        )
    if kind == "random" and dates and len(corpus.valid):
        return (
            "validation rows are drawn at random: scores are for dates among those of the data. "
            f"For later ones, give --split-time {shlex.quote(dates[0].name)}"
        )
    return None


def about_the_data(source: DataConfig, corpus: Corpus) -> Iterator[str]:
    yield from corpus.encoding.describe()
    if corpus.unlabelled:
        yield f"{corpus.unlabelled:,} {task_of(corpus.encoding).left_out}, and are left out"
    yield from filter(None, [_meaning_of_scores(source, corpus)])


def introduction(config: TrainConfig, trainer: Trainer, choice: Choice) -> Iterator[str]:
    corpus, rows = trainer.corpus, trainer.task.rows_name
    if config.recalled:
        yield f"from the checkpoint: {config.recalled}"
    yield from about_the_data(config.source, corpus)
    is_unnamed = trainer.network.is_own and not is_own(config.network.model)
    name = "own network" if is_unnamed else config.network.model
    yield (
        f"{name}: {trainer.strategy.parameters.count:,} parameters; "
        f"{len(corpus.train):,} training and {len(corpus.valid):,} validation {rows}; "
        f"{config.update.optimizer} at {config.update.lr:g}, batch {config.update.batch_size}\n"
        f"{config.parallel.strategy}{trainer.strategy.layout_in_words} "
        f"on {trainer.world.size} x {kernels.cpu.threads()} (ranks x threads), "
        f"{config.compute.precision} on {kernels.cpu.path()} kernels"
    )
    yield from filter(None, (choice.reason, trainer.strategy.remark))
    if trainer.world.is_root and (warning := slowness(config.compute.precision)):
        yield warning


def epoch_line(epoch: int, effort: Effort, scores: Scores, figures: dict[str, object]) -> str:
    numbers = {name: value for name, value in figures.items() if isinstance(value, float)}
    return (
        f"epoch {epoch:<3} train loss {effort.mean_loss:<9.5g} {effort.seconds:6.2f} s"
        f"  {'valid ' * bool(scores)}{describe(scores | numbers)}".rstrip()
    )


def conclusion(config: TrainConfig, record: Record, trainer: Trainer, model: Path) -> Iterator[str]:
    for name, shares in best_shares(record).items():
        yield f"{name}  {' '.join(f'{share:.3f}' for share in shares)}"
    steps, seconds, unit = trainer.strategy.step, record.total.seconds, trainer.task.terms_name
    yield f"{steps:,} steps in {seconds:,.2f} s, {record.total.terms / seconds:,.0f} {unit}/s"
    if (asked := config.compute.precision) != "fp32" and record.total.narrow_share < 0.5:
        yield (
            f"{record.total.narrow_share:.0%} of the multiplications ran in {asked}: products with "
            f"under {FEW_ROWS} rows a rank, thin layers and mostly zero inputs stay in fp32"
        )
    yield f"saved epoch {record.best_epoch} to {model}  {describe(record.best)}".rstrip()


def summary_of(
    config: TrainConfig, trainer: Trainer, record: Record, resources: Resources, choice: Choice
) -> dict[str, object]:
    total, corpus = record.total, trainer.corpus
    precision = config.compute.precision if total.narrow_multiplications else "fp32"
    return {
        "ranks": choice.launched,
        "working_ranks": choice.ranks,
        "threads": resources.threads,
        "nodes": resources.nodes,
        "cores": resources.cores,
        "strategy": config.parallel.strategy,
        "precision": precision,
        "precision_share": total.narrow_share or 1.0,
        "kernel": kernels.cpu.path(),
        "processor": kernels.processor_name(),
        "mpi": trainer.world.library,
        "versions": trainer.world.on_root(_versions),
        "model": asdict(config.network),
        "optimizer": asdict(config.update),
        "parallel": {k: v for k, v in asdict(config.parallel).items() if v is not None},
        "seed": config.seed,
        "parameters": trainer.strategy.parameters.count,
        "train_rows": len(corpus.train),
        "valid_rows": len(corpus.valid),
        "split": corpus.split.kind,
        "unlabelled_rows": corpus.unlabelled,
        "epochs": len(record.history),
        "steps": trainer.strategy.step,
        "samples": total.samples,
        "train_seconds": total.seconds,
        "samples_per_s": total.samples / total.seconds,
        f"{trainer.task.terms_name}_per_s": total.terms / total.seconds,
        "comm_seconds": total.comm_seconds,
        "bytes_sent": round(total.bytes_sent),
        "train_loss": record.history[-1]["train_loss"],
        "best_epoch": record.best_epoch,
        "valid": record.best,
        **best_shares(record),
    }
