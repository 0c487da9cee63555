"""Teaching a classifier what to say of dates that are later than all of its data.

The last weeks may have been unusual, so to go on as they did would be overconfident. Some training
rows, from all periods, are moved to the latest date that the encoding can express. The chances that
the network gives then pass from those of the last days to those of the whole past.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Dataset, Rows
from hpcnn.data.table.columns import TableFeatures
from hpcnn.data.target import Classes
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.streams import Stream

# The shares of the rows in which all dates move, and in which one does, as a birthday would not.
TOGETHER, ALONE = 1 / 8, 1 / 16


class _Date(NamedTuple):
    columns: list[int]  # of x: its tamed value, and any code of its ramps
    latest: list[float]


@dataclass(frozen=True)
class _WithFuture:
    rows: Dataset
    dates: list[_Date]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: Array) -> Rows:
        rows, draws = self.rows.take(indices), np.empty((len(indices), 1 + len(self.dates)), "f4")
        cpu.uniform(Stream.FUTURE.key(0), indices, 0, 0, 1, draws)
        for number, (columns, latest) in enumerate(self.dates, 1):
            moved = np.flatnonzero((draws[:, 0] < TOGETHER) | (draws[:, number] < ALONE))
            rows.x[moved[:, None], columns] = latest
        return rows


def with_future(train: Dataset, encoding: Encoding) -> Dataset:
    """Numbers are left alone, since their trends mostly last."""
    features, dates = encoding.features, []
    if isinstance(features, TableFeatures) and isinstance(encoding.target, Classes):
        column, code = 0, features.expansion.plain
        for number in features.numbers:
            if number.limits and number.plain_width:
                size = 2 if number.knots else 1
                latest = [number.limits[1], len(number.knots) - 1]
                dates.append(_Date([column, code][:size], latest[:size]))
            column, code = column + number.plain_width, code + bool(number.knots)
    return _WithFuture(train, dates) if dates else train
