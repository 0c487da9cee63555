"""Running a model over files: the root reads and writes, and all ranks compute."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from hpcnn.config import EvaluateConfig, PredictConfig, SpellingConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.folders import expand
from hpcnn.data.formats import open_source
from hpcnn.data.rows import Rows
from hpcnn.data.source import Source
from hpcnn.data.table.columns import TableFeatures
from hpcnn.data.target import Target
from hpcnn.data.text.lines import STANDARD_INPUT
from hpcnn.errors import UserError, tell
from hpcnn.files import protect
from hpcnn.inference.loading import open_saved, paths_of, read_all
from hpcnn.inference.model import Model
from hpcnn.inference.translation.files import score_files, translate_files
from hpcnn.inference.translation.translator import Translator
from hpcnn.kernels import Array
from hpcnn.kernels.precisions import slowness
from hpcnn.metrics import Scores, Tally
from hpcnn.model_file import locate
from hpcnn.parallel.blocks import as_slice, block_range
from hpcnn.parallel.cores import set_threads
from hpcnn.parallel.helpers import Spread, with_helpers
from hpcnn.parallel.watchdog import Watchdog
from hpcnn.parallel.world import World

Compute = Callable[[Rows], Array]  # gives the outputs of each model
T = TypeVar("T")
MOST_OUTPUTS = 1 << 23


def _load(config: EvaluateConfig, world: World, *precisions: str) -> list[Any]:
    """The model in each precision. One rank reads it, so that all have the same one."""
    set_threads(world, config.compute.threads)
    saved = world.on_root(lambda: read_all(config.run, config.missing))
    if world.is_root and (warning := slowness(config.compute.precision)):
        tell(f"{warning}\n")
    return world.on_each(lambda: [open_saved(saved, each, config.combine) for each in precisions])


def _watched(config: EvaluateConfig, world: World) -> AbstractContextManager[object]:
    """To wait for standard input is no stall, and one rank waits for no other."""
    is_watched = world.size > 1 and config.file not in ((), (STANDARD_INPUT,))
    return Watchdog(world, config.stall_limit) if is_watched else nullcontext()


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


def _check_out(config: PredictConfig) -> None:
    if config.out:
        inputs = expand([name for name in config.file if name != STANDARD_INPUT])
        protect([*inputs, Path("/dev/stdin"), *map(locate, paths_of(config.run))], [config.out])


def predict_files(config: PredictConfig, world: World) -> None:
    with _watched(config, world):
        (model,) = _load(config, world, config.compute.precision)
        world.on_root(lambda: _check_out(config))
        predict: Any = translate_files if isinstance(model, Translator) else _predict_rows
        predict(model, config, world)


def _predict_rows(model: Model, config: PredictConfig, world: World) -> None:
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


def _score_rows(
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
                    tally.observe(outputs, np.asarray(rows.y), encoding.target)
        if not count:
            raise UserError("the data has no labelled rows")
        counts = {"rows": count, "unlabelled_rows": source.unlabelled}
        return [tally.scores(encoding.target) for tally in tallies], counts

    return sharing_rows(world, models, score)


def evaluate_files(config: EvaluateConfig, world: World) -> dict[str, object]:
    """In a low precision, fp32 runs beside it to show what that costs."""
    with _watched(config, world):
        models = _load(config, world, *dict.fromkeys([config.compute.precision, "fp32"]))
        score = score_files if isinstance(models[0], Translator) else _score_rows
        (scores, *fp32), counts = score(models, config, world)
    if not fp32:
        return {**scores, **counts}
    return {**scores, **counts, "change_from_fp32": {k: scores[k] - fp32[0][k] for k in scores}}
