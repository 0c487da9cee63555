"""Parquet, read by Arrow: DuckDB would drop its categories and the units of its durations."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from hpcnn.data.table.arrow_types import plain
from hpcnn.data.table.database import reading
from hpcnn.data.table.nested import Route, TypedPart, lengths_in
from hpcnn.data.table.partitions import Partitions, partition_of
from hpcnn.data.table.parts import Batch, Part, Span, batch_rows
from hpcnn.data.workers import SameFile, Workers

BUFFER_BYTES = 1 << 16  # for each column, so that a large group of rows is not read at once
LIST_LENGTH = 1000  # assumed, until it is known
MOST_BATCHES = 16  # in a group of rows that is read at once


def _open(path: Path, metadata: parquet.FileMetaData | None = None) -> parquet.ParquetFile:
    return parquet.ParquetFile(
        path,
        metadata=metadata,
        buffer_size=BUFFER_BYTES,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
    )


def _categorical_in(schema: pa.Schema) -> set[str]:
    """Parquet gives back only categories of text as such, but pandas notes them all."""
    notes = (schema.metadata or {}).get(b"pandas", b"")
    columns = json.loads(notes)["columns"] if b'"categorical"' in notes else []
    return {c.get("field_name", c["name"]) for c in columns if c["pandas_type"] == "categorical"}


class ParquetShard:
    def __init__(self, path: Path) -> None:
        self.name, self.path, self._file = str(path), path, SameFile(path)
        with _open(path) as file:
            self.schema, self.metadata = file.schema_arrow, file.metadata
        self.categorical = _categorical_in(self.schema)
        self.size = max(path.stat().st_size, self.metadata.num_rows * len(self.schema))
        self.layout: object = self.schema, self.categorical, list(partition_of(path))

    def alone(self, workers: Workers) -> Part:
        return ParquetFiles(self.name, [self])

    def join(self, run: Sequence["ParquetShard"], name: str) -> tuple[Part, Sequence[int]]:
        return ParquetFiles(name, run), [shard.metadata.num_rows for shard in run]


def _spans(shard: ParquetShard, batch: int) -> list[Span]:
    """Of groups, with at least a batch of rows in each."""
    sizes = [shard.metadata.row_group(n).num_rows for n in range(shard.metadata.num_row_groups)]
    if max(sizes, default=0) > MOST_BATCHES * batch:
        return []
    cuts, rows, left = [0], 0, sum(sizes)
    for end, size in enumerate(sizes, 1):
        rows, left = rows + size, left - size
        if min(rows, left) >= batch:
            cuts, rows = [*cuts, end], 0
    return [range(*ends) for ends in pairwise([*cuts, len(sizes)])]


class ParquetFiles(TypedPart):
    """One file, or several small ones with one schema."""

    def __init__(self, name: str, shards: Sequence[ParquetShard]) -> None:
        self.name, self._shards, schema = name, shards, shards[0].schema
        self._fields: list[str] = schema.names
        counts = [shard.metadata.num_rows for shard in shards]
        self._folders = Partitions([shard.path for shard in shards], counts, self._fields)
        self._name_columns(self._fields + self._folders.names, schema.types + self._folders.types)
        self.spans = [range(1)] if shards[1:] else _spans(shards[0], self._batch_rows(None))

    def _lengths(self, route: Route) -> set[int]:
        batches = self._read([route], batch_rows(LIST_LENGTH), None)
        return lengths_in(columns[0] for columns in batches)

    def _tables(
        self, fields: list[str], rows: int, span: Span | None
    ) -> Iterator[pa.Table | pa.RecordBatch]:
        files = (_open(shard.path, shard.metadata) for shard in self._shards)
        if len(self._shards) > 1:
            yield pa.concat_tables(file.read(fields, use_threads=False) for file in files)
        elif span is not None:
            yield next(files).read_row_groups(span, fields)
        else:
            file = next(files)
            for group in range(file.num_row_groups):
                yield from file.iter_batches(rows, [group], fields)

    def _own(self, table: pa.Table | pa.RecordBatch, place: int) -> pa.Array:
        field = self._fields[place]
        twins = table.schema.get_all_field_indices(field)
        column = plain(table.column(twins[len(twins) > 1 and self._fields[:place].count(field)]))
        return column.dictionary_encode() if field in self._shards[0].categorical else column

    def _read(
        self, routes: Sequence[Route], rows: int, span: Span | None
    ) -> Iterator[list[pa.Array]]:
        places, width, top = {route.place for route in routes}, len(self._fields), 0
        fields = list(dict.fromkeys(self._fields[place] for place in places if place < width))
        with reading(self.name):
            for table in self._tables(fields or self._fields[:1], rows, span):
                found = {
                    place: self._own(table, place)
                    if place < width
                    else self._folders.column(place - width, top, len(table))
                    for place in places
                }
                yield [route.within(found[route.place]) for route in routes]
                top += len(table)

    def _batches(self, names: Sequence[str], span: Span | None) -> Iterator[Batch]:
        routes = [self._routes[name] for name in names]
        return map(Batch, self._read(routes, self._batch_rows(span), span))
