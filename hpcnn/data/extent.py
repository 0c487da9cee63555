"""The least and the greatest value of each encoded input, noted as the cache is filled."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hpcnn.data.encoding import Encoding
from hpcnn.data.image_features import ImageFeatures
from hpcnn.data.rows import Rows
from hpcnn.kernels import Array

NAME = "extent.json"


def noting_extent(chunks: Iterable[Rows], encoding: Encoding, entry: Path) -> Iterator[Rows]:
    """Passes the chunks on. Images have none, since a pixel is no variable of its own."""
    plain = 0 if isinstance(encoding.features, ImageFeatures) else encoding.features.expansion.plain
    low, high = np.full(plain, np.inf), np.full(plain, -np.inf)
    for rows in chunks:
        if plain and rows.size:
            x = rows.x[:, :plain]
            low, high = np.minimum(low, x.min(axis=0)), np.maximum(high, x.max(axis=0))
        yield rows
    (entry / NAME).write_text(json.dumps([low.tolist(), high.tolist()]))


def extent_in(entry: Path) -> Array | None:
    """[2, plain inputs]."""
    extent = np.array(json.loads((entry / NAME).read_text()), np.float32)
    return extent if extent.size else None
