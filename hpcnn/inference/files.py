"""Running a model over files. Each rank takes its pieces from reading to spelling out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from hpcnn.config import EvaluateConfig, PredictConfig, SpellingConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.folders import expand
from hpcnn.data.formats import open_source
from hpcnn.data.rows import Rows
from hpcnn.data.source import Kept, Source
from hpcnn.data.table.columns import TableFeatures
from hpcnn.data.target import Target
from hpcnn.data.workers import ALONE, Workers
from hpcnn.errors import UserError, tell
from hpcnn.inference.metrics import FullTally, Tally
from hpcnn.inference.model import Model
from hpcnn.inference.ranges import Strays
from hpcnn.kernels import Array
from hpcnn.parallel.helpers import OnEachRank, with_workers
from hpcnn.parallel.world import World
from hpcnn.system.arithmetic import as_slice, block_range

Compute = Callable[[Rows], Array]  # gives a stack of outputs, such as those of each model
Answered = tuple[Array, Array]  # outputs, and the true labels
T = TypeVar("T")
FEW_OUTPUTS = 32  # for a row
MOST_OUTPUTS = 1 << 22  # in one part of a piece


def open_for(
    encoding: Encoding,
    files: Sequence[str],
    spelling: SpellingConfig,
    part: str = "test",
    workers: Workers = ALONE,
) -> AbstractContextManager[Source]:
    if not files:
        raise UserError("name the data after the run: only a translator reads standard input")
    expected = encoding.features.names if isinstance(encoding.features, TableFeatures) else []
    return open_source(expand(files), part, spelling, expected, workers=workers)


def _shared(compute: Compute, workers: Workers, rows: Rows) -> Array:
    """With any ranks that have no piece of their own. No row's outputs depend on the others'."""
    shares = (block_range(rows.size, workers.size, share) for share in range(workers.size))
    parts = [rows.select(as_slice(share)) for share in shares]
    return np.concatenate(list(workers.map(compute, parts)), axis=1)


def _on_each_rank(models: list[Model]) -> Compute:
    def outputs(rows: Rows) -> Array:
        return np.stack([model.outputs(rows) for model in models])

    return OnEachRank("outputs", outputs)


def sharing_rows(world: World, models: list[Model], lead: Callable[[Compute], T]) -> T:
    """Run `lead` on the root, giving it a function that shares rows out among all the ranks."""
    compute = _on_each_rank(models)
    return with_workers(world, lambda workers: lead(partial(_shared, compute, workers)))


def _has_few_outputs(encoding: Encoding) -> bool:
    """Or else the answers to a whole piece might not fit, and the root deals out smaller parts."""
    return encoding.target.width <= FEW_OUTPUTS


def _parts(rows: Rows, target: Target) -> Iterator[slice]:
    step = max(MOST_OUTPUTS // target.width, 1)
    return (slice(top, top + step) for top in range(0, rows.size, step))


def _answer(
    compute: Compute,
    spell: Callable[[Array, Kept], T],
    count: Callable[[Rows], Strays],
    chunk: tuple[Rows, Kept],
) -> tuple[T, Strays]:
    rows, kept = chunk
    return spell(compute(rows), kept), count(rows)


def _adding_up(strays: Strays, answers: Iterator[tuple[T, Strays]]) -> Iterator[T]:
    for answer, own in answers:
        strays.add(own)
        yield answer


def _predictor(model: Model, interval: float | None) -> Compute:
    """Its stack has the outputs, and then the half widths of any intervals."""
    if not interval:
        return _on_each_rank([model])
    errors = model.interval_errors(interval)
    return OnEachRank("intervals", partial(model.outputs_and_half_widths, errors))


def predict_rows(model: Model, config: PredictConfig, world: World) -> None:
    encoding, compute = model.encoding, world.on_each(lambda: _predictor(model, config.interval))

    def strays_among(rows: Rows) -> Strays:
        return Strays.among(model.outside(rows)) if model.knows_range else Strays()

    count, strays = OnEachRank("strays", strays_among), Strays()

    def write(workers: Workers) -> None:
        from hpcnn.inference import array_output, output

        if config.out and array_output.is_asked_for(config):
            spell: Callable[..., Any] = partial(array_output.spelt, config.out, encoding.target)
            finish: Callable[..., None] = array_output.write
        else:
            spell = partial(output.spelt, encoding.target, output.is_csv(config.out))
            finish = output.write
        answer = partial(_answer, partial(_shared, compute, workers), spell, count)
        readers = workers if _has_few_outputs(encoding) else ALONE
        with open_for(encoding, config.file, config.spelling, workers=readers) as source:
            if _has_few_outputs(encoding):
                answers = source.unlabelled_chunks(encoding, config.keep, answer)
            else:
                parts = (
                    (rows.select(part), {name: column[part] for name, column in kept.items()})
                    for rows, kept in source.unlabelled_chunks(encoding, config.keep)
                    for part in _parts(rows, encoding.target)
                )
                answers = workers.map(answer, parts)
            none = np.empty((1 + bool(config.interval), 0, encoding.target.width), np.float32)
            finish(config.out, _adding_up(strays, answers), partial(spell, none, {}))
        if strays.outside:
            tell(f"hpcnn: {strays.describe(model.input_names)}\n")

    with_workers(world, write)


def _score(
    compute: Compute, target: Target, tally: Callable[[Answered], Tally], rows: Rows
) -> list[list[Tally]]:
    """Of each part of the rows, for each model."""
    parts = map(rows.select, _parts(rows, target))
    return [[tally((outputs, np.asarray(p.y))) for outputs in compute(p)] for p in parts]


def score_rows(
    models: list[Model], config: EvaluateConfig, world: World
) -> tuple[list[dict[str, Any]], dict[str, int]]:
    encoding, compute = models[0].encoding, _on_each_rank(models)

    def tally_of(answered: Answered) -> Tally:
        (tally := FullTally()).observe(*answered, encoding.target, models[0].loss)
        return tally

    tally = OnEachRank("tally", tally_of)

    def score(workers: Workers) -> tuple[list[dict[str, Any]], dict[str, int]]:
        work = partial(_score, partial(_shared, compute, workers), encoding.target, tally)
        totals = [FullTally() for _ in models]
        with open_for(encoding, config.file, config.spelling, workers=workers) as source:
            for tallies in chain.from_iterable(source.chunks(encoding, work)):
                for total, later in zip(totals, tallies, strict=True):
                    total.extend(later)
        if not (count := int(totals[0].sums.get("rows", 0))):
            raise UserError("the data has no labelled rows")
        counts = {"rows": count, "unlabelled_rows": source.unlabelled}
        return [total.report(encoding.target) for total in totals], counts

    return with_workers(world, score)
