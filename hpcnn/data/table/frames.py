"""A data frame as a part of a table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hpcnn.data.table.names import distinct_names
from hpcnn.data.table.reader import batch_rows
from hpcnn.errors import UserError

SHORT_COLUMN = 10_000  # to copy one costs less than to have pandas make a Series of it


def _from_pandas(frame: Any) -> list[Any]:
    """Without the index, which is not a column."""
    columns, places_of, rows = {}, defaultdict(list), len(frame)
    for place, dtype in enumerate(frame.dtypes.tolist()):
        if rows < SHORT_COLUMN and isinstance(dtype, np.dtype) and dtype.kind in "iuf":
            places_of[dtype].append(place)
        else:
            columns[place] = pa.array(frame.iloc[:, place].values, from_pandas=True)
    for places in places_of.values():
        block = pa.array(frame.iloc[:, places].to_numpy().ravel("F"))
        columns |= {place: block.slice(n * rows, rows) for n, place in enumerate(places)}
    return [columns[place] for place in range(len(columns))]


def _plain(column: Any) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    is_other_text = isinstance(column, (pa.LargeStringArray, pa.StringViewArray))
    return column.cast(pa.string()) if is_other_text else column


class Frame:
    """Anything that Arrow can make a table of: pandas, Polars, or a dict of columns."""

    name, has_header = "the data frame", True
    usual_mark: str | None = "."

    def __init__(self, frame: Any) -> None:
        try:
            if hasattr(frame, "iloc"):
                names, columns = list(map(str, frame.columns.tolist())), _from_pandas(frame)
            else:
                table = pa.table(frame)
                names, columns = table.column_names, table.columns
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise UserError(f"the model needs a table with named columns: {error}") from error
        self._columns = dict(zip(distinct_names(names), columns, strict=True))
        self.rows = len(columns[0]) if columns else 0

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def add(self, name: str, values: Any) -> None:
        try:
            self._columns[name] = pa.array(values, from_pandas=True)
        except pa.ArrowException as error:
            raise UserError(f"{name} must hold values of one type: {error}") from error

    def batches(self, names: Sequence[str]) -> Iterator[list[pa.Array]]:
        columns, step = [self._columns[name] for name in names], batch_rows(len(names))
        for top in range(0, self.rows, step):
            yield [_plain(c.slice(top, step) if self.rows > step else c) for c in columns]
