"""Rows that are a little off, for a teacher to answer."""

import numpy as np

from hpcnn.data.encoding import Features
from hpcnn.data.rows import Rows
from hpcnn.kernels import cpu


def corrupted(features: Features, rows: Rows, share: float, key: int) -> Rows:
    """Each row takes a random share of its raw values from another row."""
    x_origins, id_origins = features.origins
    columns, places = np.unique(x_origins + id_origins, return_inverse=True)
    draws = np.empty((rows.size, len(columns)), np.float32)
    cpu.uniform(key, np.arange(rows.size), 0, 0, 1, draws)
    taken = (draws < share)[:, places]
    donors = rows.select(cpu.shuffled(key, rows.size, 0, rows.size))
    x = np.where(taken[:, : len(x_origins)], donors.x, rows.x)
    if rows.ids is None or donors.ids is None:
        return rows._replace(x=x)
    return rows._replace(x=x, ids=np.where(taken[:, len(x_origins) :], donors.ids, rows.ids))
