"""Where the table is in a text file: its separator, its first row and its header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from hpcnn.data.table.cells import BLANKS
from hpcnn.data.table.names import loose

SEPARATORS = ("\t", ";", "|", ",")  # a comma may be a decimal mark, so it loses a tie
SAMPLE_ROWS = 500
FIGURE = re.compile(r"[-+$€£(]*\d[\d.,:/ -]*([eE][-+]?\d+)?[%)]?|[-+]?[.,]\d+")


class Dialect(NamedTuple):
    separator: str
    width: int
    header: list[str] | None
    skipped_rows: int  # before the first row of data, empty ones included


class _Row(NamedTuple):
    number: int
    cells: list[str]


def _rows(text: str, separator: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = []
    with suppress(csv.Error):  # the wrong separator, or the end of the sample
        for number, cells in enumerate(islice(reader, SAMPLE_ROWS)):
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(_Row(number, cells))
    return rows


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """How many rows have the commonest width, and that width."""
    counts = Counter(len(row.cells) for row in rows)
    return max(((count, width) for width, count in counts.items()), default=(0, 1))


def _filled(row: _Row) -> int:
    return sum(map(bool, row.cells))


def _is_header(first: list[str], rest: list[_Row], expected: Sequence[str]) -> bool:
    known = {loose(name) for name in expected}
    named = {loose(cell) for cell in first} & known
    if first == [str(number) for number in range(len(first))] or len(named) > len(known) / 2:
        return True
    looks_like_data = False
    for position, cell in enumerate(first):
        if cell.lower() in BLANKS:
            continue
        below = [row.cells[position] for row in rest if row.cells[position].lower() not in BLANKS]
        if FIGURE.fullmatch(cell) or cell in below:
            looks_like_data = True
        elif sum(bool(FIGURE.fullmatch(other)) for other in below) > 0.9 * len(below) > 0:
            return True
    return not looks_like_data


def sniff(text: str, expected: Sequence[str]) -> Dialect:
    """From the start of a file. `expected` are names that its header would have."""

    def fit(rows: list[_Row]) -> float:
        count, width = _usual_width(rows)
        return count / len(rows) if width > 1 else 0

    readings = {separator: _rows(text, separator) for separator in SEPARATORS}
    separator = max(readings, key=lambda each: fit(readings[each]))
    width = _usual_width(readings[separator])[1]
    rows = [row for row in readings[separator] if len(row.cells) == width]
    if not rows:
        return Dialect(separator, 0, None, 0)
    # A spreadsheet pads a title to the table's width, so skip sparse rows above a header.
    for start, row in enumerate(rows[:20]):
        is_sparse = _filled(row) < min(max(map(_filled, rows)), max(2, width // 2 + 1))
        if not is_sparse:
            if _is_header(row.cells, rows[start + 1 :], expected):
                return Dialect(separator, width, row.cells, row.number + 1)
            break
    first = rows[0]
    if _is_header(first.cells, rows[1:], expected) and _filled(first) > 1:
        return Dialect(separator, width, first.cells, first.number + 1)
    has_figure = any(map(FIGURE.fullmatch, first.cells))
    is_title = _filled(first) == 1 < width and not has_figure and len(rows) > 1
    return Dialect(separator, width, None, rows[is_title].number)
