"""Running a model over files: the root reads and writes, and all ranks compute."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from hpcnn.config import ModelAndData, PredictConfig
from hpcnn.data.formats import expand, open_source
from hpcnn.data.rows import Rows
from hpcnn.errors import UserError
from hpcnn.inference.model import Model, load
from hpcnn.kernels import Array
from hpcnn.parallel.cores import claim_threads
from hpcnn.parallel.world import World, as_slice, block_range

T = TypeVar("T")
Compute = Callable[[Rows], Array]


def _chunks(config: ModelAndData, model: Model, labelled: bool) -> Iterator[Rows]:
    with open_source(expand(config.file), "test") as source:
        yield from source.chunks(model.encoding, labelled)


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
        with prediction_writer(out, model.encoding.target) as append:
            for rows in _chunks(config, model, labelled=False):
                append(compute(rows))

    _with_helpers(world, model, write)
