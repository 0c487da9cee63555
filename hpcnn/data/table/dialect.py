"""Where the table is in a text file: its separator, its first row and its header.

DuckDB's sniffer is not used. It skips leading rows that do not fit, takes a title or a row with a
word such as "unknown" for the header, and knows no aligned columns.
"""

import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from hpcnn.data.table.names import is_unnamed, loose
from hpcnn.data.table.numbers import NO_NUMBER
from hpcnn.data.table.records import ALIGNED, GAP, SPACE, Record, cells_of, records
from hpcnn.errors import UserError

SEPARATORS = ("\t", ";", "|", ",")  # a comma may be a decimal mark, so it loses a tie
SAMPLE_ROWS, TITLE_ROWS = 500, 20
NO_VALUE = frozenset(NO_NUMBER.to_pylist())
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eEdD][-+]?\d+|[-+]\d{3})?")
FIGURE = re.compile(rf"{NUMBER.pattern}|[-+$€£(]*\d[\d.,:/ -]*[%)]?")
RULE = re.compile(r"(?=.*[-=]{4})[-=\s]+")  # drawn under the header of aligned columns


class Dialect(NamedTuple):
    separator: str
    width: int
    header: list[str] | None = None
    preamble: str = ""  # the lines before the data: titles, comments and the header
    starts_with_numbers: bool = False

    def is_comment(self, text: str) -> bool:
        """A line that starts with # is data wherever it could be."""
        if not text.lstrip().startswith("#"):
            return False
        first, *others = cells_of(text, self.separator)
        if self.separator in ALIGNED and not first.split()[0].strip("#"):
            return True
        if 1 + len(others) == self.width:
            return self.starts_with_numbers and bool(re.match(r"#+ ", first))
        return not (others and (first.lower() in NO_VALUE or re.fullmatch(r"#[\da-fA-F]+", first)))

    def fits(self, head: str) -> bool:
        """Whether another file starts in the same way, and so need not be sniffed."""
        if self.header is None or not head.startswith(self.preamble):
            return False
        first = head[len(self.preamble) :].partition("\n")[0]
        return len(cells_of(first, self.separator)) == self.width


class _Row(NamedTuple):
    record: Record
    cells: list[str]

    @property
    def has_hash(self) -> bool:
        return self.record.text.lstrip().startswith("#")

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def _rows(lines: list[str], separator: str) -> list[_Row]:
    found = (r for r in records(lines, separator) if not RULE.fullmatch(r.text))
    rows = (_Row(record, cells_of(record.text, separator)) for record in found)
    return [row for row in rows if any(row.cells)]


def _without_hashes(rows: list[_Row]) -> list[_Row]:
    return [row for row in rows if not row.has_hash] or rows


def _fit(rows: list[_Row]) -> tuple[float, int]:
    """The share of the rows that have the commonest width, and that width."""
    counts = Counter(len(row.cells) for row in _without_hashes(rows))
    count, width = max(((count, width) for width, count in counts.items()), default=(0, 1))
    return count / counts.total() if width > 1 else 0, width


def _look_aligned(rows: list[_Row]) -> bool:
    """Rather than one column of text with spaces in it, or cells with a space after a comma."""
    width, plain = _fit(rows)[1], _without_hashes(rows)
    first, *others = [row for row in plain if len(row.cells) == width]
    last = [row.cells for row in others[-5:] or [first]]
    if any(cell.endswith(SEPARATORS) for cells in last for cell in cells):
        return False
    if len(plain[0].cells) == 1 and not _is_numeric(plain):  # a title, or the one column's name
        return bool(_Columns(others, width, ()).are_names(first.cells))
    return any(NUMBER.fullmatch(cell) for cells in last for cell in cells)


def _separated(lines: list[str], text: str, expected: Sequence[str]) -> tuple[str, list[_Row]]:
    readings = {each: _rows(lines, each) for each in SEPARATORS if each in text}
    # Under a wrong separator, a closing quote may open a cell that swallows all the other rows.
    best = max(readings, key=lambda s: (_fit(readings[s])[0], len(readings[s])), default=",")
    rows = readings.get(best) or _rows(lines, best)
    fit, width = _fit(rows)
    is_one_name = width == 1 and rows and loose(rows[0].cells[0]) in map(loose, expected)
    for separator in () if fit == 1 or is_one_name else (SPACE, GAP):
        aligned = _rows(lines, separator)
        # A title may spoil a separator's fit, and then white space must do much better.
        needed = fit if best in ALIGNED or _is_numeric(aligned) else min(2 * fit, 0.99)
        if _fit(aligned)[0] > needed and _look_aligned(aligned):
            best, rows, fit = separator, aligned, _fit(aligned)[0]
    return best, rows


