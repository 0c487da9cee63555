"""The data of "On the Performance of Network Parallel Training in Artificial Neural Networks".

X is uniform on (0, 200), and column k of Y is column k of X times a constant.
"""

import math

import numpy as np

from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.data.target import Values
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.streams import Stream
from hpcnn.kernels.workspace import Workspace

DEFAULT_ROWS, MOST_ROWS = 65_536, 2**40
BATCH = 1024
MEAN, DEVIATION = 100.0, 200 / math.sqrt(12)


def requested_rows(sources: tuple[str, ...]) -> int | None:
    """The ROWS of synthetic[:ROWS], or None for other data."""
    name, colon, rows = sources[0].partition(":")
    if name != "synthetic":
        return None
    if len(sources) > 1 or (colon and not (rows.isdecimal() and 0 < int(rows) <= MOST_ROWS)):
        raise UserError(f"--data must be synthetic or synthetic:ROWS, not {' '.join(sources)}")
    return int(rows) if colon else DEFAULT_ROWS


def encoding(width: int) -> Encoding:
    k = np.arange(width)
    factors = 7 * (k + 1) % 1000 + 3 * k % 100
    names = [f"y{column}" for column in k]
    target = Values(names, (factors * MEAN).tolist(), (factors * DEVIATION).tolist())
    return Encoding(ArrayFeatures([width], [MEAN], [DEVIATION]), target)


class SyntheticRows:
    """Makes any rows from their indices, already standardised, which leaves Y equal to X."""

    def __init__(self, rows: range, width: int, seed: int) -> None:
        self._rows, self._width, self._key = rows, width, Stream.SYNTHETIC.key(seed)
        self._workspace = Workspace(cpu)

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, indices: Array) -> Rows:
        x, bound = self._workspace.array("x", (len(indices), self._width)), MEAN / DEVIATION
        cpu.uniform(self._key, indices + self._rows.start, 0, -bound, bound, x)
        return Rows(x, x)
