"""Running a model over files: the root reads and writes, and all ranks compute."""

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
from hpcnn.metrics import Scores, Tally
from hpcnn.ops.losses import loss_kernel
from hpcnn.parallel.cores import claim_threads
from hpcnn.parallel.world import World, as_slice, block_range

T = TypeVar("T")
Compute = Callable[[Rows], Array]


def _open(config: ModelAndData, model: Model) -> AbstractContextManager[Source]:
    features = model.encoding.features
    expected = features.names if isinstance(features, TableFeatures) else []
    return open_source(expand(config.file), "test", config.spelling, expected)


def _with_helpers(world: World, model: Model, lead: Callable[[Compute], T]) -> T:
    """Run `lead` on the root, giving it a function that shares rows out among all the ranks."""

    def compute(rows: Rows) -> Array:
        if world.size == 1:
            return model.outputs(rows)
        parts = (block_range(rows.size, world.size, rank) for rank in range(world.size))
        mine = world.scatter([rows.select(as_slice(part)) for part in parts])
        return np.concatenate(world.gather(model.outputs(mine)))

    def lead_and_dismiss() -> T:
        try:
            return lead(compute)
        finally:
            world.scatter([None] * world.size)

    share: Rows | None
    while not world.is_root and (share := world.scatter(None)) is not None:
        world.gather(model.outputs(share))
    return world.on_root(lead_and_dismiss)


def predict_files(config: PredictConfig, world: World) -> None:
    claim_threads(world, config.compute.threads)
    model, out = load(config.run), config.out

    def write(compute: Compute) -> None:
        from hpcnn.inference.output import prediction_writer

        if out and out.exists() and any(map(out.samefile, expand(config.file))):
            raise UserError(f"--out {out} would overwrite the input")
        with (
            _open(config, model) as source,
            prediction_writer(out, model.encoding.target) as append,
        ):
            for rows, kept in source.unlabelled_chunks(model.encoding, config.keep):
                append(compute(rows), kept)

    _with_helpers(world, model, write)


def evaluate_files(config: ModelAndData, world: World) -> Scores:
    claim_threads(world, config.compute.threads)
    model = load(config.run)

    def score(compute: Compute) -> Scores:
        tally = Tally()
        with _open(config, model) as source:
            for rows in source.chunks(model.encoding):
                assert rows.y is not None
                outputs = compute(rows)
                tally.observe(
                    outputs, rows.y, loss_kernel(cpu, rows.y)(outputs, rows.y, None, None, 0)
                )
            if not (scores := tally.scores(model.encoding.target)):
                raise UserError("the data has no labelled rows")
            return scores | {"rows": int(tally.sums["rows"]), "unlabelled_rows": source.unlabelled}

    return _with_helpers(world, model, score)
