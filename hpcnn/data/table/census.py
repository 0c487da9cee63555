"""Counting the values of a column in bounded memory."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.data.source import CHUNK_VALUES
from hpcnn.kernels import Array


def counts_of(values: pa.Array, places: Array) -> pa.Table:
    """From some different values, and each row's place among them."""
    return pa.table({"value": values, "rows": np.bincount(places, minlength=len(values))})


def summed(counted: pa.Table) -> pa.Table:
    """One row for each `value`, with all its `rows`, the commonest first."""
    groups = counted.group_by("value", use_threads=False).aggregate([("rows", "sum")])
    groups = groups.select(["value", "rows_sum"]).rename_columns(["value", "rows"])
    return groups.take(pc.sort_indices(groups, [("rows", "descending")]))


def as_dict(counted: pa.Table) -> dict[str, int]:
    return dict(zip(counted["value"].to_pylist(), counted["rows"].to_pylist(), strict=True))


class Census:
    """Beyond a limit, it forgets the rarest values."""

    def __init__(self, most: int) -> None:
        self._most, self._pending = most, 0
        self._tables = [
            pa.table({"value": pa.array([], pa.string()), "rows": pa.array([], pa.int64())})
        ]

    def add(self, counts: pa.Table) -> None:
        self._tables.append(counts)
        self._pending += len(counts)
        if self._pending > max(self._most, CHUNK_VALUES):
            self._tables, self._pending = [self.commonest()], 0

    def commonest(self) -> pa.Table:
        return summed(pa.concat_tables(self._tables))[: self._most]
