"""What `evaluate` adds with --importance and --report. Both look at an even sample of the rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcnn.config import EvaluateConfig
from hpcnn.data.rows import Rows
from hpcnn.data.workers import Workers
from hpcnn.errors import UserError
from hpcnn.inference.files import open_for
from hpcnn.inference.importance import MOST_INPUTS, importance_of, inputs_of
from hpcnn.inference.model import Model
from hpcnn.parallel.helpers import with_workers
from hpcnn.parallel.world import World
from hpcnn.system.files import replacing

LEAST_ROWS, MOST_ROWS, MOST_VALUES = 200, 100_000, 1 << 24
MOST_UNASKED = 1000  # inputs, whose importance a report shows without --importance


def check_inspection(model: Model, config: EvaluateConfig) -> None:
    if config.importance and not inputs_of(model.encoding.features):
        raise UserError(f"--importance needs a table or arrays, of up to {MOST_INPUTS:,} inputs")
    if config.report and not config.report.absolute().parent.is_dir():
        raise UserError(f"there is no folder {config.report.parent} for --report")


def _sample(model: Model, count: int, config: EvaluateConfig, workers: Workers) -> Iterator[Rows]:
    encoding, top = model.encoding, 0
    width = sum(map(len, encoding.features.origins)) + encoding.target.width
    size = min(max(MOST_VALUES // width, LEAST_ROWS), MOST_ROWS, count)
    chosen = np.arange(size) * count // size
    with open_for(encoding, config.file, config.spelling, workers=workers) as source:
        for rows in source.chunks(encoding):
            yield rows.select(chosen[(top <= chosen) & (chosen < top + rows.size)] - top)
            top += rows.size


def inspect(
    model: Model, scores: dict[str, Any], count: int, config: EvaluateConfig, world: World
) -> dict[str, Any]:
    """Writes any report, and returns what is added to the `scores` of so many rows."""
    if not (config.importance or config.report):
        return {}
    rows = with_workers(world, lambda ranks: Rows.joined([*_sample(model, count, config, ranks)]))
    is_quick = 0 < len(inputs_of(model.encoding.features)) <= MOST_UNASKED
    importance = importance_of(model, rows, world) if config.importance or is_quick else {}

    def write() -> None:
        if config.report:
            from hpcnn.inference.report import page

            text = page(model, rows, count, scores, importance)
            with replacing(config.report) as file:
                file.write(text.encode())

    world.on_root(write)
    return {"importance": importance} if config.importance else {}
