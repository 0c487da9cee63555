"""Running a model over files: the root reads and writes, and all ranks compute."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TypeVar

import numpy as np

from hpcnn.config import EvaluateConfig, PredictConfig, SpellingConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.folders import expand
from hpcnn.data.formats import open_source
from hpcnn.data.rows import Rows
from hpcnn.data.source import Source
from hpcnn.data.table.columns import TableFeatures
from hpcnn.data.target import Target
from hpcnn.errors import UserError
from hpcnn.inference.metrics import Scores, Tally
from hpcnn.inference.model import Model
from hpcnn.kernels import Array
from hpcnn.parallel.helpers import Spread, with_helpers
from hpcnn.parallel.world import World
from hpcnn.system.arithmetic import as_slice, block_range

Compute = Callable[[Rows], Array]  # gives the outputs of each model
T = TypeVar("T")
MOST_OUTPUTS = 1 << 23


def open_for(
    encoding: Encoding, files: Sequence[str], spelling: SpellingConfig, part: str = "test"
) -> AbstractContextManager[Source]:
    if not files:
        raise UserError("name the data after the run: only a translator reads standard input")
    expected = encoding.features.names if isinstance(encoding.features, TableFeatures) else []
    return open_source(expand(files), part, spelling, expected)


def sharing_rows(world: World, models: list[Model], lead: Callable[[Compute], T]) -> T:
    """Run `lead` on the root, giving it a function that shares rows out among all the ranks."""

    def compute(spread: Spread[Rows, Array], rows: Rows) -> Array:
        parts = (block_range(rows.size, world.size, rank) for rank in range(world.size))
        return np.concatenate(spread([rows.select(as_slice(part)) for part in parts]), axis=1)

    def outputs(rows: Rows) -> Array:
        return np.stack([model.outputs(rows) for model in models])

    return with_helpers(world, outputs, lambda spread: lead(partial(compute, spread)))


def _parts(rows: Rows, target: Target) -> Iterator[slice]:
    """Narrow rows come in long chunks, whose answers would not fit with very many classes."""
    step = max(MOST_OUTPUTS // target.width, 1)
    return (slice(top, top + step) for top in range(0, rows.size, step))


def predict_rows(model: Model, config: PredictConfig, world: World) -> None:
    def write(compute: Compute) -> None:
        from hpcnn.inference.output import prediction_writer

        with (
            open_for(model.encoding, config.file, config.spelling) as source,
            prediction_writer(config.out, model.encoding.target) as append,
        ):
            for rows, kept in source.unlabelled_chunks(model.encoding, config.keep):
                for part in _parts(rows, model.encoding.target):
                    append(compute(rows.select(part))[0], {n: c[part] for n, c in kept.items()})

    sharing_rows(world, [model], write)


def score_rows(
    models: list[Model], config: EvaluateConfig, world: World
) -> tuple[list[Scores], dict[str, int]]:
    encoding = models[0].encoding

    def score(compute: Compute) -> tuple[list[Scores], dict[str, int]]:
        tallies, count = [Tally() for _ in models], 0
        with open_for(encoding, config.file, config.spelling) as source:
            chunks = source.chunks(encoding)
            for rows in (c.select(part) for c in chunks for part in _parts(c, encoding.target)):
                count += rows.size
                for tally, outputs in zip(tallies, compute(rows), strict=True):
                    tally.observe(outputs, np.asarray(rows.y), encoding.target, models[0].loss)
        if not count:
            raise UserError("the data has no labelled rows")
        counts = {"rows": count, "unlabelled_rows": source.unlabelled}
        return [tally.scores(encoding.target) for tally in tallies], counts

    return sharing_rows(world, models, score)
