"""The least and the greatest value of each encoded input, noted as the cache is filled."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.encoding import Encoding
from hpcnn.data.image_features import ImageFeatures
from hpcnn.data.rows import Rows
from hpcnn.kernels import Array

NAME = "extent.json"


def noting_extent(chunks: Iterable[Rows], encoding: Encoding, entry: Path) -> Iterator[Rows]:
    """Passes the chunks on. Images have none, since a pixel is no variable of its own."""
    features = encoding.features
    plain = 0 if isinstance(features, ImageFeatures) else features.expansion.plain
    low, high = np.full(plain, np.inf), np.full(plain, -np.inf)
    for rows in chunks:
        if plain and rows.size:
            x = rows.x[:, :plain]
            low, high = np.minimum(low, x.min(axis=0)), np.maximum(high, x.max(axis=0))
        yield rows
    if plain and isinstance(features, ArrayFeatures) and list(features.scale) != [1]:
        # Places that share a scale are one field. Most rows would set a record at some place.
        low = np.resize(low.reshape(-1, len(features.scale)).min(axis=0), plain)
        high = np.resize(high.reshape(-1, len(features.scale)).max(axis=0), plain)
    (entry / NAME).write_text(json.dumps([low.tolist(), high.tolist()]))


def extent_in(entry: Path) -> Array | None:
    """[2, plain inputs]."""
    extent = np.array(json.loads((entry / NAME).read_text()), np.float32)
    return extent if extent.size else None
