"""From paths to the parts of a table: CSV and the like, JSON Lines, and Parquet."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from hpcnn.config import SpellingConfig
from hpcnn.data.table.csv_file import CsvShard
from hpcnn.data.table.database import Database, reading
from hpcnn.data.table.dialect import Dialect, sniff
from hpcnn.data.table.json_file import JsonShard
from hpcnn.data.table.parquet_file import ParquetShard
from hpcnn.data.table.parts import Memory
from hpcnn.data.table.reader import Table
from hpcnn.data.table.shards import Shard, parts_of
from hpcnn.data.table.text_file import TextFile
from hpcnn.data.workers import ALONE, Workers
from hpcnn.errors import UserError
from hpcnn.system import heartbeat

JSON_NAME = re.compile(r"\.(nd)?jsonl?(\.\w+)?$", re.I)
JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _shards(paths: Sequence[Path], expected: Sequence[str], database: Database) -> Iterator[Shard]:
    dialect: Dialect | None = None
    for path in paths:
        heartbeat.beat()
        if path.is_fifo():
            raise UserError(f"{path} is a pipe, but a table is read several times: save it first")
        with reading(path):
            if _is_parquet(path):
                yield ParquetShard(path)
                continue
            head = (text := TextFile(path)).head()
        if JSON_NAME.search(path.name) or JSON_START.match(head):
            yield JsonShard(text, head, database)
        else:
            if not (dialect and dialect.fits(head)):
                dialect = sniff(head, expected, str(path))
            yield CsvShard(text, head, dialect, database)


@contextmanager
def open_table(
    paths: Sequence[Path],
    scratch: Path,
    spelling: SpellingConfig,
    expected: Sequence[str],
    workers: Workers = ALONE,
) -> Iterator[Table]:
    """A header has the `expected` names. Files that DuckDB cannot read are copied to `scratch`."""
    with closing(Database(scratch)) as database:
        parts = parts_of(_shards(paths, expected, database), Memory(scratch), workers)
        yield Table(parts, spelling, workers)
