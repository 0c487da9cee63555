"""Delimited or aligned text, parsed by DuckDB."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from hpcnn.data.table import cutting
from hpcnn.data.table.cells import QUOTED_NA
from hpcnn.data.table.database import Database, all_text, literal, location, reading
from hpcnn.data.table.dialect import RULE, Dialect
from hpcnn.data.table.names import distinct_names
from hpcnn.data.table.parts import FEW_ROWS, Batch, Part, Span, batch_rows, replaced
from hpcnn.data.table.records import ALIGNED, aligned_fields, records
from hpcnn.data.table.text_file import TextFile, blocks, write_copy
from hpcnn.data.workers import ALONE, Workers
from hpcnn.errors import UserError
from hpcnn.kernels import cpu
from hpcnn.system import heartbeat

LONGEST_LINE = 2_000_000  # DuckDB's own limit
BYTES_A_CELL = 400  # which raises that limit for a wide table


class _Traits(NamedTuple):
    """What some lines of a file hold that DuckDB must be told of, or spared."""

    suit_duckdb: bool
    line_ends: set[str]
    have_comments: bool
    have_empty_rows: bool
    have_quoted_na: bool
    have_quoted_ends: bool  # of lines


class _Source(NamedTuple):
    """What DuckDB is given: the file itself, or a tidied copy of its rows."""

    text: TextFile
    is_copy: bool
    has_empty_rows: bool
    has_quoted_na: bool
    has_quoted_ends: bool


def _starts_with_units(columns: Sequence[pa.Array]) -> bool:
    """A row of units has a dash for none, and so looks like a row whose values are all missing."""
    if len(columns) < 2 or any(column[0].as_py() not in (None, "-") for column in columns):
        return False
    dashed = [column for column in columns if column[0].is_valid]
    return bool(dashed) and all(len(c) > 1 and c[1:].index("-").as_py() < 0 for c in dashed)


class CsvFile(Part):
    _source: _Source

    def __init__(self, text: TextFile, dialect: Dialect, database: Database, step: int) -> None:
        """`step` is how many bytes a span should have."""
        self.name, self.text, self.dialect = str(text.path), text, dialect
        self._database, self._step = database, step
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
        """One string a row, without the empty ones at the end."""
        held = list[str]()
        with reading(self.name), self.text.open() as text:
            for number, row in enumerate(self._tidied(islice(text, self._skipped_lines, None))):
                if not number % FEW_ROWS:
                    heartbeat.beat()
                if row in ("\n", self._empty_row):
                    held.append("\n" if row == "\n" else self._empty_row)
                    continue
                if held:
                    yield from held
                    held.clear()
                yield row

    def _traits(self, span: Span | None) -> _Traits:
        empty_row = re.compile(rf'\n[ \t"{self.separator}]+(?:\n|\Z)')
        comments = empty_rows = quoted_na = quoted_ends = False
        with reading(self.name), self.text.open(span) as text:
            deque(islice(text, 0 if span and span.start else self._skipped_lines), maxlen=0)
            for block in blocks(text):
                block = "\n" + block
                comments = comments or ("#" in block and bool(re.search(r"\n *#", block)))
                empty_rows = empty_rows or bool(empty_row.search(block))
                if '"' in block:
                    quoted_na = quoted_na or '"NA"' in block
                    quoted_ends = quoted_ends or cutting.has_open_quotes(block)
            ends = {text.newlines} if isinstance(text.newlines, str) else set(text.newlines or ())
            is_plain = self.text.suits_duckdb(span)
        return _Traits(is_plain, ends, comments, empty_rows, quoted_na, quoted_ends)

    def _source_for(self, traits: list[_Traits]) -> _Source:
        has_empty_rows = any(each.have_empty_rows for each in traits)
        is_irregular = self.dialect.separator in ALIGNED or any(t.have_comments for t in traits)
        line_ends = set[str]().union(*(each.line_ends for each in traits))
        is_plain = line_ends in ({"\n"}, {"\r\n"}) and all(each.suit_duckdb for each in traits)
        above = self.dialect.preamble
        is_plain_above = all(line.count('"') % 2 == 0 for line in above.split("\n"))
        source = self.text
        if is_irregular or has_empty_rows:
            source = write_copy(self.tidy_rows(), self._database.scratch)
        elif len(above) > LONGEST_LINE / 4 or not (is_plain and is_plain_above):
            with reading(self.name), self.text.open() as text:
                text.read(len(above))
                source = write_copy(blocks(text), self._database.scratch)
        has_quoted_na = any(each.have_quoted_na for each in traits)
        has_quoted_ends = any(each.have_quoted_ends for each in traits)
        return _Source(
            source, source is not self.text, has_empty_rows, has_quoted_na, has_quoted_ends
        )

    @property
    def _top(self) -> int:
        """The lines of the source that are above its rows."""
        return 0 if self._source.is_copy else self._skipped_lines

    def cut(self, workers: Workers) -> Part:
        if self.spans:
            return self
        with reading(self.name):
            lines = cutting.at_lines(self.text, self._step, self._skipped_lines)
        regions: Sequence[Span | None] = lines if cutting.are_short(lines, self._step) else [None]
        self._source = self._source_for(list(workers.map(self._traits, regions)))
        text = self._source.text
        if self._source.is_copy:
            lines = cutting.at_lines(text, self._step)
        if self._source.has_quoted_ends:
            lines = cutting.at_rows(text, lines, self._top, self.separator, workers)
        self.spans = cutting.short_enough(text, lines, self._step)
        return self

    def _with_na(self, column: pa.Array, is_label: bool) -> pa.Array:
        is_unwanted = self._source.has_quoted_na and not is_label
        return replaced(column, QUOTED_NA, "NA") if is_unwanted else column

    def cells(
        self, names: Sequence[str], labels: Sequence[str], every_row: bool, span: Span | None
    ) -> Iterator[list[pa.Array]]:
        for number, columns in enumerate(super().cells(names, labels, every_row, span)):
            is_first = not (number or (span and span.start))
            if every_row and self.has_header and is_first and _starts_with_units(columns):
                raise UserError(
                    f"{self.name}: the dashes under the header may be units or missing values: "
                    "delete that row, or empty its cells to get an answer for it"
                )
            yield columns

    def _query(self, names: Sequence[str], path: Path, top: int) -> str:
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
        # DuckDB's threads each take part of a buffer, and guess where a row starts in it. So they
        # share a span only in small buffers, and a cell of several lines may mislead them.
        longest = max(LONGEST_LINE, BYTES_A_CELL * width)
        buffer = longest * (2 if cpu.threads() > 1 else 16)
        return f"""
            SELECT {", ".join(selected)} FROM read_csv(
                {location(path)}, auto_detect = false, header = false,
                skip = {top},
                delim = {literal(self.separator)}, quote = '"', escape = '"',
                nullstr = '{"NA" * tells_na}', allow_quoted_nulls = {not tells_na and width > 1},
                max_line_size = {longest}, buffer_size = {buffer},
                parallel = {not source.has_quoted_ends},
                columns = {all_text(fields.values())},
                hive_partitioning = false, store_rejects = true
            ) {"WHERE c0 IS NOT NULL" * (width == 1)}"""

    def _line_of(self, row: int) -> int:
        """DuckDB counts a row as one line, however many its quoted cells have."""
        if not self._source.has_quoted_ends:
            return row
        with self._source.text.open() as text:
            rows = records(islice(text, self._top, None), self.separator)
            found = next(islice(rows, max(row - self._top - 1, 0), None), None)
            return self._top + found.start + 1 if found else row

    def _check_rejects(self, cursor: duckdb.DuckDBPyConnection) -> None:
        query = "SELECT line, error_message, csv_line FROM reject_errors ORDER BY line LIMIT 1"
        if reject := cursor.execute(query).fetchone():
            row, message, text = reject
            line = self._line_of(row) + self._skipped_lines * self._source.is_copy
            raise UserError(f"{self.name}, line {line}: {message} in {text.strip()[:80]!r}")

    def _read(self, names: Sequence[str], rows: int, path: Path, has_top: bool) -> Iterator[Batch]:
        query = self._query(names, path, self._top * has_top)
        with self._database.cursor(self.name) as cursor:
            for batch in cursor.sql(query).to_arrow_reader(rows):
                columns = batch.columns
                empty = np.asarray(columns.pop()) if self._source.has_empty_rows else None
                yield Batch(columns, empty)
            self._check_rejects(cursor)

    def _batches(self, names: Sequence[str], span: Span | None) -> Iterator[Batch]:
        read = partial(self._read, names, self._batch_rows(span))
        return cutting.read_span(self._source.text, span, self.spans, read)


class CsvShard:
    def __init__(self, text: TextFile, head: str, dialect: Dialect, database: Database) -> None:
        step = cutting.step_for(head[len(dialect.preamble) :], batch_rows(dialect.width))
        self._file, self._database = CsvFile(text, dialect, database, step), database
        self.name, self.size = self._file.name, len(head)
        self.layout: object = dialect.separator, dialect.width, dialect.header

    def alone(self, workers: Workers) -> Part:
        return self._file

    def join(self, run: Sequence["CsvShard"], name: str) -> tuple[Part, Sequence[int]]:
        rows = [[row for row in shard._file.tidy_rows() if row != "\n"] for shard in run]
        text, first = write_copy(map("".join, rows), self._database.scratch), self._file
        dialect = Dialect(first.separator, first.dialect.width, first.dialect.header)
        joined = CsvFile(text, dialect, self._database, step=len(cutting.whole(text)) + 1)
        joined.name = name
        return joined.cut(ALONE), list(map(len, rows))
