"""Running a model over files: the root reads and writes, and all ranks compute."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

import numpy as np

from hpcnn.config import ModelAndData, PredictConfig
from hpcnn.data.formats import expand, open_source
from hpcnn.data.rows import Rows
from hpcnn.data.source import Source
from hpcnn.data.table.columns import TableFeatures
from hpcnn.errors import UserError
from hpcnn.inference.model import Model, load
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.precisions import slowness
from hpcnn.metrics import Tally
from hpcnn.ops.losses import loss_kernel
from hpcnn.parallel.blocks import as_slice, block_range
from hpcnn.parallel.cores import claim_threads
from hpcnn.parallel.world import World

T = TypeVar("T")
Compute = Callable[[Rows], Array]  # gives the outputs of each model


def _load(config: ModelAndData, world: World) -> Model:
    claim_threads(world, config.compute.threads)
    model = load(config.run, config.compute.precision)
    if world.is_root and (warning := slowness(config.compute.precision)):
        print(warning, file=sys.stderr)
    return model


def _open(config: ModelAndData, model: Model) -> AbstractContextManager[Source]:
    features = model.encoding.features
    expected = features.names if isinstance(features, TableFeatures) else []
    return open_source(expand(config.file), "test", config.spelling, expected)


def _with_helpers(world: World, models: list[Model], lead: Callable[[Compute], T]) -> T:
    """Run `lead` on the root, giving it a function that shares rows out among all the ranks."""

    def outputs(rows: Rows) -> Array:
        return np.stack([model.outputs(rows) for model in models])

    def compute(rows: Rows) -> Array:
        if world.size == 1:
            return outputs(rows)
        parts = (block_range(rows.size, world.size, rank) for rank in range(world.size))
        mine = world.scatter([rows.select(as_slice(part)) for part in parts])
        return np.concatenate(world.gather(outputs(mine)), axis=1)

    def lead_and_dismiss() -> T:
        try:
            return lead(compute)
        finally:
            world.scatter([None] * world.size)

    share: Rows | None
    while not world.is_root and (share := world.scatter(None)) is not None:
        world.gather(outputs(share))
    return world.on_root(lead_and_dismiss)


def predict_files(config: PredictConfig, world: World) -> None:
    model, out = _load(config, world), config.out

    def write(compute: Compute) -> None:
        from hpcnn.inference.output import prediction_writer

        if out and out.exists() and any(map(out.samefile, expand(config.file))):
            raise UserError(f"--out {out} would overwrite the input")
        with (
            _open(config, model) as source,
            prediction_writer(out, model.encoding.target) as append,
        ):
            for rows, kept in source.unlabelled_chunks(model.encoding, config.keep):
                append(compute(rows)[0], kept)

    _with_helpers(world, [model], write)


def evaluate_files(config: ModelAndData, world: World) -> dict[str, object]:
    """In a low precision, fp32 runs beside it to show what that costs."""
    model = _load(config, world)
    models = [model] if config.compute.precision == "fp32" else [model, load(config.run)]

    def score(compute: Compute) -> dict[str, object]:
        tallies = [Tally() for _ in models]
        with _open(config, model) as source:
            for rows in source.chunks(model.encoding):
                assert rows.y is not None
                for tally, outputs in zip(tallies, compute(rows), strict=True):
                    tally.observe(
                        outputs, rows.y, loss_kernel(cpu, rows.y)(outputs, rows.y, None, None, 0)
                    )
        scores, *fp32 = (tally.scores(model.encoding.target) for tally in tallies)
        if not scores:
            raise UserError("the data has no labelled rows")
        counts = {"rows": tallies[0].sums["rows"], "unlabelled_rows": source.unlabelled}
        if not fp32:
            return {**scores, **counts}
        return {**scores, **counts, "change_from_fp32": {k: scores[k] - fp32[0][k] for k in scores}}

    return _with_helpers(world, models, score)
