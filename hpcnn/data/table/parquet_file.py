"""Parquet, read by Arrow: DuckDB would drop its categories and the units of its durations."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from hpcnn.data.table.arrow_types import plain
from hpcnn.data.table.database import reading
from hpcnn.data.table.nested import Route, TypedPart, lengths_in
from hpcnn.data.table.partitions import Partitions, partition_of
from hpcnn.data.table.parts import Batch, Part, batch_rows

BUFFER_BYTES = 1 << 16  # for each column, so that a large group of rows is not read at once
LIST_LENGTH = 1000  # assumed, until it is known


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
        self.name, self.path = str(path), path
        with _open(path) as file:
            self.schema, self.metadata = file.schema_arrow, file.metadata
        self.categorical = _categorical_in(self.schema)
        self.size = max(path.stat().st_size, self.metadata.num_rows * len(self.schema))
        self.layout: object = self.schema, self.categorical, list(partition_of(path))

    def alone(self) -> Part:
        return ParquetFiles(self.name, [self])

    def join(self, run: Sequence["ParquetShard"], name: str) -> tuple[Part, Sequence[int]]:
        return ParquetFiles(name, run), [shard.metadata.num_rows for shard in run]


class ParquetFiles(TypedPart):
    """One file, or several small ones with one schema."""

    def __init__(self, name: str, shards: Sequence[ParquetShard]) -> None:
        self.name, self._shards, schema = name, shards, shards[0].schema
        self._fields: list[str] = schema.names
        counts = [shard.metadata.num_rows for shard in shards]
        self._folders = Partitions([shard.path for shard in shards], counts, self._fields)
        self._name_columns(self._fields + self._folders.names, schema.types + self._folders.types)

    def _lengths(self, route: Route) -> set[int]:
        return lengths_in(columns[0] for columns in self._read([route], batch_rows(LIST_LENGTH)))

    def _tables(self, fields: list[str], rows: int) -> Iterator[pa.Table | pa.RecordBatch]:
        files = (_open(shard.path, shard.metadata) for shard in self._shards)
        if len(self._shards) > 1:
            yield pa.concat_tables(file.read(fields, use_threads=False) for file in files)
        else:
            yield from next(files).iter_batches(rows, columns=fields)

    def _own(self, table: pa.Table | pa.RecordBatch, place: int) -> pa.Array:
        field = self._fields[place]
        twins = table.schema.get_all_field_indices(field)
        column = plain(table.column(twins[len(twins) > 1 and self._fields[:place].count(field)]))
        return column.dictionary_encode() if field in self._shards[0].categorical else column

    def _read(self, routes: Sequence[Route], rows: int) -> Iterator[list[pa.Array]]:
        places, width, top = {route.place for route in routes}, len(self._fields), 0
        fields = list(dict.fromkeys(self._fields[place] for place in places if place < width))
        with reading(self.name):
            for table in self._tables(fields or self._fields[:1], rows):
                found = {
                    place: self._own(table, place)
                    if place < width
                    else self._folders.column(place - width, top, len(table))
                    for place in places
                }
                yield [route.within(found[route.place]) for route in routes]
                top += len(table)

    def _batches(self, names: Sequence[str]) -> Iterator[Batch]:
        return map(Batch, self._read([self._routes[n] for n in names], batch_rows(len(names))))
