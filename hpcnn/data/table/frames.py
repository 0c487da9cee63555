"""A data frame as a part of a table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from hpcnn.data.table.nested import Route, TypedPart, lengths_in
from hpcnn.data.table.parts import Batch, Span
from hpcnn.errors import UserError

SHORT_COLUMN = 10_000  # to copy one costs less than to have pandas make a Series of it
UNCONVERTIBLE = (pa.ArrowException, OverflowError, TypeError, ValueError)


def _text(value: object) -> str | None:
    with suppress(*UNCONVERTIBLE):
        if not pa.scalar(value, from_pandas=True).is_valid:
            return None
    return str(value)


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    """Values of mixed types become text, and are then read as a CSV file's would be."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    with suppress(*UNCONVERTIBLE):
        column = pa.array(values, from_pandas=True)
        if isinstance(column, pa.Date32Array) and any(isinstance(v, datetime) for v in values):
            return pa.array(map(_text, values), pa.string())  # Arrow would drop the hours
        return column
    if isinstance(values, np.ndarray) and values.ndim > 1:
        return _column(values.tolist())
    objects = [
        each.tolist() if isinstance(each, np.ndarray | np.number) else each for each in values
    ]
    try:
        column = pa.array(objects, from_pandas=True)
    except UNCONVERTIBLE:
        column = pa.array(map(_text, objects), pa.string())
    return column.dictionary_encode() if str(getattr(values, "dtype", "")) == "category" else column


def _from_pandas(frame: Any) -> list[Any]:
    """Without the index, which is not a column."""
    columns, places_of, rows = {}, defaultdict(list), len(frame)
    for place, dtype in enumerate(frame.dtypes.tolist()):
        if rows < SHORT_COLUMN and isinstance(dtype, np.dtype) and dtype.kind in "iuf":
            places_of[dtype].append(place)
        else:
            series, is_plain = frame.iloc[:, place], isinstance(dtype, np.dtype)
            columns[place] = _column(series.to_numpy() if is_plain else series.array)
    for places in places_of.values():
        block = _column(frame.iloc[:, places].to_numpy().ravel("F"))
        columns |= {place: block.slice(n * rows, rows) for n, place in enumerate(places)}
    return [columns[place] for place in range(len(columns))]


class Frame(TypedPart):
    """Anything that Arrow can make a table of: pandas, Polars, or a dict of columns."""

    name = "the data frame"

    def __init__(self, frame: Any) -> None:
        try:
            if hasattr(frame, "iloc"):
                names, columns = list(map(str, frame.columns.tolist())), _from_pandas(frame)
            else:
                if isinstance(frame, dict):
                    frame = {str(name): _column(values) for name, values in frame.items()}
                table = pa.table(frame)
                names, columns = table.column_names, table.columns
        except UNCONVERTIBLE as error:
            raise UserError(f"the model needs a table with named columns: {error}") from error
        self._columns: list[Any] = columns
        self._name_columns(names, [column.type for column in columns])
        self.rows = len(columns[0]) if columns else 0

    def add(self, name: str, values: Any) -> None:
        try:
            column = pa.array(values, from_pandas=True)
        except pa.ArrowException as error:
            raise UserError(f"{name} must hold values of one type: {error}") from error
        self.names += [name] * (name not in self._routes)
        self._routes[name] = Route(len(self._columns), (), column.type)
        self._columns.append(column)

    def _lengths(self, route: Route) -> set[int]:
        return lengths_in([route.within(self._columns[route.place])])

    def _batches(self, names: Sequence[str], span: Span | None) -> Iterator[Batch]:
        routes, step = [self._routes[name] for name in names], self._batch_rows(span)
        for top in range(0, self.rows, step):
            columns = self._columns
            if self.rows > step:
                columns = [column.slice(top, step) for column in columns]
            yield Batch([route.within(columns[route.place]) for route in routes])