def _is_numeric(rows: list[_Row]) -> bool:
    return all(NUMBER.fullmatch(cell) for row in _without_hashes(rows)[-1:] for cell in row.cells)


class _Columns:
    """What the rows further down hold, to judge a row above them by."""

    def __init__(self, rows: list[_Row], width: int, expected: Sequence[str]) -> None:
        self._rows = [row.cells for row in rows if len(row.cells) == width]
        self._width, self._expected = width, expected

    def values(self, position: int) -> list[str]:
        return [row[position] for row in self._rows if row[position].lower() not in NO_VALUE]

    def are_figures(self, position: int) -> bool:
        values = self.values(position)
        return sum(bool(FIGURE.fullmatch(value)) for value in values) > 0.9 * len(values) > 0

    def _signs(self, cells: list[str]) -> Counter[str]:
        def sign(position: int, cell: str) -> str:
            if cell.lower() in NO_VALUE or FIGURE.fullmatch(cell):
                return "figure"
            if cell in self.values(position):
                return "seen"
            return "name" if self.are_figures(position) else "unseen"

        return Counter(sign(n, cell) for n, cell in enumerate(cells[: self._width]) if cell)

    def named(self, cells: list[str]) -> float:
        """The share of the expected names that are here. Names such as 0 and 1 must all be."""
        known = set(map(loose, self._expected))
        share = len(known & set(map(loose, cells))) / max(len(known), 1)
        return 0 if share < 1 and all(map(str.isdecimal, known)) else share

    def _is_numbering(self, cells: list[str]) -> bool:
        """0, 1, 2 is how pandas names columns, unless the rows below are much the same."""
        if cells != [str(number) for number in range(len(cells))]:
            return False

        def is_usual(position: int) -> bool:
            values = self.values(position)
            whole = [int(value) for value in values if re.fullmatch(r"-?\d{1,18}", value)]
            return len(whole) == len(values) > 0 and min(whole) - 1 <= position <= max(whole) + 1

        return not all(map(is_usual, range(min(len(cells), self._width))))

    def are_names(self, cells: list[str]) -> bool | None:
        """None: nothing tells, as when every column is text."""
        if self.named(cells) > 0.5 or self._is_numbering(cells):
            return True
        signs = self._signs(cells)
        against = signs["seen"] if signs["figure"] else 0
        if is_unnamed(self._expected):  # the training file had no header, so a word may be a stray
            against = signs["seen"] + signs["figure"]
        if signs["name"] > against:
            return True
        return False if signs["figure"] or signs["seen"] else None

    def could_be_data(self, cells: list[str]) -> bool:
        signs = self._signs(cells)
        if len(cells) == self._width:
            return not (signs["name"] == signs.total() == 1 < self._width)
        return signs["figure"] + signs["seen"] > signs["name"]

    def count_up(self) -> bool:
        """Whether the first column numbers the rows."""
        values = [row[0] for row in self._rows]
        return all(map(str.isdecimal, values)) and all(int(a) < int(b) for a, b in pairwise(values))

    def completed(self, header: _Row, first: _Row, file: str) -> list[str]:
        """A header with a blank name for the one column that it leaves out."""
        cells, width = header.cells, self._width
        if len(cells) >= width and not any(cells[width:]):
            return cells[:width]
        if len(cells) == width - 1:
            if not any(row[-1] for row in self._rows):  # each row ends in a separator
                return [*cells, ""]
            are_distinct = len({row[0] for row in self._rows}) == len(self._rows)
            is_quoted = first.record.text.startswith('"')
            if are_distinct and (is_quoted or self.count_up() or not self.are_figures(0)):
                return ["", *cells]  # R gives its row names no name
        raise UserError(
            f"{file}, line {header.record.end}: the header has {len(cells)} names, "
            f"but the rows have {width} cells: give each column a name"
        )


