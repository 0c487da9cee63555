"""JSON Lines, or an array of JSON objects, parsed by DuckDB."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from hpcnn.data.table import cutting
from hpcnn.data.table.database import Database, all_text, identifier, literal, location, reading
from hpcnn.data.table.nested import Route, TypedPart, is_list_of_numbers
from hpcnn.data.table.partitions import Partitions, partition_of
from hpcnn.data.table.parts import Batch, Part, Span, batch_rows
from hpcnn.data.table.text_file import TextFile, blocks, write_copy
from hpcnn.data.workers import ALONE, Workers
from hpcnn.errors import UserError
from hpcnn.system import heartbeat

# Objects stay objects however many keys they have, and however seldom each key comes.
ALL_KEYS = "sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0"


def _pointer(steps: Sequence[str | int]) -> str:
    return literal("".join("/" + str(s).replace("~", "~0").replace("/", "~1") for s in steps))


def _argument(path: Path) -> str:
    return f"{location(path)}, hive_partitioning = false"


def _is_between_objects(before: bytes, after: bytes) -> bool:
    """Of a line's end, which no string can hold. Within an object or a list, a comma would come."""
    return before.rstrip().endswith(b"}") and after.lstrip().startswith(b"{")


class JsonShard:
    def __init__(self, text: TextFile, head: str, database: Database) -> None:
        self.name, self.size, self._text, self._database = str(text.path), len(head), text, database
        self.layout = object()
        if head.isspace() or not head:
            raise UserError(f"{self.name} is empty")
        if head.startswith("{"):
            with suppress(ValueError):
                self.layout = (
                    set(json.loads(head.partition("\n")[0])),
                    list(partition_of(text.path)),
                )

    def alone(self, workers: Workers) -> Part:
        source = self._text
        with reading(self.name), self._text.open() as text:
            if not self._text.suits_duckdb():
                source = write_copy(blocks(text), self._database.scratch)
        step = cutting.step_for(source.head(), batch_rows(1))
        lines = cutting.at_lines(source, step, allows=_is_between_objects)
        spans = cutting.short_enough(source, lines, step)
        return JsonFile(self.name, source, spans, self._database, workers, [self._text.path])

    def _lines(self) -> list[str]:
        with self._text.open() as text:
            return [line.rstrip() + "\n" for line in text if not line.isspace()]

    def join(self, run: Sequence["JsonShard"], name: str) -> tuple[Part, Sequence[int]]:
        lines = [shard._lines() for shard in run]
        text, counts = (
            write_copy(map("".join, lines), self._database.scratch),
            list(map(len, lines)),
        )
        origins = [shard._text.path for shard in run]
        joined = JsonFile(name, text, [cutting.whole(text)], self._database, ALONE, origins, counts)
        return joined, counts


