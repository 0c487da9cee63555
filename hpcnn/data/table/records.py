"""Lines of text as records of cells, for what must be known before DuckDB can read them."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

SPACE, GAP = " ", "  "  # columns that are aligned: by any white space, or by more than one space
ALIGNED = (SPACE, GAP)
_QUOTED = r'"(?:[^"]|"")*+'
_FIELD = {SPACE: re.compile(rf'{_QUOTED}"|\S+'), GAP: re.compile(rf'{_QUOTED}"|\S+(?: [^\s"]\S*)*')}
_REMARK = re.compile(r"#+( |$)")


class Record(NamedTuple):
    start: int  # the number of lines before it
    end: int
    text: str


@cache
def _quoted_cell(separator: str) -> re.Pattern[str]:
    before = r"\s" if separator in ALIGNED else re.escape(separator)
    return re.compile(rf'(?:^|{before}) *{_QUOTED}("?)')


def records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """A record is a line, unless a quoted cell runs over several."""
    held: list[str] = []
    for number, line in enumerate(lines, 1):
        is_open = bool(held)
        if '"' in line:
            is_open = "" in _quoted_cell(separator).findall('"' * is_open + line)
        held.append(line)
        if not is_open:
            yield Record(number - len(held), number, "".join(held))
            held = []
    if held:
        yield Record(number - len(held), number, "".join(held))


def aligned_fields(text: str, separator: str) -> list[str]:
    """With their quotes, and without a remark that follows them."""
    if separator == SPACE and '"' not in text and "#" not in text:
        return text.split()
    fields = _FIELD[separator].findall(text)
    remarks = (n for n, field in enumerate(fields) if n and _REMARK.match(field))
    return fields[: next(remarks, None)]


def cells_of(text: str, separator: str) -> list[str]:
    if separator in ALIGNED:
        return [field.strip('"') for field in aligned_fields(text, separator)]
    if '"' not in text:
        return [cell.strip() for cell in text.split(separator)]
    try:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # the wrong separator, or a cell too long for that module
        cells = re.sub(rf'{_QUOTED}"', "long", text).split(separator)
    return [cell.strip() for cell in cells]
