"""DuckDB, and users' text as part of a query."""

import glob
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from hpcnn.data.workers import Resident
from hpcnn.errors import UserError
from hpcnn.kernels import cpu


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def location(path: Path) -> str:
    return literal(glob.escape(str(path.absolute())))


def all_text(names: Iterable[str]) -> str:
    return "{" + ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names) + "}"


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Puts a library's complaint about a file in one line."""
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError, UnicodeError) as error:
        cause = re.sub(r"^[\w ]*Error: ", "", str(error).strip().split("\n\n")[0])
        raise UserError(f"cannot read {name}: {cause[:300]}") from error


class Database(Resident):
    """One for all the files of a table, since to start it costs more than to read a small file."""

    def __init__(self, scratch: Path) -> None:
        super().__init__(scratch)
        self.scratch = scratch

    @cached_property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        settings: dict[str, Any] = {
            "threads": min(cpu.threads(), 8),  # each holds buffers
            "temp_directory": str(self.scratch),
            "autoinstall_known_extensions": False,
        }
        return duckdb.connect(config=settings)

    @contextmanager
    def cursor(self, name: str) -> Iterator[duckdb.DuckDBPyConnection]:
        with reading(name), self._connection.cursor() as cursor:
            cursor.execute("SET enable_progress_bar = false")
            yield cursor

    def close(self) -> None:
        if "_connection" in vars(self):
            self._connection.close()