class JsonFile(TypedPart):
    def __init__(
        self,
        name: str,
        text: TextFile,
        spans: Sequence[Span],
        database: Database,
        workers: Workers,
        origins: Sequence[Path],
        counts: Sequence[int] = (),
    ) -> None:
        """`text` is in UTF-8, and holds the rows of the `origins`, so many from each."""
        self.name, self._file, self.spans, self._database = name, text, spans, database
        schema = self._schema_of_spans(workers) or self._schema(text.path)
        self._fields: list[str] = schema.names
        self._keys = keys = self._find_keys()
        self._folders = Partitions(origins, counts, keys)
        self._name_columns(keys + self._folders.names, schema.types + self._folders.types)

    def _objects(self) -> str:
        return f"read_json_objects({_argument(self._file.path)})"

    def _rows(self, path: Path) -> str:
        if self._keys == self._fields:
            return f"read_json({_argument(path)}, columns = {all_text(self._fields)})"
        cells = (
            f"json ->> {_pointer([key])} AS {identifier(field)}"
            for key, field in zip(self._keys, self._fields, strict=True)
        )
        return f"(SELECT {', '.join(cells)} FROM read_json_objects({_argument(path)}))"

    def _schema_of_span(self, span: Span) -> pa.Schema | None:
        """With one type for all that is read as text."""
        with suppress(UserError), self._file.as_file(span) as path:
            return pa.schema(
                field
                if field.type.num_fields or field.type == pa.bool_()
                else (field.name, pa.string())
                for field in self._schema(path)
            )
        return None

    def _schema_of_spans(self, workers: Workers) -> pa.Schema | None:
        """None if only the whole file can settle how they differ, or give a fault its line."""
        if len(self.spans) > 1 and all(
            found := list(workers.map(self._schema_of_span, self.spans))
        ):
            with suppress(pa.ArrowException):
                schema = pa.unify_schemas(found, promote_options="permissive")
                if len({name.lower() for name in schema.names}) == len(schema):
                    return schema
        return None

    def _schema(self, path: Path) -> pa.Schema:
        heartbeat.beat()
        query = f"FROM read_json({_argument(path)}, {ALL_KEYS}, records = true) LIMIT 0"
        with self._database.cursor(self.name) as cursor:
            try:
                return cursor.sql(query).to_arrow_table().schema
            except duckdb.BinderException as error:
                raise UserError(
                    f"{self.name}: each row must be a JSON object, and no key may be empty"
                ) from error

    def _find_keys(self) -> list[str]:
        """DuckDB calls the key T "T_1" if there is also a t, and then finds no such key."""
        folded = {field.lower() for field in self._fields}
        stems = [re.sub(r"_\d+$", "", field) for field in self._fields]
        if not any(stem.lower() in folded for stem in set(stems) - set(self._fields)):
            return self._fields
        keys = f"SELECT unnest(json_keys(json)) AS key FROM {self._objects()}"
        (real,) = self._one_row(f"SELECT list(DISTINCT key) FROM ({keys})")
        return [f if f in real else f.rpartition("_")[0] for f in self._fields]

    def _one_row(self, query: str) -> tuple[Any, ...]:
        with self._database.cursor(self.name) as cursor:
            return cursor.sql(query).fetchall()[0]

    @cached_property
    def is_sparse(self) -> bool:
        has_fewer = f"min(len(json_keys(json))) < {len(self._fields)}"
        return bool(self._one_row(f"SELECT {has_fewer} FROM {self._objects()}")[0])

    def _text(self, route: Route) -> str:
        """Numbers are taken as text, which rounds none of them."""
        field = identifier(self._fields[route.place])
        return f"({field} ->> {_pointer(route.steps)})" if route.steps else field

    def _lengths(self, route: Route) -> set[int]:
        length = f"json_array_length({self._text(route)})"
        rows = self._rows(self._file.path)
        found = self._one_row(f"SELECT min({length}), max({length}) FROM {rows}")
        return set(found) - {None}

    def _cell(self, name: str) -> str:
        route = self._routes[name]
        if route.place >= len(self._fields):
            return "NULL"
        if is_list_of_numbers(route.type) and name not in self.nested_names:
            kind, depth = route.type, 0
            while is_list_of_numbers(kind):
                kind, depth = kind.value_type, depth + 1
            item = "BIGINT" if pa.types.is_signed_integer(kind) else "DOUBLE"
            return f"{self._text(route)}::JSON::{item}{'[]' * depth}"
        return self._text(route) + ("::BOOLEAN" if pa.types.is_boolean(route.type) else "")

    def _batches(self, names: Sequence[str], span: Span | None) -> Iterator[Batch]:
        read = partial(self._read, names, self._batch_rows(span))
        return cutting.read_span(self._file, span, self.spans, lambda path, _: read(path))

    def _read(self, names: Sequence[str], rows: int, path: Path) -> Iterator[Batch]:
        query = f"SELECT {', '.join(map(self._cell, names))} FROM {self._rows(path)}"
        folders, top = [self._routes[name].place - len(self._fields) for name in names], 0
        with self._database.cursor(self.name) as cursor:
            for batch in cursor.sql(query).to_arrow_reader(rows):
                yield Batch(
                    [
                        column if folder < 0 else self._folders.column(folder, top, len(batch))
                        for column, folder in zip(batch.columns, folders, strict=True)
                    ]
                )
                top += len(batch)
