"""CSV, JSON Lines and Parquet files, as streams of Arrow batches from DuckDB."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from hpcnn.data.table.decoding import as_utf8
from hpcnn.data.table.dialect import Dialect, sniff
from hpcnn.data.table.names import distinct_names
from hpcnn.data.table.reader import batch_rows
from hpcnn.errors import UserError
from hpcnn.kernels import cpu


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _all_text(names: Sequence[str]) -> str:
    return "{" + ", ".join(f"{_literal(name)}: 'VARCHAR'" for name in names) + "}"


def _location(path: Path) -> str:
    return _literal(glob.escape(str(path.absolute())))


class _Relation(NamedTuple):
    """How DuckDB reads a file."""

    source: str  # what follows FROM
    fields: list[str]  # its columns
    names: list[str]  # the user's for them
    is_csv: bool = False
    has_header: bool = True
    usual_mark: str | None = "."


def _csv(path: Path, dialect: Dialect) -> _Relation:
    separator, width, header, skipped = dialect
    fields = [f"c{position}" for position in range(width)]
    source = (
        f"read_csv({_location(path)}, auto_detect = false, header = false, skip = {skipped}, "
        f"delim = {_literal(separator)}, quote = '\"', escape = '\"', hive_partitioning = false, "
        f"columns = {_all_text(fields)}, store_rejects = true) "
        f"WHERE regexp_matches(concat({', '.join(fields)}), '\\S')"
    )
    names, mark = distinct_names(header or [""] * width), "." if separator == "," else None
    return _Relation(source, fields, names, True, header is not None, mark)


class TableFile:
    def __init__(self, path: Path, scratch: Path, expected: Sequence[str], room: int = 0) -> None:
        """Up to `room` bytes of its columns may be kept in memory."""
        self.name, self._path, self._scratch, self._expected = str(path), path, scratch, expected
        self._room, self._remembered = room, list[dict[str, pa.Array]]()

    @contextmanager
    def _database(self) -> Iterator[duckdb.DuckDBPyConnection]:
        settings: dict[str, Any] = {
            "threads": min(cpu.threads(), 8),  # each holds buffers
            "temp_directory": str(self._scratch),
            "autoinstall_known_extensions": False,
        }
        try:
            with duckdb.connect(config=settings) as database:
                database.execute("SET enable_progress_bar = false")
                yield database
        except (duckdb.Error, pa.ArrowException, OSError, UnicodeError) as error:
            cause = re.sub(r"^[\w ]*Error: ", "", str(error).strip().split("\n\n")[0])
            raise UserError(f"cannot read {self.name}: {cause[:300]}") from error

    @cached_property
    def _relation(self) -> _Relation:
        with self._database() as database:
            with pa.input_stream(self._path) as stream:
                is_parquet = stream.read(4) == b"PAR1"
            if is_parquet:
                source = f"read_parquet({_location(self._path)})"
                fields = database.sql(f"FROM {source}").columns
                return _Relation(source, fields, distinct_names(fields))
            path, head = as_utf8(self._path, self._scratch)
            if re.search(r"\.(nd)?jsonl?(\.\w+)?$", self.name, re.I) or re.match(
                r'\s*(\[\s*)?\{\s*"', head
            ):
                fields = database.sql(
                    f"FROM read_json({_location(path)}, sample_size = -1)"
                ).columns
                source = f"read_json({_location(path)}, columns = {_all_text(fields)})"
                return _Relation(source, fields, distinct_names(fields))
        if not (dialect := sniff(head, self._expected)).width:
            raise UserError(f"{self.name} is empty")
        return _csv(path, dialect)

    @property
    def names(self) -> list[str]:
        return self._relation.names

    @property
    def has_header(self) -> bool:
        return self._relation.has_header

    @property
    def usual_mark(self) -> str | None:
        return self._relation.usual_mark

    def _check_rejects(self, database: duckdb.DuckDBPyConnection) -> None:
        """A row of another width is fine if it is empty."""
        query = r"""SELECT line, error_message, csv_line FROM reject_errors
                    WHERE regexp_matches(csv_line, '[^\s,;|"]') ORDER BY line LIMIT 1"""
        if reject := database.execute(query).fetchone():
            line, message, text = reject
            raise UserError(f"{self.name}, line {line}: {message} in {text.strip()[:80]!r}")

    def batches(self, names: Sequence[str]) -> Iterator[list[pa.Array]]:
        """A small file is parsed only once."""
        if self._remembered and set(names) <= self._remembered[0].keys():
            yield from ([columns[name] for name in names] for columns in self._remembered)
            return
        seen, size = list[dict[str, pa.Array]](), 0
        for batch in self._query(names):
            yield (columns := batch.columns)
            size += batch.get_total_buffer_size()
            seen = [*seen, dict(zip(names, columns, strict=True))] if size <= self._room else []
        self._remembered = seen

    def _query(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        fields = dict(zip(self.names, self._relation.fields, strict=True))
        selected = ", ".join(_quoted(fields[name]) for name in names)
        with self._database() as database:
            rows = database.sql(f"SELECT {selected} FROM {self._relation.source}")
            yield from rows.to_arrow_reader(batch_rows(len(names)))
            if self._relation.is_csv:
                self._check_rejects(database)