def _header_place(rows: list[_Row], width: int, expected: Sequence[str]) -> tuple[int, bool] | None:
    """Which row is the header, and whether that is more than a presumption."""
    first = next(n for n, row in enumerate(rows) if len(row.cells) == width)
    # A spreadsheet pads a title to the table's width, so look below sparse rows first.
    enough = min(max(row.filled for row in rows[first:]), max(2, width // 2 + 1))
    full = (
        n
        for n, row in enumerate(rows[: first + TITLE_ROWS])
        if len(row.cells) == width and row.filled >= enough
    )
    for place in dict.fromkeys([next(full, first), first]):
        row = rows[place]
        verdict = _Columns(rows[place + 1 :], width, expected).are_names(row.cells)
        is_filled = row.filled >= min(2, enough)
        if is_filled and verdict:
            return place, True
        is_data = verdict is False or not row.cells[-1]
        below = _Columns(rows[place:], width, expected)
        if place and _is_uneven_header(rows[place - 1], below, width, is_data):
            return place - 1, True
        if is_filled and verdict is None:
            return place, False
    return None


def _is_uneven_header(row: _Row, below: _Columns, width: int, is_over_data: bool) -> bool:
    """Whether a row of another width than the table's is its header, rather than a title."""
    cells = row.cells
    if len(cells) == width:
        return False
    if below.named(cells) > 0.5:
        return True
    is_near = abs(len(cells) - width) == 1 or (row.filled == width and not any(cells[width:]))
    return is_over_data and is_near and row.filled > 1 and not any(map(FIGURE.fullmatch, cells))


def _commented_header(comments: list[_Row], dialect: Dialect, below: _Columns) -> list[str] | None:
    """As numpy.savetxt writes it. Of several comments that fit, the likeliest or else the last."""
    fitting = []
    for row in reversed(comments):
        text = row.record.text.lstrip("# \t")
        readings = [cells_of(each, dialect.separator) for each in (text.split(": ")[-1], text)]
        if dialect.separator in ALIGNED:
            readings.append(cells_of(text, SPACE))
            readings += [row.cells] * below.count_up()  # # is itself the name of a column
        elif row.cells[0].startswith("# of "):
            readings = [row.cells]
        for cells in readings:
            are_figures = [bool(FIGURE.fullmatch(cell)) for cell in cells]
            is_prose = "=" in text or (dialect.separator in ALIGNED and any(are_figures))
            if len(cells) == dialect.width and not are_figures[0]:
                fitting += [cells] * (not is_prose or below.named(cells) > 0.5)
    return max(fitting, key=below.named, default=None)


def sniff(text: str, expected: Sequence[str], file: str) -> Dialect:
    """From the start of a file. `expected` are names that its header would have."""
    stream = io.StringIO(text)
    hashed = sum(1 for _ in takewhile(lambda line: line.lstrip()[:1] in "#", stream))
    lines = list(islice(io.StringIO(text), hashed + SAMPLE_ROWS))
    separator, everything = _separated(lines, text, expected)
    if not everything:
        raise UserError(f"{file} is empty")
    width = _fit(everything)[1]
    plain = _without_hashes(everything)
    is_numeric = _Columns(plain[1:] or plain, width, expected).are_figures(0)
    dialect = Dialect(separator, width, starts_with_numbers=is_numeric)
    rows = [row for row in everything if not dialect.is_comment(row.record.text)]
    if not any(len(row.cells) == width for row in rows):
        raise UserError(f"{file} holds only comments")

    def starting_at(line: int, header: list[str] | None) -> Dialect:
        return dialect._replace(header=header, preamble="".join(lines[:line]))

    found = _header_place(rows, width, expected)
    if rows[0].has_hash and (own := _header_place(plain, width, expected)) and own[1]:
        rows, found = plain, own
    columns = _Columns(rows, width, expected)
    if not (found and found[1]):
        comments = list(takewhile(lambda row: row is not rows[0], everything))
        if header := _commented_header(comments, dialect, columns):
            return starting_at(comments[-1].record.end, header)
    if found:
        names, *below = rows[found[0] :]
        first = next((row for row in below if len(row.cells) == width), names)
        header = _Columns(below, width, expected).completed(names, first, file)
        if separator in ALIGNED:
            header[0] = header[0].removeprefix("#")
        return starting_at(names.record.end, header)
    # With no header to show where the table starts, only what cannot be a row is a title.
    titles = 0
    while titles < len(rows) - 1:
        if _Columns(rows[titles + 1 :], width, expected).could_be_data(rows[titles].cells):
            break
        titles += 1
    has_preamble = rows[titles] is not everything[0]
    return starting_at(rows[titles].record.start if has_preamble else 0, None)
