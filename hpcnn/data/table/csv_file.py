"""Delimited or aligned text, parsed by DuckDB."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from hpcnn.data.table.cells import QUOTED_NA
from hpcnn.data.table.database import Database, all_text, literal, location, reading
from hpcnn.data.table.dialect import RULE, Dialect
from hpcnn.data.table.names import distinct_names
from hpcnn.data.table.parts import Batch, Part, batch_rows, replaced
from hpcnn.data.table.records import ALIGNED, aligned_fields, records
from hpcnn.data.table.text_file import TextFile, blocks, write_copy
from hpcnn.errors import UserError

LONGEST_LINE = 2_000_000  # DuckDB's own limit
BYTES_A_CELL = 400  # which raises that limit for a wide table


class _Source(NamedTuple):
    """What DuckDB is given: the file itself, or a tidied copy of its rows."""

    path: Path
    is_copy: bool
    has_empty_rows: bool
    has_quoted_na: bool


def _without_trailing_empty_rows(batches: Iterable[Batch]) -> Iterator[Batch]:
    held: list[Batch] = []
    for columns, empty in batches:
        assert empty is not None
        end = int(np.flatnonzero(~empty).max(initial=-1)) + 1
        if end:
            yield from held
            yield Batch([column[:end] for column in columns], empty[:end])
            held = []
        held.append(Batch([column[end:] for column in columns], empty[end:]))


def _starts_with_units(columns: Sequence[pa.Array]) -> bool:
    """A row of units has a dash for none, and so looks like a row whose values are all missing."""
    if len(columns) < 2 or any(column[0].as_py() not in (None, "-") for column in columns):
        return False
    dashed = [column for column in columns if column[0].is_valid]
    return bool(dashed) and all(len(c) > 1 and c[1:].index("-").as_py() < 0 for c in dashed)


class CsvFile(Part):
    def __init__(self, text: TextFile, dialect: Dialect, database: Database) -> None:
        self.name, self.text, self.dialect = str(text.path), text, dialect
        self._database = database
        self.names = distinct_names(dialect.header or [""] * dialect.width)
        self.has_header = dialect.header is not None
        self.usual_mark = "." if dialect.separator == "," else None
        self.separator = "\t" if dialect.separator in ALIGNED else dialect.separator
        self._empty_row = self.separator.join(['""'] * dialect.width) + "\n"
        self._skipped_lines = len(re.findall(r".+\n?|\n", dialect.preamble))

    def _tidied(self, lines: Iterable[str]) -> Iterator[str]:
        """Comments become blank lines, and a row of bare separators gets the table's width."""
        dialect = self.dialect
        for _, _, text in records(lines, dialect.separator):
            is_blank = not text.strip(" \n") or (dialect.separator in ALIGNED and text.isspace())
            if is_blank or dialect.is_comment(text):
                yield "\n"
            elif dialect.separator in ALIGNED:
                fields = [] if RULE.fullmatch(text) else aligned_fields(text, dialect.separator)
                yield "\t".join(fields) + "\n"
            elif not text.strip(f' \t\n"{self.separator}'):
                yield self._empty_row
            else:
                yield text.removesuffix("\n") + "\n"

    def tidy_rows(self) -> Iterator[str]:
        with reading(self.name), self.text.open() as text:
            yield from self._tidied(islice(text, self._skipped_lines, None))

    def joinable_rows(self) -> list[str]:
        """One string a row, without the empty ones at the end."""
        rows = [row for row in self.tidy_rows() if row != "\n"]
        while rows and rows[-1] == self._empty_row:
            rows.pop()
        return rows

    @cached_property
    def _source(self) -> _Source:
        empty_row = re.compile(rf'\n[ \t"{self.separator}]+(?:\n|\Z)')
        is_irregular = self.dialect.separator in ALIGNED
        has_empty_rows = has_quoted_na = False
        with reading(self.name), self.text.open() as text:
            above = list(islice(text, self._skipped_lines))
            for block in blocks(text):
                block = "\n" + block
                has_empty_rows = has_empty_rows or bool(empty_row.search(block))
                has_quoted_na = has_quoted_na or ('"' in block and '"NA"' in block)
                is_irregular = is_irregular or ("#" in block and bool(re.search(r"\n *#", block)))
            has_one_line_end = text.newlines in ("\n", "\r\n")
        is_plain_above = all(line.count('"') % 2 == 0 for line in above)
        is_long_above = len(self.dialect.preamble) > LONGEST_LINE / 4
        path = self.text.path
        if is_irregular or has_empty_rows:
            path = write_copy(self.tidy_rows(), self._database.scratch)
        elif is_long_above or not (self.text.suits_duckdb and has_one_line_end and is_plain_above):
            with reading(self.name), self.text.open() as text:
                text.read(len(self.dialect.preamble))
                path = write_copy(blocks(text), self._database.scratch)
        return _Source(path, path != self.text.path, has_empty_rows, has_quoted_na)

    def _with_na(self, column: pa.Array, is_label: bool) -> pa.Array:
        is_unwanted = self._source.has_quoted_na and not is_label
        return replaced(column, QUOTED_NA, "NA") if is_unwanted else column

    def cells(
        self, names: Sequence[str], labels: Sequence[str], every_row: bool
    ) -> Iterator[list[pa.Array]]:
        for number, columns in enumerate(super().cells(names, labels, every_row)):
            if every_row and self.has_header and not number and _starts_with_units(columns):
                raise UserError(
                    f"{self.name}: the dashes under the header may be units or missing values: "
                    "delete that row, or empty its cells to get an answer for it"
                )
            yield columns

    def _query(self, names: Sequence[str]) -> str:
        source, width = self._source, self.dialect.width
        fields = {name: f"c{position}" for position, name in enumerate(self.names)}
        # To make a bare NA the null is how DuckDB can tell it from a quoted one.
        tells_na = source.has_quoted_na and width > 1

        def cell(field: str) -> str:
            told = f"CASE {field} WHEN 'NA' THEN {literal(QUOTED_NA)} WHEN '' THEN NULL"
            return f"{told} ELSE coalesce({field}, 'NA') END" if tells_na else field

        selected = [cell(fields[name]) for name in names]
        if source.has_empty_rows:
            everything = ", ".join(map(cell, fields.values()))
            selected.append(rf"NOT regexp_matches(concat({everything}), '\S')")
        return f"""
            SELECT {", ".join(selected)} FROM read_csv(
                {location(source.path)}, auto_detect = false, header = false,
                skip = {0 if source.is_copy else self._skipped_lines},
                delim = {literal(self.separator)}, quote = '"', escape = '"',
                nullstr = '{"NA" * tells_na}', allow_quoted_nulls = {not tells_na and width > 1},
                max_line_size = {max(LONGEST_LINE, BYTES_A_CELL * width)},
                columns = {all_text(fields.values())},
                hive_partitioning = false, store_rejects = true
            ) {"WHERE c0 IS NOT NULL" * (width == 1)}"""

    def _check_rejects(self, cursor: duckdb.DuckDBPyConnection) -> None:
        query = "SELECT line, error_message, csv_line FROM reject_errors ORDER BY line LIMIT 1"
        if reject := cursor.execute(query).fetchone():
            line, message, text = reject
            line += self._skipped_lines * self._source.is_copy
            raise UserError(f"{self.name}, line {line}: {message} in {text.strip()[:80]!r}")

    def _batches(self, names: Sequence[str]) -> Iterator[Batch]:
        query = self._query(names)
        with self._database.cursor(self.name) as cursor:
            found: Iterable[pa.RecordBatch] = cursor.sql(query).to_arrow_reader(
                batch_rows(len(names))
            )
            if self._source.has_empty_rows:
                marked = (Batch(b.columns[:-1], np.asarray(b.columns[-1])) for b in found)
                yield from _without_trailing_empty_rows(marked)
            else:
                yield from (Batch(batch.columns) for batch in found)
            self._check_rejects(cursor)


class CsvShard:
    def __init__(self, text: TextFile, size: int, dialect: Dialect, database: Database) -> None:
        self._file, self._database = CsvFile(text, dialect, database), database
        self.name, self.size = self._file.name, size
        self.layout: object = dialect.separator, dialect.width, dialect.header

    def alone(self) -> Part:
        return self._file

    def join(self, run: Sequence["CsvShard"], name: str) -> tuple[Part, Sequence[int]]:
        rows = [shard._file.joinable_rows() for shard in run]
        text = TextFile(write_copy(map("".join, rows), self._database.scratch))
        first = self._file
        joined = CsvFile(
            text,
            Dialect(first.separator, first.dialect.width, first.dialect.header),
            self._database,
        )
        joined.name = name
        return joined, list(map(len, rows))
