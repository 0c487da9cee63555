"""CSV, JSON Lines and Parquet files, as streams of Arrow batches from DuckDB."""

import glob
import io
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from charset_normalizer import from_bytes

from hpcnn.data.table.dialect import sniff
from hpcnn.data.table.names import distinct_names
from hpcnn.data.table.reader import batch_rows
from hpcnn.errors import UserError
from hpcnn.kernels import cpu

HEAD_BYTES = 1 << 20
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
DUCKDB_UNPACKS = (".gz", ".zst")
PACKED = (*DUCKDB_UNPACKS, ".bz2", ".lz4")


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _all_text(names: Sequence[str]) -> str:
    return "{" + ", ".join(f"{_literal(name)}: 'VARCHAR'" for name in names) + "}"


class TableFile:
    """What follows FROM is `_source`, and has the columns `_fields`."""

    has_header = True
    usual_mark: str | None = "."

    def __init__(self, path: Path, scratch: Path, expected: Sequence[str], room: int = 0) -> None:
        """Up to `room` bytes of its columns may be kept in memory."""
        self.name, self._path, self._scratch, self._expected = str(path), path, scratch, expected
        self._condition = "true"
        self._has_rejects = False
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
    def names(self) -> list[str]:
        with self._database() as database:
            with pa.input_stream(self._path) as stream:
                head = stream.read(HEAD_BYTES)
            if head.startswith(b"PAR1"):
                self._source = f"read_parquet({self._location()})"
                self._fields = database.sql(f"FROM {self._source}").columns
                return distinct_names(self._fields)
            text = self._decode(head)
            named_json = re.search(r"\.(nd)?jsonl?(\.\w+)?$", self.name, re.I)
            if not named_json and not re.match(r'\s*(\[\s*)?\{\s*"', text):
                return self._open_csv(text)
            self._fields = database.sql(
                f"FROM read_json({self._location()}, sample_size = -1)"
            ).columns
            self._source = f"read_json({self._location()}, columns = {_all_text(self._fields)})"
            return distinct_names(self._fields)

    def _location(self) -> str:
        return _literal(glob.escape(str(self._path.absolute())))

    def _decode(self, head: bytes) -> str:
        """The first lines. A file that DuckDB cannot take as it is gets copied as plain UTF-8."""
        if len(head) == HEAD_BYTES:  # it may end within a character
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) // 2 * 2].rstrip(
                bytes(range(128, 256))
            )
        guess = from_bytes(
            head, cp_isolation=ENCODINGS, threshold=1, preemptive_behaviour=False
        ).best()
        if guess is None or "\0" in str(guess):
            raise UserError(
                f"{self.name} is not CSV, JSON Lines or Parquet: save it as one of those"
            )
        text, suffix = str(guess), self._path.suffix.lower()
        is_utf8 = guess.encoding in ("ascii", "utf_8")
        line_ends = set(re.findall(r"\r\n?|\n", text))
        if (
            not is_utf8
            or guess.bom
            or line_ends not in ({"\n"}, {"\r\n"})
            or (suffix in PACKED and suffix not in DUCKDB_UNPACKS)
        ):
            encoding = "utf_8_sig" if is_utf8 else guess.encoding
            with (
                io.TextIOWrapper(pa.input_stream(self._path), encoding) as original,
                tempfile.NamedTemporaryFile(
                    "w", encoding="utf-8", dir=self._scratch, delete=False
                ) as copy,
            ):
                shutil.copyfileobj(original, copy, HEAD_BYTES)
            self._path = Path(copy.name)
        return re.sub(r"\r\n?", "\n", text)

    def _open_csv(self, text: str) -> list[str]:
        separator, width, header, skipped = sniff(text, self._expected)
        if not width:
            raise UserError(f"{self.name} is empty")
        self.has_header, self.usual_mark = header is not None, "." if separator == "," else None
        self._fields = [f"c{position}" for position in range(width)]
        self._source = (
            f"read_csv({self._location()}, auto_detect = false, header = false, skip = {skipped}, "
            f"delim = {_literal(separator)}, quote = '\"', escape = '\"', "
            "hive_partitioning = false, "
            f"columns = {_all_text(self._fields)}, store_rejects = true)"
        )
        self._condition = f"regexp_matches(concat({', '.join(self._fields)}), '\\S')"
        self._has_rejects = True
        return distinct_names(header or [""] * width)

    def _check_rejects(self, database: duckdb.DuckDBPyConnection) -> None:
        """A row of another width is fine if it is empty."""
        query = r"""SELECT line, error_message, csv_line FROM reject_errors
                    WHERE regexp_matches(csv_line, '[^\s,;|"]') ORDER BY line LIMIT 1"""
        for line, message, text in database.execute(query).fetchall():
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
        fields = dict(zip(self.names, self._fields, strict=True))
        selected = ", ".join(_quoted(fields[name]) for name in names)
        with self._database() as database:
            rows = database.sql(f"SELECT {selected} FROM {self._source} WHERE {self._condition}")
            yield from rows.to_arrow_reader(batch_rows(len(names)))
            if self._has_rejects:
                self._check_rejects(database)
