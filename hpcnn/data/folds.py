"""Putting rows in the order of their folds, so that each fold is one stretch of the cache."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from hpcnn.data import cache
from hpcnn.data.rows import Rows
from hpcnn.data.source import CHUNK_VALUES
from hpcnn.kernels import Array
from hpcnn.system.arithmetic import ceil_div
from hpcnn.system.files import scratch_folder


def in_folds(chunks: Iterable[Rows], folds: Array, entry: Path) -> Iterator[Rows]:
    """They wait on disk, since they may be larger than memory."""
    names = [f"fold-{number}" for number in range(int(folds.max()) + 1)]
    with scratch_folder(entry.parent / "folds") as folder:
        with ExitStack() as cleanup:
            writers = [cleanup.enter_context(cache.PartWriter(folder, name)) for name in names]
            for rows in chunks:
                own, folds = folds[: rows.size], folds[rows.size :]
                for number, writer in enumerate(writers):
                    writer.append(rows.select(np.flatnonzero(own == number)))
        for name in names:
            rows = cache.map_part(folder, name)
            step = ceil_div(CHUNK_VALUES, sum(part[0].size for part in rows if part is not None))
            yield from (rows.select(slice(top, top + step)) for top in range(0, rows.size, step))
